// Retrying runs: the plan is shown first, and no call is made twice unless a person ticks that.

import { ask, tell } from "../base/dialogs.js";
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
    await tell("That was not done", h("p", sentence(error.message)));
  } finally {
    isAsking = false;
  }
}

async function planAndRetry(wanted) {
  const plan = await command("run.retry", { ...wanted, dry_run: true });
  const planned = plan.runs.filter((run) => run.outcome === "planned");
  if (!planned.length) return tell("Nothing can be retried", plan.runs.length ? leftOut(plan.runs) : "No run matches.");
  const agreed = await agreement(plan, planned);
  if (!agreed) return;
  const fields = { ...agreed, from_step: wanted.from_step };
  const { runs } = await command("run.retry", fields, newKey());
  const failed = runs.filter((run) => run.outcome !== "retried");
  announce(`Retrying ${count(runs.length - failed.length, "run")}.`);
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
    h("p", "Finished steps and turns are kept. The rest goes on under today's settings."),
    h("ul", [...risky, ...safe.slice(0, MOST_LISTED)].map(planOf), rest(safe)),
    others.length > 0 && h("details", h("summary", `${count(others.length, "run")} left out`), leftOut(others)),
    plan.more && h("p.dim", "More runs match than one retry takes. Retry again for the rest."),
  );
  const consent = risky.length > 0 && h("label.consent", tick, `Make ${calls} again`);
  const title = planned.length === 1 ? "Retry this run?" : `Retry ${count(planned.length, "run")}?`;
  const answer = await ask(title, body, [consent, h("button", { autofocus: true }, "Not now"), go]);
  const plans = Object.fromEntries(chosen().map((run) => [run.id, run.plan]));
  return answer === "yes" && { runs: chosen().map((run) => run.id), plans, repeat_calls: tick.checked };
}

function planOf({ id, workflow, status, steps, outdated, runs, repeats }) {
  const repeated = ({ run, key, call, in_doubt }) => {
    const where = run === id ? key : `${key} of ${run}`;
    return h("p.repeat", `Repeats ${where}, which ${in_doubt ? "may have run" : "finished"}: `, h("code", call));
  };
  return h(
    "li",
    h("p", h("strong", workflow), " ", h("code.dim", id), ` ${stateName(status)}`),
    steps.length > 0 && h("p.dim", `Goes on from ${steps.join(", ")}.`),
    runs.length > 0 && h("p.dim", `With the runs that it waits for: ${runs.join(", ")}`),
    outdated.length > 0 && h("p.dim", `Kept, although edited since: ${outdated.join(", ")}.`),
    repeats.map(repeated),
  );
}

function leftOut(runs) {
  const item = ({ id, workflow, reason }) => {
    const why = sentence(reason ?? "it would now repeat a call");
    return h("li", h("p", h("strong", workflow), " ", h("code.dim", id)), h("p.dim", why));
  };
  return h("div.retry-plan", h("ul", runs.slice(0, MOST_LISTED).map(item), rest(runs)));
}

function rest(runs) {
  return runs.length > MOST_LISTED && h("li.dim", `And ${number(runs.length - MOST_LISTED)} more.`);
}
