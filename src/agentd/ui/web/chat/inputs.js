// A workflow's inputs as they are typed: `key=value ...`, or JSON.

import { isJson } from "../base/code.js";
import { encode, Refusal, Verbatim } from "../wire.js";

const PAIR = /([^\s=]+)=(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s"']\S*|))(?:\s+|$)/gy;

/** `expand` replaces `$values`, once the text has been split. */
export function inputsOf(text, { name, schema }, expand) {
  if (text.startsWith("{")) {
    const expanded = expand(text, (value) => JSON.stringify(value).slice(1, -1));
    if (!isJson(expanded)) throw new Refusal(`the inputs of /${name} are not valid JSON`);
    return new Verbatim(expanded);
  }
  const pairs = [...text.matchAll(PAIR)];
  if (pairs.map(([whole]) => whole).join("") !== text) {
    throw new Refusal(`write /${name} key=value, with quotes around a value that has spaces, or /${name} {json}`);
  }
  const entries = pairs.map(([, key, double, single, bare]) => {
    if (bare !== undefined) return [key, typed(expand(bare), schema?.properties?.[key])];
    return [key, expand(single ?? double.replace(/\\(["\\])/g, "$1"))];
  });
  return new Verbatim(encode(Object.fromEntries(entries)));
}

/** It is JSON if it reads as that, unless its schema wants a string. */
export function typed(text, schema) {
  return schema?.type !== "string" && isJson(text) ? new Verbatim(text) : text;
}
