// The Overview: whether all is well, and what needs a person. The listener has worked it all out, and this draws it.

import { keepingPlace } from "../base/address.js";
import { h, show } from "../base/dom.js";
import { view } from "../base/pace.js";
import { clock } from "../base/time.js";
import { heading, refused } from "../base/widgets.js";
import { command } from "../wire.js";
import { chart } from "./charts.js";
import { budget, figures, health, requests, verdict, workflows } from "./panels.js";

const SHORTEST_REST = 1000;

export function overview(agent) {
  const [title, age, body] = [heading("Overview"), h("span.subtitle"), h("div.page.overview")];
  const pane = h("div.pane", body);
  const node = h("section.screen", h("header.top", title, age), pane);
  const returnToPlace = keepingPlace(pane);
  let [latest, readAt] = [null, 0];

  function draw() {
    show(age, latest && !agent.isOnline && ["As it was at ", clock(readAt)]);
    if (!latest) return;
    const beside = [requests(latest), budget(latest), health(latest)].filter(Boolean);
    show(
      body,
      verdict(agent.isOnline ? latest : { ...latest, tone: "calm", headline: "Out of touch with the agent" }),
      figures(latest),
      h("div.columns", workflows(agent, latest), beside.length > 0 && h("div.beside", beside)),
      h("div.charts", latest.charts.map(chart)),
    );
  }

  function take(found) {
    [latest, readAt] = [found, Date.now()];
    draw();
  }

  const page = view(read, take, (refusal) => show(body, refused(refusal)), SHORTEST_REST);

  function enter() {
    title.focus();
    page.load().then(returnToPlace);
  }

  // `change` also comes every few seconds, which brings what is not in the feed, such as an outage with no run.
  agent.on("run reset change", () => {
    if (node.hidden || document.hidden) return;
    if (agent.isOnline) page.reload();
    else draw();
  });
  document.addEventListener("visibilitychange", () => node.hidden || document.hidden || page.reload());
  return { name: "overview", title: "Overview", node, enter, isAllowed: () => agent.may("overview.view") };
}

function read() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return command("overview.view", { zone, utc_offset: Math.round(-60 * new Date().getTimezoneOffset()) });
}
