// The chat: which conversation is open, and the parts around it.

import { h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { paced } from "../base/pace.js";
import { scrolling } from "../base/scrolling.js";
import { empty, heading, refused } from "../base/widgets.js";
import { runWorkflow } from "../run-workflow.js";
import { command } from "../wire.js";
import { composer } from "./composer.js";
import { conversationList } from "./conversations.js";
import { takeDrops } from "./files.js";
import { requests } from "./requests.js";
import { Transcript } from "./transcript.js";

export const chat = (agent) => new Chat(agent);

class Chat {
  name = "chat";
  title = "Chat";
  conversations = [];
  #list;
  #isListed = false;
  #hasMissed = false;
  #bar = h("header.top");
  #welcome = h("div.welcome");
  #column = h("div.column", this.#welcome, h("div"));
  #pane = scrolling("Messages", this.#column);
  #starts = [];
  #starting = new Set();
  #onListed;
  /** Until then, it is not known which conversation a message belongs in. */
  listed = new Promise((resolve) => (this.#onListed = resolve));

  constructor(agent) {
    this.agent = agent;
    this.composer = composer(agent, this);
    this.requests = requests(agent, this);
    this.#list = conversationList(agent, this, (id) => this.#choose(id));
    this.aside = this.#list.node;
    const desk = h("div.desk", this.requests.node, this.composer.node);
    this.node = h("section.screen", this.#bar, this.#pane.node, desk);
    takeDrops(this.node, (files) => this.composer.node.hidden || this.composer.attach(files));
    this.open(this.composer.drafts.isBegun ? this.composer.drafts.conversation : "");
    agent.on("change", () => this.#draw());
    agent.on("run event delta", (event) => this.#hear(event));
    agent.on("reset", () => {
      this.transcript.catchUp();
      this.#hasMissed = true;
      this.#relist();
    });
  }

  isAllowed() {
    return this.agent.may("conversation.list");
  }

  /** The address may name a `conversation`, which is then dropped from it. */
  enter(path, named) {
    if (named.has("conversation")) this.open(named.get("conversation"));
    if (named.size) history.replaceState(null, "", "#/chat");
    this.focus();
  }

  focus() {
    (this.agent.may("message.send") ? this.composer : this.#bar.firstChild).focus();
  }

  /** With no id, the next message begins a conversation. */
  open(id) {
    if (id !== this.transcript?.id) {
      const hooks = { onRead: () => this.#draw(), keepingPlace: this.#pane.keepingPlace };
      this.transcript = new Transcript(this.agent, id, hooks);
      this.#column.lastChild.replaceWith(this.transcript.node);
      this.composer.turnTo(id);
      this.requests.follow(id);
    }
    this.aside.classList.remove("open");
    this.#pane.toEnd();
    this.#draw();
  }

  #hear(event) {
    if (event.conversation === this.transcript.id) this.transcript.hear(event);
    if (event.conversation && event.event?.type === "run.started") this.#starting.add(event.run);
    if (event.type !== "run" || !this.#starting.delete(event.run)) return;
    const { principal, role } = this.agent.session;
    if (event.summary.owner !== principal && role !== "observer") return;
    this.#starts.push(event.summary);
    this.#relist();
  }

  /**
   * Moves to where this principal last spoke, unless a message is being written here. A run that a task starts does not
   * make its conversation newer. An observer is moved only to its first conversation.
   */
  #relist = paced(async () => {
    const [starts, hasMissed, before] = [[...this.#starts], this.#hasMissed, this.transcript];
    const known = this.conversations[0]?.id;
    this.conversations = this.agent.may("conversation.list") ? await command("conversation.list") : [];
    this.#starts.splice(0, starts.length);
    const started = new Map(starts.map((run) => [run.conversation, run.started]));
    const spoken = this.conversations.find(({ id, updated }) => updated >= started.get(id));
    const missed = hasMissed && this.conversations[0]?.id !== known && this.conversations[0];
    const latest = missed || spoken;
    const isWatching = this.agent.session.role === "observer" || !this.#isListed;
    const isChosen = this.transcript !== before || (isWatching && before.id) || this.composer.drafts.isBegun;
    [this.#isListed, this.#hasMissed] = [true, this.#hasMissed && !hasMissed];
    if (latest && latest.id !== before.id && !isChosen) this.open(latest.id);
    this.#draw();
    this.#onListed();
  });

  #draw() {
    const { id, about, refusal } = this.transcript;
    const mayTalk = this.agent.may("message.send");
    const isOpen = this.aside.classList.contains("open");
    const toggle = () => (this.aside.classList.toggle("open"), this.#draw());
    const lists = { "aria-label": "Conversations", "aria-controls": "conversations", "aria-expanded": `${isOpen}` };
    const isAnothers = about && about.owner !== this.agent.session.principal;
    show(
      this.#bar,
      heading("Chat"),
      h("span.subtitle", isAnothers && `${about.owner}: `, about?.title),
      this.conversations.length > 0 && h("button.quiet.narrow", { ...lists, onclick: toggle }, icon("list")),
      mayTalk && h("button.new", { onclick: () => this.#choose(""), title: "New conversation" }, icon("plus"), "New"),
    );
    show(this.#welcome, id ? !about && refusal && refused(refusal) : this.#isListed && this.#greeting());
    this.#list.draw();
  }

  #choose(id) {
    this.open(id);
    if (this.node.hidden) location.hash = "#/chat";
    else this.focus();
  }

  #greeting() {
    const { agent, role, converses, workflows } = this.agent.session;
    if (!this.agent.may("message.send")) {
      return empty("chat", "You are watching", `The role ${role} sends no messages. Each conversation shows here as it begins.`);
    }
    const advice = converses
      ? "Each tool call shows as it happens, and you are asked when one needs approval."
      : "This agent has no model to converse with, but it can run a workflow.";
    const starter = (workflow) => {
      const start = async () => this.open((await runWorkflow(workflow))?.conversation ?? this.transcript.id);
      const onclick = workflow.inputs.length ? start : () => this.composer.write(`/${workflow.name} `);
      return h("button", { onclick }, h("code", `/${workflow.name}`), h("span.dim", workflow.description));
    };
    const title = converses ? `What should ${agent} do?` : "Run a workflow";
    return [empty("chat", title, advice), h("div.starters", workflows.slice(0, 4).map(starter))];
  }
}
