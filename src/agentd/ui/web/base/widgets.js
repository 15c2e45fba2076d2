// The small parts that several screens have.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { sentence } from "./words.js";

/** A tone and an icon. Any other state is a way to fail. */
const LOOKS = {
  completed: ["good", "completed"],
  running: ["busy", "running"],
  idle: ["busy", "paused"],
  waiting: ["waiting", "waiting"],
  unknown: ["waiting", "unknown"],
  queued: ["calm", "pending"],
  pending: ["calm", "pending"],
  skipped: ["calm", "cancelled"],
  pruned: ["calm", "cancelled"],
  cancelled: ["calm", "cancelled"],
  drained: ["calm", "cancelled"],
};

const lookOf = (state) => LOOKS[state] ?? ["bad", "failed"];
export const toneOf = (state) => lookOf(state)[0];
export const stateIcon = (state) => icon(lookOf(state)[1]);
export const stateName = (state) => state.replaceAll("_", " ");

export function pill(state) {
  return h(`span.pill.${toneOf(state)}`, stateIcon(state), stateName(state));
}

/** Short facts on one line, with dots between them. */
export function facts(...parts) {
  return h("span.facts", parts.filter(Boolean).map((part) => h("span", part)));
}

export function empty(name, title, ...advice) {
  return h("div.empty", h("span.emblem", icon(name)), h("h2", title), h("p", advice));
}

export function callout(state, title, text) {
  return h(`div.callout.${toneOf(state)}`, stateIcon(state), h("div", h("strong", title), text && h("p", text)));
}

export function refused(error) {
  return callout("failed", "This cannot be shown", sentence(error.message));
}

/** Where a screen's focus starts, so that the next Tab is inside it. */
export function heading(...title) {
  return h("h1", { tabindex: -1 }, title);
}

/** What scrolls must be within reach of the keyboard. */
export function scroller(selector, label, ...children) {
  return h(selector, { tabindex: 0, role: "group", "aria-label": label }, children);
}

/** A form's handler, which is given the form. */
export function submitting(act) {
  return (event) => {
    event.preventDefault();
    act(event.currentTarget);
  };
}
