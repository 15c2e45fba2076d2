// The list of completions above the composer's box.

import { h, show } from "../base/dom.js";

/** `find` is given the text before the caret, and `onTaken` is called once a completion is in the box. */
export function completionMenu(box, find, onTaken) {
  const node = h("div.completions", { id: "completions", role: "listbox", "aria-label": "Completions", hidden: true });
  let [offer, chosen] = [{ found: [] }, 0];

  function open() {
    offer = find(box.value.slice(0, box.selectionStart));
    choose(0);
  }

  function close() {
    offer = { found: [] };
    choose(0);
  }

  function choose(at) {
    const { found } = offer;
    chosen = found.length && (at + found.length) % found.length;
    node.hidden = !found.length;
    show(node, found.map(option));
    node.children[chosen]?.scrollIntoView({ block: "nearest" });
    if (found.length) box.setAttribute("aria-activedescendant", `completion-${chosen}`);
    else box.removeAttribute("aria-activedescendant");
  }

  function option({ word, hint }, at) {
    const attributes = { id: `completion-${at}`, role: "option", "aria-selected": `${at === chosen}` };
    return h("div", { ...attributes, onclick: () => take(word) }, h("code", word), h("span", hint));
  }

  function take(word) {
    box.setRangeText(`${word} `, box.selectionStart - offer.typed.length, box.selectionStart, "end");
    close();
    onTaken();
  }

  /** Says whether the key was the menu's. */
  function press(key) {
    const word = offer.found[chosen]?.word;
    if (!word || (key === "Enter" && word === offer.typed)) return false;
    if (key === "Enter" || key === "Tab") take(word);
    else if (key === "ArrowDown") choose(chosen + 1);
    else if (key === "ArrowUp") choose(chosen - 1);
    else close();
    return ["Enter", "Tab", "ArrowDown", "ArrowUp", "Escape"].includes(key);
  }

  node.onmousedown = (event) => event.preventDefault(); // The box keeps the focus.
  return { node, open, close, press };
}
