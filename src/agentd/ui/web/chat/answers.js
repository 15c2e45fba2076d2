// The controls that answer a question, made from its schema. The listener checks the answer.

import { code } from "../base/code.js";
import { h } from "../base/dom.js";
import { submitting } from "../base/widgets.js";
import { encode, Verbatim } from "../wire.js";
import { typed } from "./inputs.js";

const SIMPLE = ["string", "number", "integer", "boolean"];
const ANSWER = { name: "answer", required: true, pattern: ".*\\S.*", "aria-label": "Your answer" };

/** `decide` takes the arguments of `request.decide`. */
export function answerForm(schema, decide) {
  const button = (label, decision, look = "") => {
    return h(`button${look}`, { type: "button", onclick: () => decide(decision) }, label);
  };
  const decline = button("Decline", { approve: false });
  const choices = schema && choicesOf(schema);
  if (choices) return h("div.row", choices.map(([label, text]) => button(label, { value: text })), decline);

  const fields = Object.entries(schema?.properties ?? {});
  if (schema?.type === "object" && schema.properties && fields.every(([, field]) => isSimple(field))) {
    const inputs = fields.map(([name, field]) => labelled(name, field, schema.required?.includes(name)));
    const send = (event) => {
      const { form } = event.currentTarget;
      if (form.reportValidity()) decide({ value: filled(form, schema) });
    };
    const buttons = h("div.row", h("button.primary", { type: "button", onclick: send }, "Answer"), decline);
    return h("form.fields", { onsubmit: submitting(() => {}) }, inputs, buttons);
  }
  return [
    schema && h("details", h("summary.dim", "What the answer must fit"), code(JSON.stringify(schema, null, 2))),
    h(
      "form.row",
      { autocomplete: "off", onsubmit: submitting((form) => decide({ text: form.elements.answer.value })) },
      !schema && [button("Yes", { approve: true }, ".primary"), button("No", { approve: false })],
      h("input", { ...ANSWER, placeholder: schema ? "Your answer" : "Or in words" }),
      h(schema ? "button.primary" : "button", "Answer"),
      schema && decline,
    ),
  ];
}

/** Each is a label and its JSON. */
function choicesOf(field) {
  if (field.type === "boolean") return [["Yes", "true"], ["No", "false"]];
  if (!Array.isArray(field.enum) || !field.enum.every((each) => typeof each === "string")) return null;
  return field.enum.map((each) => [each, JSON.stringify(each)]);
}

function isSimple(field) {
  return Boolean(field) && (SIMPLE.includes(field.type) || choicesOf(field) !== null);
}

function labelled(name, field, isRequired) {
  const attributes = { name, required: isRequired && field.default === undefined };
  const preset = field.default === undefined ? "" : String(field.default);
  const options = choicesOf(field)?.map(([label, value]) => h("option", { value }, label));
  const input = options
    ? h("select", attributes, h("option", { value: "" }, preset && `${preset} (default)`), options)
    : h("input", { ...attributes, placeholder: preset, autocomplete: "off" });
  return h("label", h("span", field.title ?? name, field.description && h("small.dim", field.description)), input);
}

function filled(form, { properties }) {
  const given = [...new FormData(form)].filter(([, text]) => text !== "");
  const read = (name, text) => (choicesOf(properties[name]) ? new Verbatim(text) : typed(text, properties[name]));
  return new Verbatim(encode(Object.fromEntries(given.map(([name, text]) => [name, read(name, text)]))));
}
