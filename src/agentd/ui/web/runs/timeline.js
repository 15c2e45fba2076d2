// A run's journal in words, a line for each thing that happened.

import { href } from "../base/address.js";
import { h } from "../base/dom.js";
import { clock } from "../base/time.js";
import { toneOf } from "../base/widgets.js";
import { exact } from "../base/zone.js";

const LONGEST_LINE = 240;

/** If any keys are `chosen`, the lines that lie below none of them are dimmed. */
export function timeline(lines, chosen, long) {
  return h("ol.timeline", lines.map((line) => item(line, chosen, long)));
}

function item(line, chosen, long) {
  const { seq, ts, key, status } = line;
  const isAside = chosen.length > 0 && !chosen.some((each) => `${key}/`.startsWith(`${each}/`));
  const attributes = { key: seq, "data-tone": status && toneOf(status), "data-aside": isAside };
  return h("li", attributes, clock(ts), h("div", key && h("code", key), said(line, long)));
}

function said({ text, whole, moment, run }, long) {
  const brief = text.slice(0, LONGEST_LINE).split("\n")[0].toWellFormed();
  if (brief === text) return h("p", linked(text, run), moment && [" ", exact(moment)]);
  return h("details", h("summary", h("span", `${brief} …`)), long({ text, whole }, (all) => h("p", linked(all, run))));
}

function linked(text, run) {
  const at = run ? text.indexOf(run) : -1;
  return at < 0 ? text : [text.slice(0, at), h("a", { href: href("runs", run) }, run), text.slice(at + run.length)];
}
