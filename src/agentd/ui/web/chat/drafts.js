// What is being written, for each conversation. The text of the open one's draft outlasts a reload, and files do not.

const STORED = `unsent ${location.pathname}`;
const LONGEST_STORED = 1_000_000;

/** An `attempt` is the latest line whose fate is unknown. Sent again, it has the same key, and so runs once. */
const blank = () => ({ text: "", pasted: false, files: [], attempt: null });

export class Drafts {
  #others = new Map();

  constructor() {
    const { conversation = "", ...stored } = JSON.parse(sessionStorage.getItem(STORED) ?? "{}");
    this.current = { ...blank(), ...stored };
    this.conversation = conversation;
  }

  get isBegun() {
    return this.current.text.trim() !== "" || this.current.files.length > 0;
  }

  /** Leaves the current draft with its conversation, and takes up that of another. */
  turnTo(conversation) {
    if (conversation === this.conversation) return;
    if (this.isBegun) this.#others.set(this.conversation, this.current);
    this.current = this.#others.get(conversation) ?? blank();
    this.#others.delete(conversation);
    this.conversation = conversation;
  }

  store() {
    const { text, pasted, attempt } = this.current;
    if (text.length + (attempt?.typed.length ?? 0) > LONGEST_STORED) sessionStorage.removeItem(STORED);
    else sessionStorage.setItem(STORED, JSON.stringify({ text, pasted, attempt, conversation: this.conversation }));
  }
}
