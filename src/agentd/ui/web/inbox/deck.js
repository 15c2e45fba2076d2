// Some open requests, shown one at a time. The Inbox, the chat and a run's page each have one of these.
//
// Nothing is decided by accident: a card never takes the focus, and stays until it is settled or paged away.

import { announce, h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { paced } from "../base/pace.js";
import { left } from "../base/time.js";
import { facts, refused } from "../base/widgets.js";
import { command } from "../wire.js";
import { blankEdits, requestCard } from "./card.js";

/**
 * Put its `node` on the page once, and give `show` the ids of the requests whenever they may have changed. `place` is
 * `inbox`, `chat` or `run`. `onFocusLost` is called if the card that had the focus has gone.
 */
export function requestDeck(agent, { place, onDecided = () => {}, onFocusLost = () => {} }) {
  const [node, header] = [h(`div.requests.in-${place}`), h("header")];
  const edits = new Map();
  let [ids, wanted, card, hadFocus] = [[], undefined, null, false];

  function showIds(open) {
    ids = open;
    if (!ids.includes(wanted)) turnTo(ids[0]);
    else drawHeader();
  }

  /** The old card goes at once, so that nothing typed or clicked can reach it. While paging, its header stays. */
  function turnTo(id) {
    if (id === wanted) return;
    const matter = node.querySelector(".matter");
    hadFocus ||= (id ? matter : node)?.contains(document.activeElement) ?? false;
    wanted = id;
    if (id) {
      matter?.setAttribute("inert", "");
      read();
    } else {
      card = null;
      replace();
    }
  }

  const read = paced(async () => {
    const id = wanted;
    try {
      const found = id && (await command("request.view", { id }));
      if (found && id === wanted) draw(found);
    } catch (error) {
      if (id === wanted) replace(error.status === 404 ? h("p.dim", "It is no longer open.") : refused(error));
      throw error;
    }
  });

  function draw(found) {
    card = found;
    if (!edits.has(card.id)) edits.set(card.id, blankEdits());
    const matter = requestCard(agent, card, edits.get(card.id), { place, onDecided: decided });
    if (node.contains(header)) header.nextSibling.replaceWith(matter);
    else node.replaceChildren(h("section.request", header, matter));
    header.parentNode.setAttribute("aria-label", card.title);
    drawHeader();
    returnFocus();
    if (node.offsetParent) announce(`${card.title}: ${card.question}`);
  }

  function replace(...nodes) {
    node.replaceChildren(...nodes);
    returnFocus();
  }

  function returnFocus() {
    if (hadFocus && document.activeElement === document.body) onFocusLost();
    hadFocus = false;
  }

  function decided(id) {
    hadFocus = true;
    edits.delete(id);
    onDecided(id);
  }

  function drawHeader() {
    if (!card) return;
    const sign = icon(card.kind === "open" ? "chat" : "shield");
    show(header, sign, h("h2", card.title), facts(left(card.expires)), ids.length > 1 && pager());
  }

  function pager() {
    const step = (by, name, label) => {
      const turn = () => turnTo(ids.at((ids.indexOf(wanted) + by) % ids.length));
      return h("button.quiet", { onclick: turn, "aria-label": label }, icon(name));
    };
    const place = `${ids.indexOf(wanted) + 1} of ${ids.length}`;
    return h("span.pager", step(-1, "back", "Previous request"), place, step(1, "next", "Next request"));
  }

  return { node, show: showIds };
}
