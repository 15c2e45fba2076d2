// The runs: their list, or one of them.

import { h } from "../base/dom.js";
import { runList } from "./list.js";
import { runPage } from "./run.js";

/** A part is `{nodes, enter(query), reload, isTouchedBy(event)}`. */
export function runs(agent) {
  const node = h("section.screen");
  const list = runList(agent);
  let [part, page] = [null, null];

  function enter(path, query) {
    const id = new URLSearchParams(`id=${path}`).get("id");
    if (id && page?.id !== id) page = runPage(agent, id, () => list.address());
    const wanted = id ? page : list;
    if (wanted !== part) node.replaceChildren(...(part = wanted).nodes);
    part.enter(query);
    if (!node.contains(document.activeElement)) node.querySelector("h1").focus();
  }

  agent.on("run event reset", (event) => {
    if (!node.hidden && part && (event.type === "reset" || part.isTouchedBy(event))) part.reload();
  });
  return { name: "runs", title: "Runs", node, enter, isAllowed: () => agent.may("run.page") };
}
