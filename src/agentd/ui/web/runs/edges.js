// The lines of a graph, drawn between its steps once the browser has placed them.

import { show, svg } from "../base/dom.js";

export function drawEdges(root) {
  const measured = [...root.querySelectorAll(".graph")].map((graph) => [graph.firstChild, edgesOf(graph)]);
  for (const [canvas, edges] of measured) show(canvas, edges);
}

function edgesOf(graph) {
  const origin = graph.getBoundingClientRect();
  const places = new Map();
  for (const node of graph.querySelectorAll(":scope > .rank > *")) {
    const [box, row] = [node, node.parentNode].map((each) => each.getBoundingClientRect());
    const [top, bottom, floor] = [box.top, box.bottom, row.bottom].map((y) => y - origin.top);
    const [sources, isTaken] = [JSON.parse(node.dataset.sources), "taken" in node.dataset];
    places.set(node.dataset.name, { x: box.left + box.width / 2 - origin.left, top, bottom, floor, sources, isTaken });
  }
  return [...places.values()].flatMap((to) => to.sources.map((name) => edge(places.get(name), to)));
}

function edge(from, to) {
  const bend = (from.floor + to.top) / 2;
  const d = `M${from.x} ${from.bottom}V${from.floor}C${from.x} ${bend} ${to.x} ${bend} ${to.x} ${to.top}`;
  return svg("path", { d, "data-taken": from.isTaken && to.isTaken });
}
