// The entries of a transcript: what the model was told, its turns, its calls, and what else happened.

import { href } from "../base/address.js";
import { code } from "../base/code.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { clock } from "../base/time.js";
import { facts, stateIcon, stateName, toneOf } from "../base/widgets.js";
import { count, decisionOf, duration, money, number } from "../base/words.js";

const LONGEST_GLIMPSE = 200;
const FOLDED = ["tools", "history", "compaction"];
const ENDINGS = { cut: "cut short by its token limit", refused: "refused by the provider", commentary: "commentary" };

/** Gives the functions that draw each kind of entry of that run. `long` draws an excerpt. */
export function entriesOf(run, long) {
  const section = (label, excerpt) => excerpt && h("div.piece", h("p.label", label), long(excerpt, code));

  function told({ ts, what, title, text, files, untrusted }) {
    return h(
      `details.told.${what}`,
      { open: !FOLDED.includes(what) },
      h("summary", icon("next"), h("strong", title), warning(untrusted), clock(ts)),
      h("div.inside", source("It may hold untrusted text", untrusted), long(text), files.map(file)),
    );
  }

  function turn({ ts, number: place, model, text, ending, seconds, input_tokens, output_tokens, cached_tokens, cost }) {
    const sent = `${number(input_tokens)} in${cached_tokens ? ` (${number(cached_tokens)} cached)` : ""}`;
    const spent = [sent, `${number(output_tokens)} out`, cost !== null && `cost ${money(cost)}`];
    const about = facts(model, ...spent, duration(seconds), ENDINGS[ending]);
    return h("div.reply", h("header", h("h3", `Turn ${place}`), about, clock(ts)), long(text));
  }

  function call(entry) {
    const { key, tool, state, arguments: given, result, decision, untrusted, subagent } = entry;
    const tone = toneOf(state);
    const summary = h(
      "summary",
      h(`span.sign.${tone}`, stateIcon(state)),
      h("code.tool", tool),
      h("code.glimpse", glimpse(given)),
      warning(untrusted),
      h(state === "completed" ? "span.unseen" : `span.state.${tone}`, state === "unknown" ? "may have run" : stateName(state)),
      icon("next"),
      result && h("span.glimpse.outcome-of", glimpse(result)),
    );
    const inside = [
      section("Arguments", given),
      decision && h("p.dim", decisionOf(decision)),
      section("As corrected", entry.corrected),
      source("Untrusted text", untrusted),
      section("Result", result),
      section("What the tool returned", entry.returned),
      entry.files.map(file),
      subagent && h("a", { href: href("runs", run, { agent: subagent }) }, "Read the subagent's transcript"),
      entry.run && h("a", { href: href("runs", entry.run) }, `Open the run ${entry.run}`),
    ];
    return h("details.made", { key: `${key} ${tone === "bad"}`, open: tone === "bad" }, summary, h("div.inside", inside));
  }

  function note({ ts, text, status }) {
    const attributes = { "data-tone": status ? toneOf(status) : "calm" };
    return h("div.note", attributes, status && stateIcon(status), long(text), clock(ts));
  }

  function file({ name, media_type, size, text }) {
    const about = h("p.label", `The file ${name || "with no name"} `, facts(media_type, count(size, "byte"), "untrusted"));
    return h("div.piece", about, text && long(text, code));
  }

  return { told, turn, call, note };
}

const warning = (untrusted) => untrusted && h("span.pill.waiting", icon("shield"), "untrusted");
const source = (claim, untrusted) => untrusted && h("p.source", `${claim}: ${untrusted}.`);
const glimpse = (excerpt) => (excerpt?.text === "{}" ? "" : excerpt?.text.slice(0, LONGEST_GLIMPSE).toWellFormed());
