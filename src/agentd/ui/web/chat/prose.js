// The listener's Markdown nodes, as elements. Only the tags and the links named here are ever made.

import { json } from "../base/code.js";
import { h } from "../base/dom.js";
import { scroller } from "../base/widgets.js";

const PLAIN = new Set("p br hr ul li blockquote strong em s code thead tbody tr".split(" "));
const HOLDERS = "p, ul, ol, li, blockquote, pre, .plain, .listing, .heading";

/** The `tail` has arrived since the nodes were made. With one, even an empty one, the text is still being written. */
export function prose(nodes, tail = null) {
  const made = h("div.prose", nodes.map(build));
  if (tail !== null) {
    let last = made;
    while (last.lastChild?.matches?.(HOLDERS)) last = last.lastChild;
    last.append(h("span.arriving", tail));
  }
  return made;
}

function build(node) {
  if (typeof node === "string") return node;
  const { tag, href, start, align, language } = node;
  const children = node.children.map(build);
  if (PLAIN.has(tag)) return h(tag, tag === "p" && { dir: "auto" }, children);
  if (/^h[1-6]$/.test(tag)) return h(`p.heading.${tag}`, { role: "heading", "aria-level": 2, dir: "auto" }, children);
  if (tag === "a" && /^(https?:\/\/|mailto:)/i.test(href)) {
    return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
  }
  if (tag === "ol") return h("ol", { start }, children);
  if (tag === "th" || tag === "td") return h(tag, { "data-align": align }, children);
  if (tag === "table") return scroller("div.table", "Table", h("table", children));
  if (tag === "pre") return listing(children[0], language);
  return h("div.plain", children);
}

function listing(text, language) {
  const copy = () => navigator.clipboard.writeText(text);
  const bar = h("div.bar", h("span", language), navigator.clipboard && h("button.quiet", { onclick: copy }, "Copy"));
  return h("div.listing", bar, scroller("pre", "Code", language === "json" ? json(text) : text));
}
