// One task as the chat shows it: what was sent, what the agent said and did, and how it ended.

import { href } from "../base/address.js";
import { code } from "../base/code.js";
import { confirmed, tellOfRefusal } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { clock, elapsed, timeTaken } from "../base/time.js";
import { callout, facts, stateIcon, stateName, toneOf } from "../base/widgets.js";
import { capital, count, decisionOf, tokensOf, waitsOf } from "../base/words.js";
import { exact } from "../base/zone.js";
import { command } from "../wire.js";
import { fileChip } from "./files.js";
import { prose } from "./prose.js";

const CALL_STATES = { waiting: "waits for a person", unknown: "may have run" };

/** `tailOf` gives what has arrived of a draft since the task was read. */
export function turn(agent, task, tailOf) {
  const hasFailed = task.ended && task.status !== "completed";
  return [
    task.files.length > 0 && h("ul.files", { "aria-label": "Sent files" }, task.files.map(({ name }) => fileChip(name))),
    task.text && h("p.sent", { dir: "auto" }, h("span.unseen", "Sent: "), task.text),
    h(
      "div.said",
      task.items.map((item) => h(`div.item.of-${item.kind}`, { key: item.key }, step(task, item), told(item, tailOf))),
      task.rendered.length > 0 && h("div.answer", prose(task.rendered)),
      hasFailed && callout(task.status, capital(stateName(task.status)), task.error),
      task.holdup && holdup(task.holdup),
      footer(agent, task),
    ),
  ];
}

/** A workflow speaks with many voices, so each is named. An agent's call goes under the name of that agent. */
function step(task, { kind, key }) {
  const isNamed = task.workflow !== "conversation" && (kind !== "call" || key.endsWith("/call"));
  return isNamed && h("p.label", key.replace(/\/[^/]*$/, ""));
}

function told(item, tailOf) {
  if (item.kind === "call") return call(item);
  if (item.kind === "question") return h("div.asked", h("p", { dir: "auto" }, item.text), answered(item.decision));
  return prose(item.rendered, item.kind === "draft" ? tailOf(item) : null);
}

function call({ tool, state, arguments: given, result, decision }) {
  const hasDetails = given !== null;
  const line = [
    h(`span.sign.${toneOf(state)}`, stateIcon(state)),
    h("code.tool", tool),
    h("code.glimpse", given === "{}" ? "" : given?.slice(0, 200)),
    h(state === "completed" ? "span.unseen" : `span.state.${toneOf(state)}`, CALL_STATES[state] ?? stateName(state)),
  ];
  if (!hasDetails) return h("div.call", h("div.line", line), decided(decision));
  const parts = [h("h2", "Arguments"), code(given), result && [h("h2", "Result"), code(result)]];
  const details = h("details", h("summary.line", line, icon("next")), h("div.passed", parts));
  return h("div.call", details, decided(decision));
}

/** An answer approves nothing, least of all if it is "no". */
function answered(decision) {
  return decided(decision?.verdict === "approved" && decision.text ? { ...decision, verdict: "answered" } : decision);
}

function decided(decision) {
  return decision && h("p.decision", decisionOf(decision));
}

function holdup({ why, since, then, until }) {
  const isSoon = new Date(until) - Date.now() < 12 * 3600_000;
  const when = isSoon ? clock(until) : exact(until);
  return callout("waiting", capital(why), ["For ", elapsed(since), " now. ", capital(then), " ", when, "."]);
}

function resend({ id }) {
  command("message.resend", { task: id }).catch((error) => tellOfRefusal(error, "It was not sent"));
}

/** A holdup has its own callout, which says what the task waits for. */
function doing(task) {
  if (task.status === "waiting") return (!task.holdup && waitsOf(task)) || "waiting";
  return task.status === "running" ? "working" : "queued";
}

function footer(agent, task) {
  const question = { title: "Cancel this task?", text: "What it has done so far stays done.", verb: "Cancel the task" };
  const cancel = () => confirmed(question, () => command("workflow.cancel", { run: task.id }));
  return h(
    "footer",
    !task.ended && h(`span.state.${toneOf(task.status)}`, stateIcon(task.status), capital(doing(task))),
    facts(
      timeTaken(task),
      tokensOf(task) > 0 && count(tokensOf(task), "token"),
      agent.may("run.view") && h("a", { href: href("runs", task.id) }, "View run"),
      !task.ended && agent.may("workflow.cancel") && h("button.link", { onclick: cancel }, "Cancel"),
      task.can_resend && h("button.link", { onclick: (event) => event.detail < 2 && resend(task) }, "Send again"),
    ),
  );
}
