// The subagents of unfinished and recent runs, with what each was told and said.

import { href } from "./base/address.js";
import { confirmed } from "./base/dialogs.js";
import { h, show } from "./base/dom.js";
import { icon } from "./base/icons.js";
import { view } from "./base/pace.js";
import { ago } from "./base/time.js";
import { empty, facts, heading, pill, refused, submitting } from "./base/widgets.js";
import { count, number, sentence } from "./base/words.js";
import { command, newKey } from "./wire.js";

export function subagents(agent) {
  const [title, tally, body] = [heading("Subagents"), h("span.subtitle"), h("div.page.narrower")];
  const node = h("section.screen", h("header.top", title, tally), h("div.pane", body));

  const listed = view(
    () => command("subagent.list"),
    (found) => {
      const [busy, idle] = ["running", "idle"].map((state) => found.filter((each) => each.state === state).length);
      const advice = "When an agent or a workflow hands work to one, it appears here.";
      show(tally, facts(busy > 0 && `${number(busy)} at work`, idle > 0 && `${number(idle)} idle`));
      show(body, found.length ? found.map((each) => card(agent, each)) : empty("subagents", "No subagents", advice));
    },
    (refusal) => show(body, refused(refusal)),
  );

  function enter() {
    title.focus();
    listed.load();
  }

  agent.on("event reset", () => node.hidden || listed.reload());
  return { name: "subagents", title: "Subagents", node, enter, isAllowed: () => agent.may("subagent.list") };
}

function card(agent, subagent) {
  const { run, workflow, key, warm, state, started, tokens, error, instruction, messages, if_killed } = subagent;
  const about = facts(workflow, warm && "warm", count(tokens, "token"), ago(started));
  const question = { title: "Kill this subagent?", text: if_killed, verb: "Kill it" };
  const kill = () => confirmed(question, () => command("subagent.kill", { run, key }));
  const said = ({ direction, text }) => {
    return h(`li.${direction}`, h("span.label", direction === "to" ? "Told" : "Said"), h("p", { dir: "auto" }, text));
  };
  return h(
    "details.subagent",
    { key: `${run}/${key}`, open: isLive(subagent) || Boolean(error) },
    h("summary", h("div", h("strong", instruction.slice(0, 200)), about), pill(state), icon("next")),
    h("ol.exchange", messages.map(said)),
    error && h("p.problem", error),
    h(
      "footer.row",
      warm && isLive(subagent) && agent.may("subagent.send") && messageForm(subagent),
      h("a", { href: href("runs", run, { agent: key }) }, "Transcript"),
      h("a", { href: href("runs", run) }, "View run"),
      isLive(subagent) && agent.may("subagent.kill") && h("button", { onclick: kill }, "Kill"),
    ),
  );
}

/** The latest message from each form whose fate is unknown, and its key. */
const attempts = new WeakMap();

function messageForm({ run, key }) {
  async function send(form) {
    const field = form.elements.message;
    const message = field.value;
    if (attempts.get(form)?.message !== message) attempts.set(form, { message, once: newKey() });
    try {
      await command("subagent.send", { run, key, message }, attempts.get(form).once);
      attempts.delete(form);
      if (field.value === message) form.reset();
    } catch (error) {
      field.setCustomValidity(sentence(error.message));
      field.reportValidity();
      field.oninput = field.onkeydown = field.onblur = () => field.setCustomValidity("");
    }
  }
  const attributes = { name: "message", required: true, placeholder: "Message", "aria-label": "Message the subagent" };
  const controls = [h("input", attributes), h("button", "Send")];
  return h("form.row", { autocomplete: "off", onsubmit: submitting(send) }, controls);
}

const isLive = ({ state }) => state === "running" || state === "idle";
