// A workflow's steps, in rows from first to last. A loop or a branch holds a graph of its own.

import { h, svg } from "../base/dom.js";
import { elapsed } from "../base/time.js";
import { facts, stateIcon, stateName, toneOf } from "../base/widgets.js";
import { count, duration, number } from "../base/words.js";

/** `chosen` is a path: a step's id, after the ids and the bodies around it. `choose` is given a path and a key. */
export function graph(run, chosen, choose) {
  function drawn(steps, within) {
    const rows = rowsOf(steps).map((row) => h("div.rank", row.map((place) => placed(place, within))));
    return h("div.graph", svg("svg", { class: "edges", "aria-hidden": "true" }), rows);
  }

  function placed({ name, sources, step, isTaken }, within) {
    const joints = { "data-name": name, "data-sources": JSON.stringify(sources), "data-taken": isTaken };
    if (!step) return h("div.passage", joints);
    const path = [...within, step.id];
    const isChosen = `${path}` === `${chosen}`;
    const labels = step.parents.map(({ label }) => label).filter(Boolean);
    const bodies = step.bodies.map((body) => {
      return h("div", body.name !== "body" && h("p.label", body.name), drawn(body.steps, [...path, body.name]));
    });
    return h(
      "div.step",
      { ...joints, "data-tone": toneOf(step.state), "data-state": step.state },
      labels.length > 0 && h("span.when", labels.join(", ")),
      h("button", { "aria-pressed": `${isChosen}`, onclick: () => choose(path, step.key) }, face(step, Boolean(run.ended))),
      bodies.length > 0 && h("div.bodies", bodies),
    );
  }

  return drawn(run.graph, []);
}

function face({ id, kind, state, seconds, tokens, outcomes, parents }, hasEnded) {
  const name = hasEnded && state === "pending" ? "not run" : stateName(state);
  const time = isOpen(state) ? elapsed(Date.now() - seconds * 1000) : hasRun(state) && duration(seconds);
  const counts = Object.entries(outcomes);
  const isRepeated = counts.length > 1 || counts[0]?.[1] > 1;
  const tally = counts.map(([outcome, amount]) => `${number(amount)} ${stateName(outcome)}`);
  return [
    h("span.title", h(`span.sign.${toneOf(state)}`, stateIcon(state)), h("strong", id), h("code", kind)),
    isRepeated ? facts(...tally) : state === "completed" && h("span.unseen", state),
    facts(!isRepeated && state !== "completed" && name, time, tokens > 0 && count(tokens, "token")),
    parents.length > 0 && h("span.unseen", `after ${parents.map((parent) => parent.id).join(", ")}`),
  ];
}

/** An edge that skips rows is given a passage through each, so that it never crosses a step. */
function rowsOf(steps) {
  const rows = [];
  const byId = new Map(steps.map((step) => [step.id, step]));
  const passages = new Map();

  /** The name of what carries a step's edges out of this row. */
  function carrier(step, layer, isTaken) {
    let name = step.id;
    for (let at = step.layer + 1; at <= layer; at++) {
      const passage = passages.get(`${step.id}/${at}`) ?? { name: `${step.id}/${at}`, sources: [name] };
      if (!passages.has(passage.name)) rows[at].push(passage);
      passages.set((name = passage.name), passage);
      passage.isTaken ||= isTaken && hasRun(step.state);
    }
    return name;
  }

  for (const step of steps) {
    const isTaken = hasRun(step.state);
    const sources = step.parents.map(({ id }) => carrier(byId.get(id), step.layer - 1, isTaken));
    (rows[step.layer] ??= []).push({ name: step.id, sources, step, isTaken });
  }
  return untangled(rows);
}

/** Puts each below the middle of its sources, so that few edges cross. */
function untangled(rows) {
  const columns = new Map();
  const middle = ({ sources }) => sources.reduce((sum, name) => sum + columns.get(name), 0) / (sources.length || 1);
  for (const row of rows) {
    row.sort((one, other) => middle(one) - middle(other));
    row.forEach(({ name }, column) => columns.set(name, column));
  }
  return rows;
}

const isOpen = (state) => state === "running" || state === "waiting";
const hasRun = (state) => !["pending", "pruned", "skipped"].includes(state);
