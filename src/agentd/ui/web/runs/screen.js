// The runs: their list, or one of them.

import { h } from "../base/dom.js";
import { runList } from "./list.js";
import { runPage } from "./run.js";

export function runs(agent) {
  const node = h("section.screen");
  const list = runList(agent);
  let part = list;

  function enter(rest) {
    part = rest ? runPage(agent, rest) : list;
    node.replaceChildren(...part.nodes);
    node.querySelector("h1").focus();
    part.view.load();
  }

  agent.on("run event reset", (event) => {
    if (!node.hidden && (event.type === "reset" || part.isTouchedBy(event))) part.view.reload();
  });
  return { name: "runs", title: "Runs", node, enter, isAllowed: () => agent.may("run.list") };
}
