// Making nodes, and bringing those on the page up to date. A string is only ever a text node.

import { printable } from "./words.js";

const HANDLERS = ["onclick", "onsubmit"];

/** `h("a.big", {href}, "text", more)`. Children that are false, null or undefined are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return fill(node, rest);
}

export function svg(tag, ...rest) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), rest);
}

/**
 * Gives a parent these children, changing only what differs. So focus, selection, typed text and open details stay.
 * Nodes are matched in order, by their tag, first class and `key`.
 */
export function show(parent, ...children) {
  const wanted = nodesOf(children);
  const spare = Map.groupBy([...parent.childNodes].reverse(), kindOf);
  const matches = wanted.map((node) => spare.get(kindOf(node))?.pop());
  for (const old of [...spare.values()].flat()) old.remove();
  let next = parent.firstChild;
  wanted.forEach((node, at) => {
    const old = matches[at];
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? node, next);
    if (old) update(old, node);
  });
}

/** For those who use a screen reader. */
export function announce(text) {
  document.getElementById("announcer").textContent = printable(text);
}

function update(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = node[name];
  show(old, [...node.childNodes]);
}

function fill(node, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) node[name] = value;
    else if (isGiven(value)) node.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : value);
  }
  for (const child of nodesOf(rest)) node.append(child);
  return node;
}

function nodesOf(children) {
  const given = children.flat(Infinity).filter((each) => isGiven(each) && each !== "");
  return given.map((each) => (each instanceof Node ? each : new Text(printable(String(each)))));
}

const isGiven = (value) => value !== false && value !== null && value !== undefined;
const kindOf = (node) => `${node.nodeName} ${node.classList?.[0]} ${node.dataset?.key}`;
