// A pane that stays at its end as it grows, until a person scrolls up.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { scroller } from "./widgets.js";

const NEAR = 24;

export function scrolling(label, content) {
  const pane = scroller("div.pane", label, content);
  const jump = h("button.jump", { hidden: true, "aria-label": "Go to the latest", onclick: toEnd }, icon("down"));
  let [isPinned, top] = [true, 0];

  function toEnd() {
    if (document.activeElement === jump) pane.focus();
    jump.hidden = isPinned = true;
    pane.scrollTop = pane.scrollHeight;
    top = pane.scrollTop;
  }

  /** It stays where it is, however it grows. */
  function letGo() {
    jump.hidden = isPinned = false;
  }

  function keepingPlace(change) {
    const fromEnd = pane.scrollHeight - pane.scrollTop;
    change();
    pane.scrollTop = pane.scrollHeight - fromEnd;
  }

  pane.onscroll = () => {
    const isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR;
    jump.hidden = isPinned = isAtEnd || (isPinned && pane.scrollTop >= top);
    top = pane.scrollTop;
  };
  const observer = new ResizeObserver(() => isPinned && toEnd());
  for (const node of [pane, content]) observer.observe(node);
  return { node: h("div.scrolling", pane, jump), toEnd, letGo, keepingPlace };
}
