// The open conversation's own requests, above the composer. Any others are only counted, with a link to the Inbox.

import { href } from "../base/address.js";
import { h, show } from "../base/dom.js";
import { view } from "../base/pace.js";
import { count } from "../base/words.js";
import { requestDeck } from "../inbox/deck.js";
import { command } from "../wire.js";

export function requests(agent, chat) {
  const deck = requestDeck(agent, { place: "chat", onFocusLost: () => chat.focus() });
  const others = h("p.elsewhere");
  let [conversation, rows] = ["", []];

  function draw({ total, matching, requests }) {
    rows = requests;
    deck.show(rows.map(({ id }) => id));
    const elsewhere = total - matching;
    const words = `${count(elsewhere, "request")} from elsewhere ${elsewhere === 1 ? "waits" : "wait"} in the Inbox`;
    show(others, elsewhere > 0 && h("a", { href: href("inbox") }, words));
  }

  const none = () => ({ total: agent.inbox.total, matching: 0, requests: [] });
  const read = () => (conversation && agent.inbox.total ? command("request.inbox", { conversation, limit: 200 }) : none());
  const own = view(read, draw, () => draw(none()));

  function follow(id) {
    if (id === conversation) return;
    conversation = id;
    draw({ total: 0, matching: 0, requests: [] });
    own.load();
  }

  agent.on("change", own.reload);
  return { node: h("div", others, deck.node), follow, find: (id) => rows.find((each) => each.id === id) };
}
