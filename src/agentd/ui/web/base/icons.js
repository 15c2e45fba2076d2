// Every icon, as one stroke on a grid of 16.

import { svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";
const STROKES = {
  overview: "M2 2h5v6.5H2zM9.5 2H14v3.5H9.5zM9.5 8H14v6H9.5zM2 11h5v3H2z",
  inbox: "M1.75 9l2-6h8.5l2 6v4h-12.5zM1.75 9H5.5l1 1.75h3L10.5 9h3.75",
  chat: "M3.5 2.5h9A1.5 1.5 0 0 1 14 4v6a1.5 1.5 0 0 1-1.5 1.5H7.5L4.5 14v-2.5h-1A1.5 1.5 0 0 1 2 10V4a1.5 1.5 0 0 1 1.5-1.5",
  runs: "M6 1.75h4v3.5H6zM1.75 10.75h4v3.5h-4zM10.25 10.75h4v3.5h-4zM8 5.25V8M3.75 10.75V8h8.5v2.75",
  subagents: "M3 2v7.5a2 2 0 0 0 2 2h3M3 3.5a2 2 0 0 0 2 2h3M8 3.75h6v3.5H8zM8 9.75h6v3.5H8z",
  debug: "M1.5 8h3l2-5 3 10 2-5h3",
  completed: `${RING}M5.4 8.2l1.8 1.8 3.4-3.8`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  waiting: `${RING}M8 4.75V8l2.2 1.4`,
  unknown: `${RING}M8 4.9v3.6M8 11v.1`,
  cancelled: `${RING}M5.5 8h5`,
  paused: `${RING}M6.5 5.75v4.5M9.5 5.75v4.5`,
  pending: RING,
  running: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  shield: "M8 1.5l5.5 2v4.2c0 3.2-2.2 5.6-5.5 6.8C4.7 13.3 2.5 10.9 2.5 7.7V3.5zM8 5v3.2M8 10.6v.1",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  down: "M8 3v10M3.5 8.5L8 13l4.5-4.5",
  play: "M4.5 2.5v11l9-5.5z",
  clip: "M13 7.5l-5 5a3.2 3.2 0 0 1-4.5-4.5l5.3-5.3a2.1 2.1 0 0 1 3 3L6.6 11a1.05 1.05 0 0 1-1.5-1.5L9.8 4.8",
  file: "M9 1.75H3.5v12.5h9v-9zM9 1.75v3.5h3.5",
  close: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  plus: "M8 3v10M3 8h10",
  next: "M6 3.5L10.5 8L6 12.5",
  back: "M10 3.5L5.5 8L10 12.5",
  list: "M2.5 4h11M2.5 8h11M2.5 12h7",
  leave: "M6.5 2.5H3v11h3.5M7 8h7M11 5l3 3-3 3",
};

export function icon(name) {
  const attributes = { class: `icon is-${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: STROKES[name] }));
}
