// Every open request, one at a time, above the composer.
//
// Nothing is decided by accident: a card never takes the focus, it stays until it is settled or paged away, and one
// that has only just appeared ignores a click that was meant for the one before.

import { exactly, json } from "../base/code.js";
import { announce, h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { left } from "../base/time.js";
import { facts, scroller } from "../base/widgets.js";
import { sentence } from "../base/words.js";
import { command } from "../wire.js";
import { answerForm } from "./answers.js";

const SETTLING = 600;
const TITLES = { approval: "Approval needed", confirmation: "Confirmation needed", open: "Question" };

export function requests(agent, chat) {
  const node = h("div.requests");
  let [shown, isArmed, problem, timer, drawn] = [null, false, "", 0, ""];

  const isHere = ({ run }) => chat.transcript.has(run);

  function turnTo(request) {
    [shown, isArmed, problem] = [request, false, ""];
    clearTimeout(timer);
    if (!request) return;
    announce(request.tool ? `Approval needed for ${request.tool}` : `${TITLES[request.kind]}: ${request.question}`);
    timer = setTimeout(() => {
      isArmed = true;
      draw();
    }, SETTLING);
  }

  function draw() {
    const open = agent.requests;
    if (!open.some(({ id }) => id === shown?.id)) turnTo(open.find(isHere) ?? open[0]);
    const at = open.findIndex(({ id }) => id === shown?.id);
    const state = [shown?.id, shown && isHere(shown), at, open.length, isArmed, problem].join();
    if (state === drawn) return; // Arguments can be large.
    drawn = state;
    const hadFocus = node.contains(document.activeElement);
    show(node, shown && card(shown, at, open));
    if (hadFocus && !node.contains(document.activeElement)) chat.focus();
  }

  async function decide(decision) {
    if (!isArmed) return;
    const request = shown;
    try {
      await command("request.decide", { id: request.id, ...decision });
    } catch (error) {
      if (request === shown) problem = sentence(error.message);
    }
    agent.recount();
    draw();
  }

  function card(request, at, open) {
    const { id, run, workflow, kind, tool, question, reason, rendered, expires } = request;
    const title = TITLES[kind];
    const origin = workflow === "conversation" ? "another conversation" : `a run of ${workflow}`;
    const link = agent.may("run.view") ? h("a", { href: `#/runs/${encodeURIComponent(run)}` }, origin) : origin;
    const about = facts(!isHere(request) && ["from ", link], left(expires));
    const shownInFull = [h("p", exactly(question)), reason && h("p.dim", exactly(reason)), tool && h("pre.code", json(rendered))];
    return h(
      "section.request",
      { "aria-label": title },
      h("header", icon(kind === "open" ? "chat" : "shield"), h("h2", title), about, open.length > 1 && pager(at, open)),
      h(
        "div.matter",
        { key: id },
        scroller("div.asking", tool ? "The call and its arguments" : "The question", shownInFull),
        h("fieldset", { disabled: !isArmed }, controls(request)),
        h("p.problem", { role: "alert" }, problem),
      ),
    );
  }

  function pager(at, open) {
    function step(by, name, label) {
      function turn() {
        turnTo(agent.requests.at((at + by) % agent.requests.length));
        draw();
      }
      return h("button.quiet", { onclick: turn, "aria-label": label }, icon(name));
    }
    const place = `${at + 1} of ${open.length}`;
    return h("span.pager", step(-1, "back", "Previous request"), place, step(1, "next", "Next request"));
  }

  function controls(request) {
    const mayDecide = agent.may(request.tool ? "tool.approve" : "request.decide");
    return mayDecide ? answerForm(request, decide) : h("p.dim", "It waits for an operator.");
  }

  function reveal(id) {
    const request = agent.requests.find((each) => each.id === id);
    if (request) turnTo(request);
    draw();
  }

  agent.on("change", draw);
  return { node, draw, reveal };
}
