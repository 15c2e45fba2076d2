// The composer's `/commands`: the client's own, and then each workflow.

import { glossary, tell } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { left } from "../base/time.js";
import { number, outageOf } from "../base/words.js";
import { command } from "../wire.js";

/** Each has a name, what it does, the command that it needs, and how. */
const OWN = [
  ["new", "Start a new conversation", "message.send", () => ({ conversation: "" })],
  ["cancel", "Cancel what is under way in this conversation", "workflow.cancel", cancel],
  ["status", "Show how the agent is", "status", status],
  ["pair", "Show a code that signs another client in", "pair", pair],
  ["pause", "Hold back triggers and queued runs", "pause", order("pause", "")],
  ["resume", "Let them go on", "resume", order("resume", "Resumed.")],
  ["reload", "Read the settings again", "reload", order("reload", "The settings were reloaded.")],
  ["help", "Show the commands and the keys", "session", help],
];

const PREFIXES = [
  ["/name key=value", "Run a workflow. Its inputs may also be {json}."],
  ["@skill", "Give the agent a skill's instructions."],
  ["#id", "Open a conversation or a run. With text, send that there."],
  ["$value", "Put in a value, such as $model. Not in code, after \\, or beside pasted text."],
  ["//", "Begin a message with a slash."],
  ["Paste, drop", "Attach an image, a PDF or a text file. So does the clip."],
  ["Enter", "Send. Shift+Enter starts a new line."],
  ["Tab, ↑, ↓, Esc", "Take, choose or dismiss a completion."],
  ["Shift+Tab", "Go up to an open request."],
  ["Alt+1 to 6", "Go to a screen. A Mac adds Control."],
];

/** An `act` is given `{agent, chat, key}`, and may return what `send` does. */
export function commandsOf(agent) {
  const own = OWN.map(([name, description, op, act]) => ({ name, description, act, isAllowed: agent.may(op) }));
  const workflows = agent.session.workflows.filter(({ name }) => !own.some((each) => each.name === name));
  return [...own, ...workflows.map((workflow) => ({ ...workflow, isAllowed: true }))];
}

function order(op, done) {
  return async ({ agent, key }) => {
    const answer = await command(op, {}, key);
    agent.refresh();
    return { notice: answer.replica_only ? `${done} That was at one replica. Send SIGHUP to each of the others.` : done };
  };
}

/** The latest first, or the next would start as the one before it ends. */
async function cancel({ chat }) {
  const unfinished = chat.transcript.tasks.filter(({ ended }) => !ended);
  for (const { id } of unfinished.reverse()) await command("workflow.cancel", { run: id });
  return { notice: !unfinished.length && "Nothing is under way in this conversation." };
}

async function status({ agent }) {
  const { version, ready, reason, paused, runs, requests, outages } = await command("status");
  const { agent: name, model, principal, role } = agent.session;
  const rows = [
    ["State", paused ? "Paused" : ready ? "Ready" : `Not ready: ${reason}`],
    ["Runs", Object.entries(runs).map(([state, amount]) => `${number(amount)} ${state}`).join(", ")],
    ["Open requests", number(requests)],
    ...outages.map((outage) => ["Outage", outageOf(outage)]),
    ["Model", model ?? "none"],
    ["Signed in as", principal === role ? role : `${principal} (${role})`],
    ["Version", version],
  ];
  tell(name, glossary(rows));
}

async function pair() {
  const { code, expires, role } = await command("pair");
  const digits = h("p.digits", `${code.slice(0, 3)} ${code.slice(3)}`);
  tell("Pairing code", digits, h("p", `It signs one client in as ${role}.`), h("p.dim", left(expires)));
}

function help({ agent }) {
  const own = commandsOf(agent).filter(({ act, isAllowed }) => act && isAllowed);
  const rows = [...own.map(({ name, description }) => [`/${name}`, `${description}.`]), ...PREFIXES];
  tell("Commands and keys", glossary(rows.map(([term, meaning]) => [h("code", term), meaning])));
}
