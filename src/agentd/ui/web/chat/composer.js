// Where a message is typed. Its text stays, across a reload too, until the agent has taken it.

import { h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { submitting } from "../base/widgets.js";
import { sentence } from "../base/words.js";
import { newKey } from "../wire.js";
import { completions } from "./completions.js";
import { send } from "./sending.js";

const STORED = `unsent ${location.pathname}`;
const LONGEST_STORED = 1_000_000;
const HINTS = [["/", "commands"], ["@", "skills"], ["#", "tasks"], ["$", "values"]];

export function composer(agent, chat) {
  const box = h("textarea", {
    rows: 1,
    dir: "auto",
    enterkeyhint: "send",
    "aria-label": "Message",
    "aria-autocomplete": "list",
    "aria-controls": "completions",
  });
  const menu = h("div.completions", { id: "completions", role: "listbox", "aria-label": "Completions", hidden: true });
  const notice = h("p.notice", { role: "alert" });
  const hints = h("p.hints", HINTS.map(([prefix, meaning]) => h("span", h("kbd", prefix), meaning)));
  const field = h("div.field", box, h("button.primary", { "aria-label": "Send" }, icon("send")));
  const node = h("form.composer", { onsubmit: submitting(submit) }, menu, field, notice, hints);

  /** The `attempt` is the latest line whose fate is unknown. Sent again, it has the same key, and so runs once. */
  let { text = "", attempt = null } = JSON.parse(sessionStorage.getItem(STORED) ?? "{}");
  let [offer, chosen, isSending, isWanted] = [{ found: [] }, 0, false, false];

  async function submit() {
    const typed = box.value;
    isWanted = isSending;
    if (isSending || !typed.trim()) return;
    if (attempt?.typed !== typed) attempt = { typed, key: newKey() };
    isSending = true;
    store();
    complete(false);
    try {
      show(notice, await send(typed.trim(), { agent, chat, key: attempt.key }));
      attempt = null;
      if (box.value.startsWith(typed)) box.value = box.value.slice(typed.length);
    } catch (error) {
      const advice = error.willPass ? " Send it again: it will not run twice." : "";
      show(notice, h("span.problem", sentence(error.message), advice));
      isWanted = false;
    }
    isSending = false;
    changed();
    if (isWanted) submit();
  }

  function store() {
    if (box.value.length + (attempt?.typed.length ?? 0) > LONGEST_STORED) sessionStorage.removeItem(STORED);
    else sessionStorage.setItem(STORED, JSON.stringify({ text: box.value, attempt }));
  }

  function changed() {
    store();
    box.style.height = "";
    if (box.value && box.scrollHeight) box.style.height = `${box.scrollHeight}px`;
  }

  function write(value) {
    box.value = value;
    box.focus();
    changed();
  }

  function complete(isOffered = true) {
    offer = isOffered ? completions(box.value.slice(0, box.selectionStart), agent, chat) : { found: [] };
    choose(0);
  }

  function choose(at) {
    const { found } = offer;
    chosen = found.length && (at + found.length) % found.length;
    menu.hidden = !found.length;
    show(menu, found.map(option));
    menu.children[chosen]?.scrollIntoView({ block: "nearest" });
    if (found.length) box.setAttribute("aria-activedescendant", `completion-${chosen}`);
    else box.removeAttribute("aria-activedescendant");
  }

  function option({ word, hint }, at) {
    const attributes = { id: `completion-${at}`, role: "option", "aria-selected": `${at === chosen}` };
    return h("div", { ...attributes, onclick: () => take(word) }, h("code", word), h("span", hint));
  }

  function take(word) {
    box.setRangeText(`${word} `, box.selectionStart - offer.typed.length, box.selectionStart, "end");
    complete(false);
    changed();
  }

  box.oninput = () => {
    show(notice);
    changed();
    complete();
  };
  box.onblur = box.onpointerdown = () => complete(false);
  menu.onmousedown = (event) => event.preventDefault(); // The box keeps the focus.
  box.onkeydown = (event) => {
    if (event.isComposing || event.shiftKey) return;
    const word = offer.found[chosen]?.word;
    if (event.key === "Enter") word && word !== offer.typed ? take(word) : submit();
    else if (!word) return;
    else if (event.key === "Tab") take(word);
    else if (event.key === "ArrowDown") choose(chosen + 1);
    else if (event.key === "ArrowUp") choose(chosen - 1);
    else if (event.key === "Escape") complete(false);
    else return complete(false);
    event.preventDefault();
  };

  function adapt() {
    node.hidden = !agent.may("message.send");
    box.placeholder = agent.session.converses ? `Message ${agent.session.agent}` : "Type / to run a workflow";
  }

  agent.on("change", adapt);
  adapt();
  box.value = text;
  requestAnimationFrame(changed);
  return { node, write, focus: () => box.focus() };
}
