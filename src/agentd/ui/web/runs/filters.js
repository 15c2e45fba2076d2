// The controls that choose which runs are listed. Their values are those of the address, and of `run.page`.

import { h, show } from "../base/dom.js";
import { stateName, submitting } from "../base/widgets.js";

export const FILTERS = ["search", "workflow", "status", "since", "until"];

const LIVE = ["running", "waiting", "queued"];
const BAD = `failed deadline exhausted_steps exhausted_tokens exhausted_cost intelligence_unavailable mcp_unavailable
  partial refused loop_detected stalled unverified interrupted killed cancelled`.split(/\s+/);
const RANGES = { "1h": "The last hour", "24h": "The last 24 hours", "7d": "The last 7 days", "30d": "The last 30 days" };
const BETWEEN = "between";
const PAUSE_IN_TYPING = 300;

/** `onChange` is given the filters, each time that a person changes one. */
export function filterBar(onChange) {
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search" });
  const [workflow, status, range] = ["Workflow", "Status", "Time"].map((name) => h("select", { "aria-label": name }));
  const [since, until] = [0, 1].map(() => h("input", { type: "datetime-local", step: 1 }));
  const between = h("div.between", h("label", "Ended from", since), h("label", "to", until));
  const names = new Set();
  let [filters, typing] = [{}, 0];

  function change(changes) {
    clearTimeout(typing);
    filters = { ...filters, search: search.value.trim(), ...changes };
    onChange(filters);
  }

  /** Shows these filters. Any value in an address is offered, so that the controls never hide one. */
  function set(given) {
    filters = given;
    const isBetween = Boolean(filters.until) || isInstant(filters.since);
    const ranges = { ...(filters.since && !isBetween && { [filters.since]: `The last ${filters.since}` }), ...RANGES };
    show(range, option("", "Any time"), Object.entries(ranges).map((each) => option(...each)), option(BETWEEN, "Between…"));
    show(status, statuses(filters.status));
    offer(filters.workflow ? [filters.workflow] : []);
    [search.value, status.value] = [filters.search ?? "", filters.status ?? ""];
    [since.value, until.value] = [filters.since, filters.until].map(asTyped);
    range.value = isBetween ? BETWEEN : (filters.since ?? "");
    between.hidden = !isBetween;
  }

  function offer(workflows) {
    for (const name of workflows) names.add(name);
    show(workflow, option("", "Any workflow"), [...names].sort().map((name) => option(name, name)));
    workflow.value = filters.workflow ?? "";
  }

  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => search.checkVisibility() && change(), PAUSE_IN_TYPING);
  };
  workflow.onchange = () => change({ workflow: workflow.value });
  status.onchange = () => change({ status: status.value });
  since.onchange = until.onchange = () => change({ since: asInstant(since.value), until: asInstant(until.value) });
  range.onchange = () => {
    between.hidden = range.value !== BETWEEN;
    if (between.hidden) change({ since: range.value, until: "" });
    else since.onchange();
  };
  const searching = h("form", { role: "search", onsubmit: submitting(() => change()) }, search);
  return { node: h("div.choices", searching, workflow, status, range, between), set, offer };
}

function statuses(chosen) {
  const named = (values) => values.map((value) => option(value, stateName(value)));
  const isOther = chosen && !["unsuccessful", "completed", ...LIVE, ...BAD].includes(chosen);
  return [
    option("", "Any status"),
    option("unsuccessful", "All that went wrong"),
    named(["completed", ...LIVE, ...(isOther ? [chosen] : [])]),
    h("optgroup", { label: "One way to go wrong" }, named(BAD)),
  ];
}

const option = (value, name) => h("option", { key: value, value }, name);
const isInstant = (text) => /^\d{4}-/.test(text ?? "") && !Number.isNaN(Date.parse(text));
const asInstant = (typed) => (isInstant(typed) ? new Date(typed).toISOString() : "");

/** In the browser's zone, as every time on the page is. */
function asTyped(instant) {
  if (!isInstant(instant)) return "";
  const moment = new Date(instant);
  return new Date(moment - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
