// The feed as it comes, under `interface.debug`.

import { code } from "./base/code.js";
import { h, show } from "./base/dom.js";
import { paced } from "./base/pace.js";
import { scrolling } from "./base/scrolling.js";
import { clock } from "./base/time.js";
import { empty, heading } from "./base/widgets.js";

const MOST_KEPT = 2000;
const MOST_SHOWN = 200;

export function debug(agent) {
  const [title, body] = [heading("Debug"), h("div.feed")];
  const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter" });
  const [deltas, paused] = [h("input", { type: "checkbox" }), h("input", { type: "checkbox" })];
  const controls = h("div.filters", filter, h("label", deltas, "Deltas"), h("label", paused, "Hold"));
  const feed = scrolling("Events", body);
  const node = h("section.screen", h("header.top.wraps", title, controls), feed.node);
  const rows = new WeakMap();
  let [events, held] = [[], null];

  function draw() {
    const sought = filter.value.toLowerCase();
    const found = (held ?? events).filter((event) => !sought || textOf(event).includes(sought)).slice(-MOST_SHOWN);
    const wanted = found.map((event) => rows.get(event) ?? rows.set(event, row(event, hold)).get(event));
    const advice = sought ? "No recent event holds that text." : "Each event of the feed appears here as it happens.";
    for (const old of [...body.children]) if (!wanted.includes(old)) old.remove();
    wanted.forEach((each, at) => body.children[at] === each || body.insertBefore(each, body.children[at]));
    if (!wanted.length) show(body, empty("debug", "No events", advice));
  }

  /** An event that is opened must stay where it is, so nothing new is drawn until Hold is cleared. */
  function hold() {
    paused.checked = true;
    held ??= [...events];
    feed.letGo();
  }

  function enter() {
    title.focus();
    draw();
  }

  const redraw = paced(draw);
  agent.on("run event delta", (event) => {
    if (!agent.session.debug || (event.type === "delta" && !deltas.checked)) return;
    if (events.push({ ...event, heard: Date.now() }) > MOST_KEPT * 2) events = events.slice(-MOST_KEPT);
    if (!node.hidden && !held) redraw();
  });
  filter.oninput = draw;
  paused.onchange = () => {
    held = paused.checked ? [...events] : null;
    draw();
    if (!held) feed.toEnd();
  };
  return { name: "debug", title: "Debug", node, enter, isAllowed: () => agent.session.debug };
}

function partsOf({ type, run, event, summary, key, text, heard }) {
  const { ts = heard, type: name = type, key: step = key, ...rest } = event ?? {};
  const gist = Object.keys(rest).length ? JSON.stringify(rest).slice(0, 300) : text;
  const said = summary ? `${summary.workflow} is ${summary.status}` : gist;
  return { ts, run: run.slice(-6), name, gist: [step, said].filter(Boolean).join(" ") };
}

/** What a filter searches: the row as it reads, and the whole event. */
function textOf(event) {
  const { ts, run, name, gist } = partsOf(event);
  return (event.searched ??= `${clock(ts).textContent} ${run} ${name} ${gist}\n${event.source}`.toLowerCase());
}

function row(event, onOpen) {
  const { ts, run, name, gist } = partsOf(event);
  const line = [clock(ts), h("span.dim", run), h("strong", name), h("span.gist", gist)];
  const details = h("details", h("summary", { onclick: () => void (details.open || onOpen()) }, line));
  details.ontoggle = () => details.children.length > 1 || details.append(code(event.source));
  return details;
}
