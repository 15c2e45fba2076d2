// The list of runs, a page at a time. Its filters and its page are in the address.

import { amend, href, keepingPlace } from "../base/address.js";
import { h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { view } from "../base/pace.js";
import { timeTaken } from "../base/time.js";
import { empty, facts, heading, pill, refused, toneOf } from "../base/widgets.js";
import { money, number, tokensOf, waitsOf } from "../base/words.js";
import { exact, ZONE } from "../base/zone.js";
import { command } from "../wire.js";
import { filterBar, FILTERS } from "./filters.js";
import { retry } from "./retry.js";

const PAGE = 50;
const LONGEST_NOTE = 500;

export function runList(agent) {
  const [tally, actions, body] = [h("span.subtitle"), h("div.row"), h("div.run-list")];
  const controls = filterBar(refilter);
  const pane = h("div.pane", h("div.page", controls.node, body));
  const goBack = keepingPlace(pane);
  /** For each cursor that "Older" has led to, the one before it. */
  const trail = new Map();
  const picked = new Set();
  let [filters, cursor, shown, isEntering] = [{}, "", null, false];

  const address = (at = cursor) => href("runs", "", { ...filters, cursor: at });
  const read = () => command("run.page", { limit: PAGE, ...filters, cursor: cursor || undefined });
  const listed = view(read, draw, (refusal) => {
    shown = null;
    show(actions);
    show(body, refused(refusal));
  });

  function enter(query) {
    filters = given(Object.fromEntries(FILTERS.map((name) => [name, query.get(name)])));
    [cursor, isEntering] = [query.get("cursor") ?? "", true];
    picked.clear();
    controls.set(filters);
    listed.load();
  }

  function refilter(wanted) {
    [filters, cursor] = [given(wanted), ""];
    picked.clear();
    amend(address());
    listed.load();
  }

  function draw(page) {
    shown = page;
    if (page.cursor) trail.set(page.cursor, cursor);
    for (const id of picked) if (!page.runs.some((run) => run.id === id && canRetry(run))) picked.delete(id);
    controls.offer([...agent.session.workflows.map((each) => each.name), ...page.runs.map((run) => run.workflow)]);
    show(actions, retrying(page.runs));
    show(body, page.runs.length ? table(page.runs) : nothing(), pages(page.cursor));
    for (const box of body.querySelectorAll("input")) box.checked = picked.has(box.value);
    if (isEntering) goBack();
    isEntering = false;
  }

  function canRetry(run) {
    return agent.may("run.retry") && run.ended && toneOf(run.status) !== "good" && run.workflow !== "conversation";
  }

  function retrying(found) {
    const isFiltered = Object.keys(filters).length > 0;
    if (picked.size) {
      const runs = found.map((run) => run.id).filter((id) => picked.has(id));
      return h("button.primary", { onclick: () => retry({ runs: runs.reverse() }) }, `Retry ${number(runs.length)}…`);
    }
    return isFiltered && found.some(canRetry) && h("button", { onclick: () => retry(filters) }, "Retry all that match…");
  }

  function table(found) {
    const [hasCosts, hasBoxes] = [found.some((run) => run.cost !== null), found.some(canRetry)];
    const names = ["Run", "Status", "Started", "Time", "Tokens", hasCosts && "Cost"].filter(Boolean);
    const columns = names.map((name) => h(`th.${name.toLowerCase()}`, { scope: "col" }, name));
    const boxes = hasBoxes && h("th.pick", { scope: "col" }, h("span.unseen", "Retry"));
    const rows = found.map((run) => h("tr", { key: run.id }, hasBoxes && h("td.pick", box(run)), cells(run, hasCosts)));
    return h("table.runs", h("caption", `Times are in ${ZONE}.`), h("thead", h("tr", boxes, columns)), h("tbody", rows));
  }

  function box(run) {
    function onclick() {
      if (!picked.delete(run.id)) picked.add(run.id);
      draw(shown);
    }
    const attributes = { type: "checkbox", value: run.id, "aria-label": `Choose ${run.id}`, onclick };
    return canRetry(run) && h("label", h("input", attributes));
  }

  function pages(next) {
    const link = (at, ...label) => h("a.button", { key: label.find((each) => each.length), href: address(at) }, label);
    const before = trail.get(cursor);
    const newer = cursor && [link("", "Newest"), before !== undefined && link(before, icon("back"), "Newer")];
    return (cursor || next) && h("nav.pages", { "aria-label": "Pages" }, newer, next && link(next, "Older", icon("next")));
  }

  function nothing() {
    if (cursor) return empty("runs", "No older runs", "They have been pruned, or have gone on.");
    const all = h("a", { href: href("runs") }, "Show all runs");
    if (Object.keys(filters).length) return empty("runs", "No run matches", "A search finds whole words. ", all);
    return empty("runs", "No runs yet", "Each message and each workflow is a run. They appear here as they start.");
  }

  agent.on("change", () => {
    const live = Object.entries(agent.status?.runs ?? {});
    show(tally, facts(...live.map(([state, amount]) => amount > 0 && `${number(amount)} ${state}`)));
  });
  return {
    nodes: [h("header.top", heading("Runs"), tally, actions), pane],
    enter,
    address,
    reload: listed.reload,
    isTouchedBy: (event) => event.type === "run" || event.event?.outcome?.type === "reply",
  };
}

function given(filters) {
  return Object.fromEntries(Object.entries(filters).filter(([, value]) => value));
}

function cells(run, hasCosts) {
  const note = run.error?.slice(0, LONGEST_NOTE) ?? waitsOf(run);
  return [
    h("td.run", h("a", { href: href("runs", run.id) }, h("strong", run.workflow), h("code", run.id))),
    h("td.status", h("div.outcome", pill(run.status), h("span.dim", note))),
    h("td.started", exact(run.started)),
    h("td.time", timeTaken(run)),
    h("td.tokens", tokensOf(run) > 0 && number(tokensOf(run))),
    hasCosts && h("td.cost", run.cost !== null && money(run.cost)),
  ];
}
