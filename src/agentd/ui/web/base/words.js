// Values as the words that a person reads.

const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const WAITS = {
  person: "needs a person",
  signal: "needs a signal",
  resource: "needs an update",
  run: "needs another run",
  turn: "waits its turn",
  sleep: "asleep",
  budget: "needs more budget",
};

/** The text with every control character spelt out, as the terminal's client has it. Tabs and newlines stay. */
export function printable(text) {
  return text.replaceAll("\r\n", "\n").replace(CONTROLS, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

export const number = new Intl.NumberFormat("en").format;
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text) + (/[.?!]$/.test(text) ? "" : ".");
export const tokensOf = (run) => run.input_tokens + run.output_tokens;

/** In the currency of the prices, whichever that is. */
export function money(cost) {
  const digits = cost >= 1 ? 2 : cost >= 0.001 || !cost ? 4 : 6;
  return cost.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export function decisionOf({ verdict, by, text }) {
  return capital(verdict) + (by ? ` by ${by}` : "") + (text ? `: ${text}` : "");
}

/** What is down, since when and why. */
export function outageOf({ dependency, since, cause }) {
  const what = dependency.startsWith("mcp:") ? `MCP server ${dependency.slice(4)}` : dependency;
  const began = new Date(since);
  const isToday = began.toDateString() === new Date().toDateString();
  return `the ${what}, down since ${isToday ? began.toLocaleTimeString() : began.toLocaleString()}: ${printable(cause)}`;
}

export function waitsOf(run) {
  const kinds = run.waiting_for.filter((kind) => kind !== "outage").map((kind) => WAITS[kind] ?? kind);
  return [...kinds, ...run.outages.map((outage) => `needs ${outageOf(outage)}`)].join(", ");
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(Math.max(0, seconds) * 1000)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(whole / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${whole % 60} s` : `${whole} s`;
}
