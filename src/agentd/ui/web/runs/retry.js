// Retrying runs: the plan is shown first, and no call is made twice unless a person ticks that.

import { ask, tell, tellOfRefusal } from "../base/dialogs.js";
import { announce, h } from "../base/dom.js";
import { stateName } from "../base/widgets.js";
import { count, number, sentence } from "../base/words.js";
import { command, newKey } from "../wire.js";

const MOST_LISTED = 20;

let isAsking = false;

/** `wanted` is as `run.retry` takes it: a `run` and any `from_step`, some `runs`, or filters. */
export async function retry(wanted) {
  if (isAsking) return;
  isAsking = true;
  try {
    await planAndRetry(wanted);
  } catch (error) {
    await tellOfRefusal(error);
  } finally {
    isAsking = false;
  }
}

async function planAndRetry(wanted) {
  const plan = await command("run.retry", { ...wanted, dry_run: true });
  const planned = plan.runs.filter((run) => run.outcome === "planned");
  if (!planned.length) return tell(plan.question, notesOf(plan), leftOut(plan.runs));
  const agreed = await agreement(plan, planned);
  if (!agreed) return;
  const fields = { ...agreed, from_step: wanted.from_step };
  const { runs, report } = await command("run.retry", fields, newKey());
  const failed = runs.filter((run) => run.outcome !== "retried");
  announce(report);
  if (failed.length) await tell(`${count(failed.length, "run")} could not be retried`, leftOut(failed));
}

/** Resolves with the `runs` and `plans` that a person agreed to and whether to `repeat_calls`, or with nothing. */
async function agreement(plan, planned) {
  const [risky, safe] = [true, false].map((repeats) => planned.filter((run) => run.repeats.length > 0 === repeats));
  const calls = count(risky.reduce((sum, run) => sum + run.repeats.length, 0), "call");
  const tick = h("input", { type: "checkbox" });
  const go = h("button.primary", { value: "yes" });
  const chosen = () => (tick.checked ? planned : safe);
  tick.onchange = () => {
    go.disabled = !chosen().length;
    go.textContent = planned.length === 1 ? "Retry" : `Retry ${count(chosen().length, "run")}`;
  };
  tick.onchange();
  const others = plan.runs.filter((run) => !planned.includes(run));
  const body = h(
    "div.retry-plan",
    notesOf(plan),
    h("ul", [...risky, ...safe.slice(0, MOST_LISTED)].map(planOf), rest(safe)),
    others.length > 0 && h("details", h("summary", `${count(others.length, "run")} left out`), leftOut(others)),
  );
  const consent = risky.length > 0 && h("label.consent", tick, `Make ${calls} again`);
  const answer = await ask(plan.question, body, [consent, h("button", { autofocus: true }, "Not now"), go]);
  const plans = Object.fromEntries(chosen().map((run) => [run.id, run.plan]));
  return answer === "yes" && { runs: chosen().map((run) => run.id), plans, repeat_calls: tick.checked };
}

const notesOf = ({ notes }) => notes.map((note) => h("p", note));

function planOf({ id, workflow, status, steps, details }) {
  return h(
    "li",
    h("p", h("strong", workflow), " ", h("code.dim", id), ` ${stateName(status)}`),
    steps.length > 0 && h("p.dim", `Goes on from ${steps.join(", ")}.`),
    details.map((line) => h("p.caution", line)),
  );
}

function leftOut(runs) {
  const item = ({ id, workflow, reason }) => {
    return h("li", h("p", h("strong", workflow), " ", h("code.dim", id)), h("p.dim", sentence(reason)));
  };
  return h("div.retry-plan", h("ul", runs.slice(0, MOST_LISTED).map(item), rest(runs)));
}

function rest(runs) {
  return runs.length > MOST_LISTED && h("li.dim", `And ${number(runs.length - MOST_LISTED)} more.`);
}
