// One pass of a step in full: its error, its calls and its output, with a way to each of its other passes.

import { href } from "../base/address.js";
import { code } from "../base/code.js";
import { h } from "../base/dom.js";
import { pill, stateIcon, stateName, toneOf } from "../base/widgets.js";
import { count, number } from "../base/words.js";

export const PASSES = 50;

/** `choose` is given the `step`, `state` and `passes` to show. `retryFrom` is null if the run cannot be retried. */
export function inspector(run, step, { chosen, choose, retryFrom, long, draw }) {
  const { id, kind, key, state, description, error, output, calls, earlier_calls, agent, retry_from } = step;
  const canRetry = retryFrom && retry_from;
  return h(
    "div.inspector",
    { role: "group", "aria-label": `The step ${id}` },
    h("header", h("h2", id), h("code.dim", key === id ? kind : `${kind} · ${key}`), pill(state)),
    description && h("p", description),
    passes(step, chosen, choose),
    error && h("p.problem.verbatim", error),
    earlier_calls > 0 && h("p.dim", `After ${count(earlier_calls, "earlier call")}:`),
    h("div.calls", { key }, calls.map((call, at) => opened(draw.call(call), error && at === calls.length - 1))),
    output ? h("div.piece", h("p.label", "Output"), long(output, code)) : !error && h("p.dim", "It has no output."),
    (agent || canRetry) &&
      h(
        "footer.row",
        agent && h("a.button", { href: href("runs", run, { agent }) }, "Read the transcript"),
        canRetry && h("button", { onclick: () => retryFrom(retry_from) }, `Retry from ${retry_from}…`),
      ),
  );
}

/** A step can fail over a call that went well, such as an HTTP request that was answered with a 500. */
function opened(details, isOpen) {
  if (isOpen) details.open = true;
  return details;
}

function passes({ key, outcomes, passes: listed, later_passes }, chosen, choose) {
  const total = Object.values(outcomes).reduce((sum, each) => sum + each, 0);
  const filter = (state, label) => {
    const attributes = { "aria-pressed": `${chosen.state === state}`, onclick: () => choose({ step: key, state }) };
    return h("button", attributes, label);
  };
  const pass = (each) => {
    const attributes = { key: each.key, "aria-pressed": `${each.key === key}`, "aria-label": `Pass ${each.label}, ${each.state}` };
    const sign = h(`span.sign.${toneOf(each.state)}`, stateIcon(each.state));
    return h("button", { ...attributes, onclick: () => choose({ ...chosen, step: each.key }) }, sign, each.label);
  };
  const turn = (by, label) => h("button", { onclick: () => choose({ ...chosen, passes: chosen.passes + by }) }, label);
  const counts = Object.entries(outcomes).map(([state, amount]) => filter(state, `${number(amount)} ${stateName(state)}`));
  return (
    total > 1 && [
      h("div.passes", { role: "group", "aria-label": "Outcomes" }, filter("", `All ${number(total)}`), counts),
      h(
        "div.passes",
        { role: "group", "aria-label": "Passes" },
        chosen.passes > 0 && turn(-PASSES, "Earlier"),
        listed.map(pass),
        later_passes > 0 && turn(PASSES, `${number(later_passes)} more`),
      ),
    ]
  );
}
