// The Inbox: every open request as a row, beside the chosen one in full. A phone shows one or the other.

import { amend, href } from "../base/address.js";
import { h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { view } from "../base/pace.js";
import { left } from "../base/time.js";
import { empty, facts, heading, refused } from "../base/widgets.js";
import { count, number } from "../base/words.js";
import { command } from "../wire.js";
import { requestDeck } from "./deck.js";

const PAGE = 50;
const MOST_ROWS = 1000;

export function inbox(agent) {
  const [title, tally] = [heading("Inbox"), h("span.subtitle")];
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search the requests" });
  const back = h("a.up", { "aria-label": "All requests" }, icon("back"));
  const list = h("nav.asks", { "aria-label": "Open requests" });
  const deck = requestDeck(agent, { place: "inbox", onDecided: goOn, onFocusLost: () => title.focus() });
  const [gone, nothing] = [h("div"), h("div")];
  const body = h("div.split", list, h("div.reading", gone, deck.node));
  const node = h("section.screen.inbox", h("header.top", back, title, tally, search), nothing, body);

  /**
   * The address has the request that a person `picked`. Until they do, the one that is `shown` is the first. A phone
   * opens one that came `alone` at once.
   */
  let [found, picked, shown, alone, limit] = [null, "", "", "", PAGE];
  const address = (id) => href("inbox", id, { search: search.value });

  const rows = view(
    () => command("request.inbox", { search: search.value, limit }),
    (read) => ((found = read), draw()),
    (error) => show(nothing, h("div.page", refused(error))),
  );

  /** One that was picked may be beyond the rows that have been read, or may have closed. */
  const isOpen = async (id) => (await command("request.inbox", { search: id })).requests.some((each) => each.id === id);

  async function drawCard() {
    const ids = found.requests.map(({ id }) => id);
    const id = (shown = picked || (ids.includes(shown) ? shown : ids[0]));
    const isThere = Boolean(id) && (ids.includes(id) || (await isOpen(id).catch(() => true)));
    if (id !== shown) return;
    deck.show(isThere ? [id] : []);
    show(gone, id && !isThere && empty("completed", "This request is closed", "It was decided, or has expired."));
  }

  function draw() {
    const { total, matching, requests } = found;
    drawCard();
    if (total === 1 && !search.value) alone = shown;
    node.classList.toggle("opened", Boolean(picked || (alone && alone === shown)));
    back.hidden = !picked && total === 1;
    back.href = address("");
    search.hidden = !total && !search.value;
    body.hidden = !matching && !picked;
    show(tally, total > 0 && (matching < total ? `${number(matching)} of ${number(total)}` : `${number(total)} open`));
    show(list, requests.map(row), matching > requests.length && more(matching - requests.length));
    show(nothing, body.hidden && (total ? noMatch() : allClear()));
  }

  function row({ id, kind, question, gist, calls, asker, expires }) {
    return h(
      "a",
      { key: id, href: address(id), "aria-current": id === shown && "true" },
      icon(kind === "open" ? "chat" : "shield"),
      h("strong", { dir: "auto" }, question),
      gist && h("code", gist),
      h("span.dim", asker),
      facts(calls > 1 && count(calls, "call"), left(expires)),
    );
  }

  function more(rest) {
    if (limit >= MOST_ROWS) return h("p.dim", `Search to reach the other ${number(rest)}.`);
    const extend = () => ((limit = Math.min(limit * 2, MOST_ROWS)), rows.load());
    return h("button.later", { onclick: extend }, `Show more (${number(rest)})`);
  }

  /** After a decision, the next request takes its place. */
  function goOn(decided) {
    if (decided !== shown) return;
    const at = found.requests.findIndex(({ id }) => id === decided);
    const rest = found.requests.filter(({ id }) => id !== decided);
    shown = (rest[at] ?? rest.at(-1))?.id ?? "";
    picked &&= shown;
    found = { total: found.total - 1, matching: Math.max(0, found.matching - 1), requests: rest };
    amend(address(picked));
    draw();
    rows.load();
  }

  function enter(path, query) {
    const isWithin = list.contains(document.activeElement) && list.offsetWidth < body.offsetWidth;
    [picked, search.value] = [path, query.get("search") ?? ""];
    if (found) draw();
    if (!isWithin) title.focus();
    rows.load();
  }

  back.onclick = () => {
    alone = "";
    if (!picked) draw();
  };
  search.oninput = () => {
    [picked, limit] = ["", PAGE];
    amend(address(""));
    rows.load();
  };
  agent.on("change", () => node.hidden || rows.reload());
  return { name: "inbox", title: "Inbox", node, enter, isAllowed: () => agent.may("request.inbox") };
}

const allClear = () => empty("inbox", "Nothing waits for you", "Each approval and question shows here as it opens.");
const noMatch = () => empty("inbox", "No request matches", "The search looks at the question, the arguments and who asked.");
