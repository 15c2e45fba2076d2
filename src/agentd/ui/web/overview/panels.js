// The parts of the Overview, but for its charts. Each takes the whole page, and is left out if it has nothing to show.

import { href } from "../base/address.js";
import { h, svg } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { ago, coming, inFull, left } from "../base/time.js";
import { facts, stateName } from "../base/widgets.js";
import { number } from "../base/words.js";
import { runWorkflow } from "../run-workflow.js";

const ICONS = { good: "completed", busy: "running", waiting: "unknown", bad: "failed", calm: "pending" };
const KINDS = { endpoint: "Model endpoint", server: "MCP server", subscription: "Subscription", channel: "Channel" };

export const linkTo = ({ screen, path, query }) => href(screen, path, query);

export function panel(title, note, ...body) {
  return h("section.panel", { key: title, "aria-label": title }, h("header", h("h2", title), note), body);
}

export function verdict({ tone, headline, concerns }) {
  const advice = tone === "good" && h("p.dim", "Nothing is down or waits for you, and no run failed in the last 24 hours.");
  return h(
    `section.verdict.${tone}`,
    { "aria-label": "How things stand" },
    h("header", icon(ICONS[tone]), h("div", h("h2", { "aria-live": "polite" }, headline), advice)),
    concerns.length > 0 && h("ul", concerns.map(concern)),
  );
}

function concern({ tone, title, detail, since, link }) {
  const words = h("span.words", h("strong", title), h("span.dim", detail));
  return h("li", { key: title }, line(link, tone, sign(tone), words, since && ago(since)));
}

export function figures(page) {
  const figure = ({ name, value, note, tone, link }) => {
    return h(`a.figure.${tone}`, { href: linkTo(link) }, h("span.label", name), h("strong", value), h("small", note));
  };
  return h("div.figures", page.figures.map(figure));
}

export function workflows(agent, page) {
  if (!page.workflows.length) {
    return panel("Workflows", null, h("p.dim.nothing", "There are none. Each would show here with its latest runs."));
  }
  const key = [["good", "completed"], ["bad", "failed"], ["calm", "cancelled"], ["busy", "unfinished"]];
  const legend = key.map(([tone, name]) => h("span", h(`i.cell.${tone}`), name));
  const rows = page.workflows.map((each) => workflow(agent, each));
  return panel("Workflows", h("span.legend", { "aria-hidden": "true" }, legend), h("ul", rows));
}

function workflow(agent, { name, description, starts, due, strip, strip_in_words, recent, can_run, link }) {
  const last = strip.at(-1);
  const runnable = can_run && agent.session.workflows.find((each) => each.name === name);
  async function run() {
    const task = await runWorkflow(runnable);
    if (task) location.hash = href("runs", task.id);
  }
  return h(
    "li.workflow",
    { key: name },
    h("div.about", h("a", { href: linkTo(link) }, name), h("span.dim", { title: description }, description)),
    h("div.strip", { "aria-hidden": "true" }, strip.map(cell)),
    h("span.unseen", strip_in_words),
    runnable && h("button", { onclick: run, "aria-label": `Run ${name}` }, icon("play"), "Run"),
    h("div.plan", facts(due && h("strong", "Next ", coming(due)), starts)),
    h("div.lately", { title: recent && `In the last 24 hours: ${recent}` }, last ? lastRun(last) : facts("No runs yet")),
  );
}

function lastRun({ id, status, tone, at }) {
  return h(`a.${tone}`, { href: href("runs", id) }, h("span.state", stateName(status)), " ", ago(at));
}

/** For a pointer. The keyboard reaches the same runs through the workflow's name. */
function cell({ id, status, tone, at }) {
  const title = `${stateName(status)}, ${inFull(at)}`;
  return h("a", { key: id, href: href("runs", id), tabindex: -1, title }, h(`i.cell.${tone}`));
}

export function requests({ open_requests, requests }) {
  const request = ({ workflow, question, expires, link }) => {
    const words = h("span.words", h("span.question", { dir: "auto" }, question), facts(workflow, left(expires)));
    return h("li", { key: link.path }, line(link, "waiting", words));
  };
  const all = h("a", { href: href("inbox") }, open_requests > requests.length ? `All ${number(open_requests)}` : "Inbox");
  return open_requests > 0 && panel("Requests", all, h("ul", requests.map(request)));
}

export function budget(page) {
  const limit = ({ name, used, share, tone, renews }) => {
    const filled = svg("rect", { class: "used", width: `${Math.min(share, 1) * 100}%`, height: "100%" });
    return h(
      `li.limit.${tone}`,
      { key: name },
      h("span", name),
      h("strong", `${Math.floor(share * 100)}%`),
      svg("svg", { class: "meter", "aria-hidden": "true" }, filled),
      facts(used, renews && ["renews ", coming(renews)]),
    );
  };
  return page.budget.length > 0 && panel("Budget", null, h("ul", page.budget.map(limit)));
}

export function health(page) {
  const dependency = ({ kind, name, place, state, tone, cause, link }) => {
    const words = h("span.words", h("span", name), facts(KINDS[kind], place), cause && h("small.problem", cause));
    const badge = h(`span.pill.${tone}`, icon(ICONS[tone]), state === "untried" ? "not tried yet" : state);
    return h("li", line(link, tone, words, badge));
  };
  return page.health.length > 0 && panel("Health", null, h("ul", page.health.map(dependency)));
}

/** A row of a list, which is a link if there is more to see. */
function line(link, tone, ...parts) {
  return link ? h(`a.line.${tone}`, { href: linkTo(link) }, parts, icon("next")) : h(`div.line.${tone}`, parts);
}

const sign = (tone) => h("span.sign", icon(ICONS[tone]));
