// Times on the page, which keep themselves current.

import { h } from "./dom.js";
import { duration } from "./words.js";

const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** Each is given the seconds that have passed since its moment. */
const FORMS = {
  elapsed: (seconds) => (seconds < 10 ? `${Math.max(0, Math.floor(seconds))} s` : duration(seconds)),
  left: (seconds) => (seconds >= 0 ? "expired" : `expires in ${roughly(-seconds)}`),
  coming(seconds, moment) {
    if (seconds < -7 * 86400) return `on ${DAY.format(moment)}`;
    return seconds >= 0 ? "now" : `in ${roughly(-seconds)}`;
  },
  ago(seconds, moment) {
    if (seconds > 7 * 86400) return DAY.format(moment);
    return seconds < 60 ? "just now" : `${roughly(seconds)} ago`;
  },
};

export const ago = (when) => ticking("ago", when);
export const elapsed = (since) => ticking("elapsed", since);
export const coming = (when) => ticking("coming", when);
export const inFull = (when) => MOMENT.format(new Date(when));
export const left = (until) => ticking("left", until);
export const clock = (when) => h("time", { title: MOMENT.format(new Date(when)) }, CLOCK.format(new Date(when)));

export function timeTaken({ started, ended }) {
  return ended ? duration((new Date(ended) - new Date(started)) / 1000) : elapsed(started);
}

export function keepTime() {
  setInterval(() => {
    for (const node of document.hidden ? [] : document.querySelectorAll("time[data-form]")) {
      const text = told(node.dataset.form, new Date(node.dateTime));
      if (node.textContent !== text) node.textContent = text;
    }
  }, 1000);
}

function ticking(form, when) {
  const moment = new Date(when);
  const attributes = { datetime: moment.toISOString(), title: MOMENT.format(moment), "data-form": form };
  return h("time", attributes, told(form, moment));
}

function told(form, moment) {
  return FORMS[form]((Date.now() - moment) / 1000, moment);
}

function roughly(seconds) {
  const [unit, name] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.round(seconds / unit)} ${name}`;
}
