// One run: how it stands, and then its agents' transcripts, or its graph and its timeline.
//
// The address may name an `agent` and the entry to read `from`, or a `step`, or just a `tab`.

import { amend, href, keepingPlace } from "../base/address.js";
import { confirmed } from "../base/dialogs.js";
import { h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { view } from "../base/pace.js";
import { timeTaken } from "../base/time.js";
import { callout, heading, pill, refused, scroller, stateName } from "../base/widgets.js";
import { capital, money, number, tokensOf, waitsOf } from "../base/words.js";
import { exact, ZONE } from "../base/zone.js";
import { requestDeck } from "../inbox/deck.js";
import { command } from "../wire.js";
import { artifacts } from "./artifacts.js";
import { drawEdges } from "./edges.js";
import { entriesOf } from "./entries.js";
import { graph } from "./graph.js";
import { retry } from "./retry.js";
import { inspector, PASSES } from "./step.js";
import { longTexts } from "./texts.js";
import { timeline } from "./timeline.js";
import { ENTRIES, transcript } from "./transcript.js";

const RECORDS = 200;

/** `listAddress` gives the address of the list as it was left. */
export function runPage(agent, id, listAddress) {
  const [bar, top, rest] = [h("header.top"), h("div.standing"), h("div.details")];
  const deck = requestDeck(agent, { place: "run", onFocusLost: () => bar.querySelector("h1").focus() });
  const pane = h("div.pane", h("div.page", top, deck.node, rest));
  const goBack = keepingPlace(pane);
  const long = longTexts(id, draw);
  const drawEntry = entriesOf(id, long);
  /** What the address asks for, what was last read, and what to scroll to once that is drawn. */
  let [wanted, shown, arrive] = [{}, null, null];

  const viewed = view(
    read,
    (found) => {
      shown = found;
      draw();
      arrive?.();
      arrive = null;
    },
    (refusal) => {
      show(top, refused(refusal));
      show(rest);
      deck.show([]);
    },
  );

  function enter(query) {
    const [step, from] = [query.get("step"), Number.parseInt(query.get("from"))];
    const tab = step ? "steps" : query.has("agent") ? "transcript" : query.get("tab");
    wanted = { tab, step, state: "", passes: 0, agent: query.get("agent") ?? "", from: from >= 0 ? from : undefined };
    arrive = () => {
      goBack();
      revealStep();
      if (step) revealInspector();
    };
    drawBar();
    viewed.load();
  }

  async function read() {
    const asked = wanted;
    const [run, files] = await Promise.all([
      command("run.view", { run: id, limit: RECORDS, before: asked.before }),
      command("artifact.list", { run: id, limit: 1000 }),
    ]);
    const hasTranscript = run.agents.length > 0;
    if (hasTranscript && (asked.tab ? asked.tab === "transcript" : run.is_one_agent)) {
      const page = await ifThere("run.transcript", { run: id, key: asked.agent, offset: asked.from, limit: ENTRIES });
      return { run, files, page };
    }
    const key = asked.step ?? run.cause?.step;
    const passes = { state: asked.state || undefined, offset: asked.passes, limit: PASSES };
    return { run, files, step: key && (await ifThere("run.step", { run: id, key, ...passes })) };
  }

  function drawBar() {
    const run = shown?.run;
    const question = { title: "Cancel this run?", text: "What it has done so far stays done.", verb: "Cancel the run" };
    const cancel = () => confirmed(question, () => command("workflow.cancel", { run: id }));
    show(
      bar,
      h("a.up", { href: listAddress(), "aria-label": "All runs" }, icon("back")),
      heading(run?.workflow ?? "Run"),
      run && pill(run.status),
      h("code.subtitle", id),
      run && !run.ended && agent.may("workflow.cancel") && h("button", { onclick: cancel }, "Cancel"),
      canRetry() && run.status !== "completed" && h("button", { onclick: () => retry({ run: id }) }, "Retry…"),
    );
  }

  const canRetry = () => Boolean(shown?.run.can_retry) && agent.may("run.retry");

  function draw() {
    const { run, files, page } = shown;
    drawBar();
    show(top, figures(run), standing(run, reenter), artifacts(files));
    deck.show(run.requests.map((request) => request.id));
    const reading = page && (page.refusal ? refused(page.refusal) : transcript(run, page, drawEntry));
    show(rest, tabs(run, Boolean(page)), reading || steps());
    drawEdges(rest);
  }

  function steps() {
    const { run, step } = shown;
    if (!run.graph.length) return h("p.dim", "Its records have been pruned.");
    const retryFrom = canRetry() ? (name) => retry({ run: id, from_step: name }) : null;
    const tools = { chosen: wanted, choose, retryFrom, long, draw: drawEntry };
    const toggle = (path, key) => choose({ step: wanted.step && `${path}` === `${step?.path}` ? "" : key });
    const turnTo = (before) => () => {
      wanted = { ...wanted, before };
      viewed.load();
    };
    return h(
      "div.halves",
      h("section.steps", h("h2.label", "Graph"), scroller("div.canvas", "Graph", graph(run, step?.path, toggle))),
      h(
        "section.story",
        step && (step.refusal ? refused(step.refusal) : inspector(id, step, tools)),
        h("h2.label", "Timeline"),
        run.earlier > 0 && h("button.earlier", { onclick: turnTo(run.earlier) }, "Show earlier"),
        timeline(run.timeline, wanted.step ? [step?.key, step?.agent].filter(Boolean) : [], long),
        wanted.before !== undefined && h("button.later", { onclick: turnTo(undefined) }, "Show the latest"),
      ),
    );
  }

  function choose({ step, state = "", passes = 0 }) {
    wanted = { ...wanted, tab: "steps", step, state, passes };
    amend(href("runs", id, step ? { step } : { tab: "steps" }));
    arrive = revealInspector;
    viewed.load();
  }

  /** A link to the address that is already open would do nothing. */
  function reenter(event) {
    if (event.currentTarget.hash === location.hash) revealInspector();
  }

  function revealInspector() {
    rest.querySelector(".inspector")?.scrollIntoView({ block: "nearest" });
  }

  /** Scrolls the graph, and not the page, to the chosen step or else to its own middle. */
  function revealStep() {
    const canvas = rest.querySelector(".canvas");
    const step = canvas?.querySelector('[aria-pressed="true"]')?.getBoundingClientRect();
    if (!step) return canvas?.scrollTo((canvas.scrollWidth - canvas.clientWidth) / 2, 0);
    const frame = canvas.getBoundingClientRect();
    canvas.scrollBy(step.x - frame.x - (frame.width - step.width) / 2, step.y - frame.y - (frame.height - step.height) / 2);
  }

  new ResizeObserver(() => drawEdges(rest)).observe(rest);
  /** The requests that hold it up may be those of a run that it waits for. */
  const isTouchedBy = (event) => event.run === id || (event.type === "run" && shown?.run.waiting_for.includes("run"));
  return { id, nodes: [bar, pane], enter, reload: viewed.reload, isTouchedBy };
}

/** A step or an agent that an address names may be gone, and the rest of the page still stands. */
function ifThere(op, fields) {
  return command(op, fields).catch((refusal) => (refusal.status === 404 ? { refusal } : Promise.reject(refusal)));
}

function figures(run) {
  const cached = run.cached_tokens > 0 && h("small.dim", ` ${number(run.cached_tokens)} cached`);
  const unpriced = run.unpriced_tokens > 0 && h("small.dim", " + unknown");
  const chat = run.conversation && href("chat", "", { conversation: run.conversation });
  const all = [
    [`Started (${ZONE})`, exact(run.started)],
    ["Time", timeTaken(run)],
    ["Model calls", number(run.steps)],
    ["Tokens", [number(tokensOf(run)), cached]],
    tokensOf(run) > 0 && ["Cost", run.cost === null ? "unknown" : [money(run.cost), unpriced]],
    chat && ["Asked by", h("a", { href: chat, title: "Open the conversation" }, run.owner)],
    run.parent && ["Started by", h("a", { href: href("runs", run.parent) }, "another run")],
  ];
  return h("dl.totals", all.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

function standing(run, onclick) {
  if (run.error) return callout(run.status, capital(stateName(run.status)), [run.error, causes(run, onclick)]);
  return run.status === "waiting" && !run.requests.length && callout("waiting", capital(waitsOf(run) || "waiting"));
}

function causes({ id, cause }, onclick) {
  const link = (address, text) => h("a", { href: address, onclick }, text);
  return (
    cause &&
    h(
      "span.causes",
      link(href("runs", id, { step: cause.step }), `Open the step ${cause.step}`),
      cause.subagent && link(href("runs", id, { agent: cause.subagent }), "Read its subagent's transcript"),
      cause.run && link(href("runs", cause.run), `Open the run ${cause.run}`),
    )
  );
}

function tabs({ id, agents }, isReading) {
  const tab = (name, title, isCurrent) => {
    return h("a", { href: href("runs", id, { tab: name }), "aria-current": isCurrent && "true" }, title);
  };
  const both = [tab("transcript", agents.length > 1 ? "Transcripts" : "Transcript", isReading), tab("steps", "Steps", !isReading)];
  return agents.length > 0 && h("nav.views", { "aria-label": "Views of the run" }, both);
}
