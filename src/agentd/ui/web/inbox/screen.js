// The Inbox: every open request.

import { h } from "../base/dom.js";
import { heading } from "../base/widgets.js";

export function inbox(agent) {
  const title = heading("Inbox");
  const node = h("section.screen", h("header.top", title));
  return { name: "inbox", title: "Inbox", node, enter: () => title.focus(), isAllowed: () => agent.may("request.list") };
}
