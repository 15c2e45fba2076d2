// A form's inputs, as the listener describes them. What is typed stays text here, and the listener reads it.

import { h } from "./dom.js";
import { sentence } from "./words.js";

const MOST_ROWS = 12;
const ADVICE = { list: "One on each line.", json: "As JSON." };
const BOOLEAN = { true: "Yes", false: "No" };
let made = 0;

/**
 * `typed` is a `Map` with the text of each input that was changed, by its id. The controls start from it and keep it
 * current, so the same form can be drawn again with nothing lost.
 */
export function formInputs(inputs, typed, onChange = () => {}) {
  return h("div.inputs", inputs.map((input) => labelled(input, typed, onChange)));
}

export function choiceName({ choices }, choice) {
  return choices.join() === "true,false" ? BOOLEAN[choice] : choice;
}

/** Where a form says why it was refused. It comes into view as it does. */
export function problemLine() {
  const node = h("p.problem", { role: "alert" });
  function tell(error) {
    node.replaceChildren(...(error ? h("span", sentence(error.message)).childNodes : []));
    if (error) node.scrollIntoView({ block: "center" });
  }
  return { node, tell };
}

function labelled(input, typed, onChange) {
  const id = `input-${++made}`;
  const isTicks = input.control === "list" && input.choices.length > 0;
  const advice = [input.help, !isTicks && ADVICE[input.control]].filter(Boolean).join(" ");
  const name = [input.label, input.required && h("span.required", " (required)")];
  const help = advice && h("small.dim", { id: `${id}-help` }, advice);
  const text = typed.get(input.id) ?? input.text;

  function set(now) {
    if (now === input.text.replace(/\r\n?/g, "\n")) typed.delete(input.id);
    else typed.set(input.id, now);
    onChange();
  }

  if (isTicks) return h("fieldset.input", h("legend", name), help, ticks(input, text, set));
  const attributes = { id, "aria-required": input.required && "true", "aria-describedby": help && `${id}-help` };
  const control = input.control === "choice" ? select(input, attributes) : box(input, text, attributes);
  control.value = text;
  control.oninput = () => set(control.value);
  return h("div.input", h("label", { for: id }, name), help, control);
}

function select(input, attributes) {
  const choices = input.choices.includes(input.text) ? input.choices : [input.text, ...input.choices];
  return h("select", attributes, choices.map((value) => h("option", { value }, choiceName(input, value))));
}

/** Never a one-line input, which would drop the line ends of what is pasted. */
function box({ control }, text, attributes) {
  const rows = Math.min(Math.max(text.split("\n").length, control === "text" ? 1 : 3), MOST_ROWS);
  return h(`textarea.${control}`, { ...attributes, rows, dir: "auto", autocomplete: "off", autocapitalize: "off" });
}

function ticks({ choices }, text, set) {
  const ticked = text.split("\n");
  const boxes = choices.map((value) => h("input", { type: "checkbox", value, checked: ticked.includes(value) }));
  const node = h("div.row", boxes.map((each, at) => h("label.tick", each, choices[at])));
  node.oninput = () => set(choices.filter((_, at) => boxes[at].checked).join("\n"));
  return node;
}
