// JSON and other exact text, shown so that nothing in it can hide. Its numbers stay text, and so whole.

import { h } from "./dom.js";

const UNSEEN = /((?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
const TOKENS = /("[^"\\]*(?:\\.[^"\\]*)*"(?::)?)/;
const PIECES = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]|\s+/g;
const DEEPEST_INDENT = 12;
const LONGEST_COLOURED = 50_000;

/** The text, with each invisible or direction-changing character as its JSON escape. */
function exactly(text) {
  const parts = text.split(UNSEEN).map((part, at) => (at % 2 ? escaped(part) : part));
  if (text.length > LONGEST_COLOURED) return parts.join("");
  return parts.map((part, at) => (at % 2 ? h("mark", { title: "An invisible character" }, part) : part));
}

export function json(text) {
  if (text.length > LONGEST_COLOURED) return exactly(text);
  return text.split(TOKENS).map((part, at) => {
    if (at % 2 === 0) return exactly(part);
    return part.endsWith(":") ? h("span.name", exactly(part)) : h("span.string", broken(part));
  });
}

/** Text that may be JSON. */
export function code(text) {
  return h("pre.code", /^\s*[[{]/.test(text) && isJson(text) ? json(indented(text)) : text);
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function indented(text) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  return text.replace(PIECES, (piece) => {
    if (piece === "{" || piece === "[") return (depth++, piece + line());
    if (piece === "}" || piece === "]") return (depth--, line() + piece);
    return piece === "," ? piece + line() : piece === ":" ? ": " : piece.trim();
  });
}

/** A line of a string stays a line on the page, though its `\n` is still shown. */
function broken(string) {
  return string.split(/(\\[\\n])/).map((part) => (part === "\\n" ? h("span.newline", part) : exactly(part)));
}

function escaped(character) {
  return character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
