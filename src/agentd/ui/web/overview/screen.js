// The Overview: whether all is well, and what needs a person.

import { h } from "../base/dom.js";
import { heading } from "../base/widgets.js";

export function overview(agent) {
  const title = heading("Overview");
  const node = h("section.screen", h("header.top", title));
  return { name: "overview", title: "Overview", node, enter: () => title.focus(), isAllowed: () => agent.may("overview") };
}
