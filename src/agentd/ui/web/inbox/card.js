// One request in full: who asks and why, all that a yes would allow, and the controls that correct and decide it.
//
// Only a click on its first button approves. Enter can only answer an open question, or reject with a reason.

import { href } from "../base/address.js";
import { h, show } from "../base/dom.js";
import { choiceName, formInputs, problemLine } from "../base/form.js";
import { paced } from "../base/pace.js";
import { facts, submitting } from "../base/widgets.js";
import { command } from "../wire.js";

const SETTLING = 600;
const LINE_TAGS = { "-": "del", "+": "ins" };

/** What a person has done to a card. It outlasts the card's nodes. */
export const blankEdits = () => ({ typed: new Map(), rejected: new Set(), reason: "" });

/**
 * `place` is the screen that it is on. The chat has the story around it already, and a run's page needs no link to
 * itself. For its first moments it takes no click, since that would have been meant for the card before.
 */
export function requestCard(agent, card, edits, { place, onDecided }) {
  const problem = problemLine();
  const previews = card.parts.map(() => h("div.changes", { "aria-live": "polite" }));
  const verdicts = h("fieldset", { disabled: true });

  async function submit(approve, typed = edits.typed) {
    if (verdicts.disabled) return;
    const verdict = { approve, reason: edits.reason, form: Object.fromEntries(typed), rejected: [...edits.rejected] };
    problem.tell(null);
    try {
      await command("request.submit", { id: card.id, ...verdict });
      verdicts.disabled = true;
      onDecided(card.id);
    } catch (error) {
      problem.tell(error);
    }
    agent.recount();
  }

  const preview = paced(async () => {
    const changes = await command("request.preview", { id: card.id, form: Object.fromEntries(edits.typed) });
    changes.forEach((blocks, at) => show(previews[at], blocks.length > 0 && h("p.label", "Your changes"), blocks.map(block)));
  });

  function part({ question, reason, blocks, inputs }, at) {
    const title = h("h3", { dir: "auto" }, question);
    const heading = card.parts.length > 1 && card.may_decide ? tick(title, at + 1, edits.rejected) : title;
    const shown = [heading, reason && h("p.reason", reason), blocks.map(block)];
    if (!card.may_decide || !inputs.length || choicesOf(card)) return h("div.part", shown);
    if (!blocks.length) return h("div.part", shown, answerInputs(inputs));
    const isEdited = inputs.some(({ id }) => edits.typed.has(id));
    const editor = h("details.editor", { open: isEdited }, h("summary", "Correct it"));
    editor.ontoggle = () => editor.children.length === 1 && editor.append(formInputs(inputs, edits.typed, preview));
    if (isEdited) preview();
    return h("div.part", shown, editor, previews[at]);
  }

  function answerInputs(inputs) {
    const node = formInputs(inputs, edits.typed);
    node.onkeydown = (event) => {
      const isOneLine = card.kind === "open" && inputs.length === 1 && inputs[0].control === "text";
      if (!isOneLine || event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      submit(true);
    };
    return node;
  }

  verdicts.append(card.may_decide ? buttons(card, edits, submit) : h("p.dim", "It waits for an operator."));
  setTimeout(() => (verdicts.disabled = false), SETTLING);
  const contents = [origin(agent, card, place), card.parts.map(part), problem.node, verdicts];
  return h("div.matter", { tabindex: 0, role: "group", "aria-label": "The request" }, contents);
}

function origin(agent, { asker, run, conversation, why, background }, place) {
  const links = facts(
    place !== "run" && agent.may("run.view") && h("a", { href: href("runs", run) }, "View run"),
    place !== "chat" && conversation && h("a", { href: href("chat", "", { conversation }) }, "View conversation"),
  );
  const row = (label, ...text) => [h("dt", label), h("dd", { dir: "auto" }, text)];
  return h(
    "dl.origin",
    row("Asked by", h("span.asker", asker), " ", links),
    why && row("Why", why),
    place !== "chat" && background.map(({ label, text }) => row(label, text)),
  );
}

function tick(title, number, rejected) {
  const box = h("input", { type: "checkbox", checked: !rejected.has(number) });
  box.oninput = () => (box.checked ? rejected.delete(number) : rejected.add(number));
  return h("label.tick", box, title);
}

/** The only input of a question that is answered by one choice. Each choice is then a button. */
function choicesOf({ kind, parts: [{ inputs }] }) {
  return kind === "open" && inputs.length === 1 && inputs[0].control === "choice" && inputs[0];
}

function buttons(card, edits, submit) {
  const button = (label, onclick, look = "") => h(`button${look}`, { type: "button", onclick }, label);
  const input = choicesOf(card);
  const choose = (choice) => button(choiceName(input, choice), () => submit(true, new Map([[input.id, choice]])));
  const reason = h("input", { value: edits.reason, placeholder: "Why not?", "aria-label": "Reason to reject" });
  reason.oninput = () => (edits.reason = reason.value);
  return h(
    "form.row",
    { autocomplete: "off", onsubmit: submitting(() => edits.reason.trim() && submit(false)) },
    input ? input.choices.map(choose) : button(card.yes, () => submit(true), ".primary"),
    button(card.no, () => submit(false)),
    card.kind !== "open" && reason,
  );
}

function block({ label, lines, is_diff }) {
  const body = is_diff ? h("div.exact.diff", lines.map(diffLine)) : h("div.exact", lines[0].spans.map(span));
  return h("div.block", h("p.label", label), body);
}

function diffLine({ sign, spans }) {
  return h(LINE_TAGS[sign] ?? "div", h("i", sign), h("span", spans.map(span)));
}

function span({ text, invisible, changed }) {
  const shown = invisible ? h("mark", { title: "An invisible character" }, text) : text;
  return changed ? h("b", shown) : shown;
}
