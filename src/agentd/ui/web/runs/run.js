// One run: how it stands, its graph, and its timeline.

import { code } from "../base/code.js";
import { confirmed } from "../base/dialogs.js";
import { h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { view } from "../base/pace.js";
import { ago, clock, timeTaken } from "../base/time.js";
import { callout, heading, pill, refused, scroller, stateName, toneOf } from "../base/widgets.js";
import { capital, number, tokensOf, waitsOf } from "../base/words.js";
import { command } from "../wire.js";
import { drawEdges } from "./edges.js";
import { graph, stepAt } from "./graph.js";

const RECORDS = 200;
const LONGEST_LINE = 240;

/** The id is as the address has it. */
export function runPage(agent, address) {
  const id = new URLSearchParams(`id=${address}`).get("id");
  const [bar, body] = [h("header.top"), h("div.page")];
  let [run, chosen, before] = [null, null, undefined];

  const viewed = view(
    () => command("run.view", { run: id, limit: RECORDS, before }),
    (found) => {
      const isFirst = !run;
      run = found;
      draw();
      const canvas = body.querySelector(".canvas");
      if (isFirst) canvas.scrollLeft = (canvas.scrollWidth - canvas.clientWidth) / 2;
    },
    (refusal) => show(body, refused(refusal)),
  );

  function drawBar() {
    const question = { title: "Cancel this run?", text: "What it has done so far stays done.", verb: "Cancel the run" };
    const cancel = () => confirmed(question, () => command("workflow.cancel", { run: id }));
    show(
      bar,
      h("a.up", { href: "#/runs", "aria-label": "All runs" }, icon("back")),
      heading(run?.workflow ?? "Run"),
      run && pill(run.status),
      h("code.subtitle", id),
      run && !run.ended && agent.may("workflow.cancel") && h("button", { onclick: cancel }, "Cancel"),
    );
  }

  function draw() {
    drawBar();
    const step = chosen && stepAt(run.graph, chosen);
    const canvas = scroller("div.canvas", "Graph", graph(run, chosen, choose));
    const steps = h("section.steps", h("h2.label", "Steps"), canvas);
    const story = h("section.story", step && inspector(step), h("h2.label", "Timeline"), timeline());
    show(body, figures(run), standing(run), h("div.halves", steps, story));
    drawEdges(body);
  }

  function choose(path) {
    chosen = `${chosen}` === `${path}` ? null : path;
    draw();
    body.querySelector(".inspector")?.scrollIntoView({ block: "nearest" });
  }

  function timeline() {
    function turnTo(record) {
      before = record;
      viewed.load();
    }
    return [
      run.earlier > 0 && h("button.earlier", { onclick: () => turnTo(run.earlier) }, "Show earlier"),
      h("ol.timeline", run.timeline.map((line) => moment(line, chosen))),
      before !== undefined && h("button.later", { onclick: () => turnTo(undefined) }, "Show the latest"),
    ];
  }

  drawBar();
  new ResizeObserver(() => drawEdges(body)).observe(body);
  return { nodes: [bar, h("div.pane", body)], view: viewed, isTouchedBy: (event) => event.run === id };
}

function figures(run) {
  const all = [
    ["Started", ago(run.started)],
    ["Time", timeTaken(run)],
    ["Model calls", number(run.steps)],
    ["Tokens", number(tokensOf(run))],
  ];
  const chat = `#/chat/conversation=${encodeURIComponent(run.conversation ?? "")}`;
  if (run.conversation) all.push(["Asked by", h("a", { href: chat, title: "Open the conversation" }, run.owner)]);
  return h("dl.figures", all.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

function standing(run) {
  if (run.error) return callout(run.status, capital(stateName(run.status)), run.error);
  if (!run.requests.length) return run.status === "waiting" && callout("waiting", capital(waitsOf(run) || "waiting"));
  const [{ id, question }] = run.requests;
  return callout("waiting", "Needs a person", [question, " ", h("a", { href: `#/chat/request=${id}` }, "Answer in Chat")]);
}

function inspector({ id, kind, state, description, error, output }) {
  return h(
    "div.inspector",
    { role: "group", "aria-label": `The step ${id}` },
    h("header", h("h2", id), h("code.dim", kind), pill(state)),
    description && h("p", description),
    error && h("p.problem", error),
    output === null ? !error && h("p.dim", "It has no output.") : code(output),
  );
}

function moment({ ts, key, status, text }, chosen) {
  const names = key.split("/");
  const isAside = chosen && !(names[0] === chosen[0] && names.includes(chosen.at(-1)));
  const brief = text.slice(0, LONGEST_LINE).split("\n")[0].toWellFormed();
  const said = brief === text ? h("p", text) : h("details", h("summary", h("span", `${brief} …`)), h("p", text));
  const attributes = { "data-tone": status && toneOf(status), "data-aside": Boolean(isAside) };
  return h("li", attributes, clock(ts), h("div", key && h("code", key), said));
}
