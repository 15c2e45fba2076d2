// The tasks of one conversation, read a page at a time from the end, and kept current by the feed.

import { announce, h, show } from "../base/dom.js";
import { paced } from "../base/pace.js";
import { stateName } from "../base/widgets.js";
import { count } from "../base/words.js";
import { command } from "../wire.js";
import { turn } from "./turn.js";

const QUIET = 3000; // A silent model makes no event, so a task that runs is read again after so long.

export class Transcript {
  about = null;
  refusal = null;
  earlierTokens = 0;
  #turns = new Map();
  #list = h("div.turns");
  #earlier = h("button.earlier", { hidden: true, onclick: () => this.#readEarlier() });
  node = h("div", this.#earlier, this.#list);

  /** With no `id`, it is a conversation that has not begun. `keepingPlace` wraps a change above what is in view. */
  constructor(agent, id, { onRead, keepingPlace }) {
    Object.assign(this, { agent, id, onRead, keepingPlace });
    if (id) this.reread();
  }

  get tasks() {
    return [...this.#list.children].map((node) => this.#turns.get(node.dataset.task).task);
  }

  has(task) {
    return this.#turns.has(task);
  }

  /** A run that is not known may be a new task, or one that a task started. */
  hear(event) {
    const known = this.#turns.get(event.run);
    if (known) known.hear(event);
    else if (event.type === "run" && event.run > (this.#list.firstChild?.dataset.task ?? "")) this.reread();
  }

  catchUp() {
    if (this.id) this.reread();
    for (const each of this.#turns.values()) if (!each.task.ended) each.reread();
  }

  /** Reads as few tasks as will join up with those that are shown. */
  reread = paced(async () => {
    try {
      let page = await this.#read({ limit: this.#turns.size ? 2 : 20 });
      if (this.#turns.size && !this.#joins(page)) page = await this.#read({ limit: 20 });
      if (!this.#joins(page)) this.#restart(page);
      for (const task of page.tasks) if (!this.#turns.has(task.id)) this.#list.append(this.#add(task));
      [this.about, this.refusal] = [page, null];
    } catch (error) {
      this.refusal = error;
      throw error;
    } finally {
      this.onRead();
    }
  });

  #readEarlier = paced(async () => {
    const first = this.#list.firstChild;
    const page = await this.#read({ before: first.dataset.task, limit: 50 });
    if (first !== this.#list.firstChild) return;
    this.keepingPlace(() => {
      this.#list.prepend(...page.tasks.map((task) => this.#add(task)));
      this.#offer(page);
    });
  });

  #read(which) {
    return command("conversation.get", { id: this.id, rendered: true, ...which });
  }

  #joins(page) {
    return this.has(page.tasks[0]?.id);
  }

  #restart(page) {
    this.#turns.clear();
    this.#list.replaceChildren();
    this.#offer(page);
  }

  #offer({ earlier, earlier_tokens }) {
    this.earlierTokens = earlier_tokens;
    this.#earlier.hidden = !earlier;
    show(this.#earlier, `Show earlier (${count(earlier, "task")})`);
  }

  #add(task) {
    const made = new Turn(this.agent, task);
    this.#turns.set(task.id, made);
    if (!task.ended) made.reread(); // Its events were not listened for while the page was on its way.
    return made.node;
  }
}

class Turn {
  #deltas = [];
  #frame = 0;
  #timer = 0;

  constructor(agent, task) {
    Object.assign(this, { agent, task, node: h("article.turn", { "data-task": task.id }) });
    this.#draw();
  }

  hear(event) {
    if (event.type === "delta") {
      if (event.at === 0) this.#deltas = this.#deltas.filter((each) => each.key !== event.key);
      this.#deltas.push(event);
      this.#frame ||= requestAnimationFrame(() => this.#draw());
    }
    this.reread();
  }

  reread = paced(async () => {
    const [before, heard] = [this.task, new Set(this.#deltas)];
    this.task = await command("task.get", { id: before.id, rendered: true });
    this.#deltas = this.#deltas.filter((each) => !heard.has(each));
    this.#draw();
    clearTimeout(this.#timer);
    if (this.task.status === "running") this.#timer = setTimeout(() => this.node.isConnected && this.reread(), QUIET);
    if (this.task.ended && !before.ended && this.node.isConnected) {
      announce(`${stateName(this.task.status)}. ${this.node.querySelector(".answer")?.textContent ?? ""}`);
    }
  });

  #draw() {
    this.#frame = 0;
    show(this.node, turn(this.agent, this.task, (draft) => this.#tailOf(draft)));
  }

  #tailOf(draft) {
    let [tail, length] = ["", [...draft.text].length];
    for (const { key, at, text } of this.#deltas) {
      if (key === draft.key && at === length) [tail, length] = [tail + text, length + [...text].length];
    }
    return tail;
  }
}
