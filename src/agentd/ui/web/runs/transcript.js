// One agent's transcript, a page at a time, with its plan and a way to the run's other agents.

import { href } from "../base/address.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { facts, pill } from "../base/widgets.js";
import { count, money, number } from "../base/words.js";
import { prose } from "./texts.js";

export const ENTRIES = 100;

/** `draw` has a function for each kind of entry. */
export function transcript(run, page, draw) {
  const { key, state, turns, tokens, cost, entries, offset, plan } = page;
  const about = facts(count(turns, "turn"), count(tokens, "token"), cost !== null && `cost ${money(cost)}`);
  const items = entries.map((entry, at) => h(`li.of-${entry.kind}`, { key: `${key} ${offset + at}` }, draw[entry.kind](entry)));
  return h(
    "div.transcripts",
    agents(run, key),
    h(
      "section.transcript",
      { "aria-label": `The transcript of ${key}` },
      h("header", h("h2", key), pill(state), about, h("button.quiet", { onclick: unfold }, "Open all calls")),
      plan && h("aside.checklist", { "aria-label": "Plan" }, h("p.label", "Plan"), prose(plan)),
      pages(run, page, "Pages of the transcript"),
      h("ol", items),
      pages(run, page, "Pages of the transcript, again"),
    ),
  );
}

function agents(run, chosen) {
  const link = ({ key, kind, state, tokens }) => {
    const attributes = { key, href: href("runs", run.id, { agent: key }), "aria-current": key === chosen && "true" };
    return h("a", attributes, h("code", key), facts(kind, state !== "completed" && state, count(tokens, "token")));
  };
  return run.agents.length > 1 && h("nav.agents", { "aria-label": "Agents" }, run.agents.map(link));
}

function pages(run, { key, offset, entries, total }, label) {
  const link = (from, ...text) => {
    return h("a.button", { key: text.find((each) => each.length), href: href("runs", run.id, { agent: key, from }) }, text);
  };
  const last = Math.floor((total - 1) / ENTRIES) * ENTRIES;
  const earlier = offset > 0 && [link(0, "Start"), link(Math.max(0, offset - ENTRIES), icon("back"), "Earlier")];
  const later = offset < last && [link(offset + ENTRIES, "Later", icon("next")), link(last, "End")];
  const place = h("span.dim", `${number(offset + 1)} to ${number(offset + entries.length)} of ${number(total)}`);
  return (earlier || later) && h("nav.pages", { "aria-label": label }, earlier, entries.length > 0 && place, later);
}

function unfold(event) {
  for (const each of event.currentTarget.closest("section").querySelectorAll("details.made")) each.open = true;
}
