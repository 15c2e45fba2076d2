// Exact times. All are in the browser's zone, which a screen names once.

import { h } from "./dom.js";

const TO_THE_SECOND = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const RECENT = new Intl.DateTimeFormat(undefined, TO_THE_SECOND);
const HALF_A_YEAR = 182 * 86_400_000;
const DISTANT = new Intl.DateTimeFormat(undefined, { ...TO_THE_SECOND, year: "numeric" });

export const ZONE = RECENT.resolvedOptions().timeZone;

export function exact(when) {
  const moment = new Date(when);
  const form = Math.abs(Date.now() - moment) < HALF_A_YEAR ? RECENT : DISTANT;
  return h("time", { datetime: moment.toISOString() }, form.format(moment));
}
