// What every screen shares: the session, the agent's status, the first of its open requests, and the feed.

import { paced } from "./base/pace.js";
import { feed } from "./feed.js";
import { command } from "./wire.js";

const POLL_INTERVAL = 10_000; // A pause or a reload is not in the feed.

export class Agent {
  isOnline = true;
  status = null;
  inbox = { total: 0, requests: [] };
  #listeners = [];

  constructor(session) {
    this.session = session;
  }

  may(op) {
    return this.session.may.includes(op);
  }

  /** The types are the feed's, and `change` for this object's own fields. */
  on(types, listener) {
    this.#listeners.push([types.split(" "), listener]);
  }

  refresh = paced(async () => {
    this.session = await command("session");
    await this.recount();
  });

  recount = paced(async () => {
    const status = this.may("status") ? command("status") : null;
    [this.status, this.inbox] = await Promise.all([status, command("request.inbox", { limit: 10 })]);
    this.#tell({ type: "change" });
  });

  async follow() {
    setInterval(() => document.hidden || !this.isOnline || this.refresh(), POLL_INTERVAL);
    for await (const event of feed()) {
      if (event.type === "online" || event.type === "offline") {
        this.isOnline = event.type === "online";
        this.#tell({ type: "change" });
      } else {
        this.#take(event);
      }
    }
    location.reload(); // It is signed out, and the page will say why.
  }

  #take(event) {
    if (event.type === "reset") this.refresh();
    if (event.type === "run" || event.event?.request || event.event?.outcome?.type === "decision") this.recount();
    this.#tell(event);
  }

  #tell(event) {
    for (const [types, listener] of this.#listeners) {
      try {
        if (types.includes(event.type)) listener(event);
      } catch (error) {
        reportError(error); // One screen's fault must not stop the feed.
      }
    }
  }
}
