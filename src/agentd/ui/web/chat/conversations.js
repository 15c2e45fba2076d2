// The list of conversations in the side bar. It begins with the latest, and reaches the rest by paging or by a search.

import { h, show } from "../base/dom.js";
import { view } from "../base/pace.js";
import { ago } from "../base/time.js";
import { command } from "../wire.js";

const PAGE = 50;
const WORTH_SEARCHING = 10;

/** `chat.conversations` has the first page. Only a search or a further page is read here. */
export function conversationList(agent, chat, onChoose) {
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search the conversations" });
  const [title, rows] = [h("p.label", "Conversations"), h("div")];
  const node = h("nav.conversations", { id: "conversations", "aria-label": "Conversations" }, title, search, rows);
  let [fetched, isWhole] = [[], false];

  const next = view(
    async () => {
      const [words, before] = [search.value, search.value ? fetched : listed()];
      return [before, await command("conversation.list", { search: words, offset: before.length, limit: PAGE })];
    },
    ([before, page]) => {
      [fetched, isWhole] = [[...before, ...page], page.length < PAGE];
      draw();
    },
    () => {},
  );

  function listed() {
    const all = search.value ? fetched : [...chat.conversations, ...fetched];
    return [...Map.groupBy(all, ({ id }) => id).values()].map(([latest]) => latest);
  }

  function draw() {
    const shown = listed();
    title.hidden = !chat.conversations.length;
    search.hidden = chat.conversations.length <= WORTH_SEARCHING;
    const more = shown.length >= PAGE && !isWhole && h("button.link", { onclick: next.load }, "Show more");
    show(rows, shown.map(entry), more, search.value && isWhole && !shown.length && h("p.dim", "None matches."));
  }

  function entry({ id, owner, title, updated }) {
    const attributes = { key: id, "aria-current": id === chat.transcript.id && "true", onclick: () => onChoose(id) };
    const name = h("span", { dir: "auto" }, owner !== agent.session.principal && `${owner}: `, title);
    return h("button.quiet", attributes, name, ago(updated));
  }

  search.oninput = () => {
    [fetched, isWhole] = [[], false];
    next.load();
  };
  return { node, draw };
}
