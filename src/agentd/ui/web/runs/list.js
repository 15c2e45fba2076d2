// The list of runs, a page at a time.

import { h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { view } from "../base/pace.js";
import { ago, timeTaken } from "../base/time.js";
import { empty, facts, heading, pill, refused, stateName } from "../base/widgets.js";
import { number, tokensOf, waitsOf } from "../base/words.js";
import { command } from "../wire.js";

const PAGE = 50;
const STATUSES = `running waiting queued completed failed cancelled partial refused deadline exhausted_steps
  exhausted_tokens intelligence_unavailable mcp_unavailable loop_detected stalled unverified killed`.split(/\s+/);

export function runList(agent) {
  const [tally, body] = [h("span.subtitle"), h("div.page")];
  const workflow = h("select", { "aria-label": "Workflow" });
  const status = h("select", { "aria-label": "Status" }, options("Any status", STATUSES, stateName));
  const pane = h("div.pane", body);
  const names = new Set();
  let offset = 0;

  function read() {
    const filters = { workflow: workflow.value || undefined, status: status.value || undefined };
    return command("run.list", { limit: PAGE + 1, offset, ...filters });
  }

  const listed = view(read, draw, (refusal) => show(body, refused(refusal)));

  function draw(found) {
    if (!found.length && offset) return goTo(0);
    for (const name of [...agent.session.workflows.map((each) => each.name), ...found.map((run) => run.workflow)]) {
      names.add(name);
    }
    show(workflow, options("Any workflow", [...names].sort(), String));
    show(body, found.length ? [table(found.slice(0, PAGE)), pages(found.length)] : nothing());
  }

  function goTo(first) {
    offset = first;
    listed.load().then(() => pane.scrollTo(0, 0));
  }

  function pages(found) {
    const step = (first, isPossible, ...label) => {
      return h("button", { "aria-disabled": !isPossible && "true", onclick: () => isPossible && goTo(first) }, label);
    };
    const place = h("span.dim", `${number(offset + 1)} to ${number(offset + Math.min(found, PAGE))}`);
    const newer = step(offset - PAGE, offset > 0, icon("back"), "Newer");
    const older = step(offset + PAGE, found > PAGE, "Older", icon("next"));
    return (offset > 0 || found > PAGE) && h("nav.pages", { "aria-label": "Pages" }, newer, place, older);
  }

  function nothing() {
    if (workflow.value || status.value) return empty("runs", "No run matches", "Try another workflow or status.");
    return empty("runs", "No runs yet", "Each message and each workflow is a run. They appear here as they start.");
  }

  workflow.onchange = status.onchange = () => goTo(0);
  show(workflow, options("Any workflow", []));
  agent.on("change", () => {
    const live = Object.entries(agent.status?.runs ?? {});
    show(tally, facts(...live.map(([state, amount]) => amount > 0 && `${number(amount)} ${state}`)));
  });
  const bar = h("header.top.wraps", heading("Runs"), tally, h("div.filters", workflow, status));
  return { nodes: [bar, pane], view: listed, isTouchedBy: (event) => event.type === "run" };
}

function options(any, values, nameOf) {
  return [h("option", { value: "" }, any), values.map((value) => h("option", { key: value, value }, nameOf(value)))];
}

function table(found) {
  const columns = ["Run", "Status", "Started", "Time", "Tokens"].map((name) => h("th", { scope: "col" }, name));
  return h("table.runs", h("thead", h("tr", columns)), h("tbody", found.map(row)));
}

function row(run) {
  const link = h("a", { href: `#/runs/${encodeURIComponent(run.id)}` }, h("strong", run.workflow), h("code", run.id));
  return h(
    "tr",
    { key: run.id },
    h("td", link),
    h("td", h("div.outcome", pill(run.status), h("span.dim", run.error?.slice(0, 200) ?? waitsOf(run)))),
    h("td", ago(run.started)),
    h("td", timeTaken(run)),
    h("td", tokensOf(run) > 0 && number(tokensOf(run))),
  );
}
