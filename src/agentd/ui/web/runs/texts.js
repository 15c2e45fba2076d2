// A run's long texts. A view gives the beginning of each, and the rest is fetched when a person asks for it.

import { h } from "../base/dom.js";
import { number, sentence } from "../base/words.js";
import { command } from "../wire.js";

export const prose = (text) => h("p.verbatim", { dir: "auto" }, text);

/** Gives a function that draws an excerpt with `draw`. `redraw` is called when more of a text has come. */
export function longTexts(run, redraw) {
  const fetched = new Map();

  async function fetchMore(name, { seq, part }) {
    const known = fetched.get(name) ?? { text: "", next: 0 };
    try {
      const page = await command("run.text", { run, seq, part, offset: known.next });
      fetched.set(name, { ...page, text: known.text + page.text });
    } catch (error) {
      fetched.set(name, { ...known, problem: sentence(error.message) });
    }
    redraw();
  }

  function forget(name) {
    fetched.delete(name);
    redraw();
  }

  return ({ text, whole }, draw = prose) => {
    if (!whole) return text && draw(text);
    const name = `${whole.seq} ${whole.part}`;
    const known = fetched.get(name);
    const shown = known?.text || text;
    const isWhole = known?.next === null;
    const label = known?.length ? `Show more, of ${number(known.length)} characters` : "Show all";
    const onclick = () => (isWhole ? forget(name) : fetchMore(name, whole));
    return h(
      "div.long",
      shown && draw(isWhole ? shown : `${shown}…`),
      h("button.link", { onclick }, isWhole ? "Show less" : label),
      known?.problem && h("p.problem", { role: "alert" }, known.problem),
    );
  };
}
