// A chart of stacked bars, one a day. Its table says the same in text, and has the links for the keyboard.

import { h, svg } from "../base/dom.js";
import { capital } from "../base/words.js";
import { linkTo, panel } from "./panels.js";

const DATE = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
const DAY = new Intl.DateTimeFormat(undefined, { weekday: "short", month: "short", day: "numeric", timeZone: "UTC" });
const GAP = 0.26;
/** Of the part at the foot, as a share of the scale, so that one failure among thousands can be seen. */
const THINNEST = 0.025;

const percent = (share) => `${(share * 100).toFixed(2)}%`;

export function chart(given) {
  const { title, summary, bars, top } = given;
  const dates = [bars[0], bars[bars.length >> 1]].map((bar) => h("span", DATE.format(new Date(bar.date))));
  const picture = h(
    "div.picture",
    { "aria-hidden": "true" },
    h("div.scale", h("span", bars.some(isFilled) || given.limit ? top.text : "\u00a0"), h("span", "0")),
    plot(given),
    h("div.dates", dates, h("span", "Today")),
  );
  return panel(title, h("span.facts", summary), picture, h("div.key", legend(given), table(given)));
}

const isFilled = (bar) => bar.amounts.some(({ value }) => value > 0);

function plot({ series, bars, top, limit }) {
  const rule = (name, share) => svg("line", { class: name, x1: 0, x2: "100%", y1: percent(1 - share), y2: percent(1 - share) });
  const stripes = { id: "stripes", width: 4, height: 4, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  return svg(
    "svg",
    { class: "plot" },
    series.some(({ tone }) => tone === "bad") && svg("pattern", stripes, svg("rect", { width: 3, height: 4 })),
    [0, 0.5, 1].map((share) => rule("rule", share)),
    bars.map((bar, at) => column(bar, at, bars.length, series, top.value)),
    limit && limit.value <= top.value && rule("limit", limit.value / top.value),
  );
}

function column({ date, amounts, link }, at, bars, series, top) {
  let below = 0;
  const parts = amounts.map(({ value }, place) => {
    const height = value && Math.max(value / top, place ? THINNEST / 3 : THINNEST);
    below += height;
    const across = { x: percent((at + GAP / 2) / bars), width: percent((1 - GAP) / bars) };
    const up = { y: percent(1 - below), height: percent(height) };
    return value > 0 && svg("rect", { class: `part ${series[place].tone}`, ...across, ...up });
  });
  const said = amounts.map(({ text }, place) => `${capital(series[place].name)}: ${text}`);
  return svg(
    "a",
    { key: date, href: linkTo(link), tabindex: -1 },
    svg("title", [DAY.format(new Date(date)), ...said.reverse()].join("\n")),
    svg("rect", { class: "reach", x: percent(at / bars), width: percent(1 / bars), height: "100%" }),
    parts,
  );
}

function legend({ series, limit }) {
  const names = series.length > 1 && series.map(({ name, tone }) => h("span", h(`i.swatch.${tone}`), name)).reverse();
  return h("span.legend", names, limit && h("span", h("i.swatch.dashes"), `daily budget ${limit.text}`));
}

function table({ title, series, bars }) {
  const names = ["Day", ...series.map(({ name }) => capital(name))].map((name) => h("th", { scope: "col" }, name));
  const row = ({ date, amounts, link }) => {
    const day = h("th", { scope: "row" }, h("a", { href: linkTo(link) }, DAY.format(new Date(date))));
    return h("tr", { key: date }, day, amounts.map(({ text }) => h("td", text)));
  };
  const all = h("table", { "aria-label": title }, h("thead", h("tr", names)), h("tbody", bars.map(row).reverse()));
  return h("details", h("summary", "Table"), all);
}
