// Exact times. All are in the browser's zone, which a screen names once.

import { h } from "./dom.js";

const TO_THE_SECOND = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const THIS_YEAR = new Intl.DateTimeFormat(undefined, TO_THE_SECOND);
const ANY_YEAR = new Intl.DateTimeFormat(undefined, { ...TO_THE_SECOND, year: "numeric" });

export const ZONE = THIS_YEAR.resolvedOptions().timeZone;

export function exact(when) {
  const moment = new Date(when);
  const form = moment.getFullYear() === new Date().getFullYear() ? THIS_YEAR : ANY_YEAR;
  return h("time", { datetime: moment.toISOString() }, form.format(moment));
}
