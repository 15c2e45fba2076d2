// The listener's routes, as docs/wire.md has them. Every URL is relative, so a proxy may add a prefix.

const PATIENCE = 60_000;
const LONGEST_SILENCE = 40_000; // The feed pings every 15 seconds.
const LONGEST_PAUSE = 2000;

/** It lasts as long as the tab. */
export const token = {
  get: () => sessionStorage.getItem(`token ${location.pathname}`) ?? "",
  set: (value) => sessionStorage.setItem(`token ${location.pathname}`, value),
};

/** A `status` of 0 means that there was no answer. */
export class Refusal extends Error {
  constructor(message, status = 400) {
    super(message);
    this.status = status;
    this.willPass = status === 0 || status === 429 || status >= 500;
  }
}

export function newKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** To repeat a change safely, give it the same `key` each time. */
export function command(op, fields = {}, key = "") {
  return post("../command", { op, ...fields }, key ? { "idempotency-key": key } : {});
}

export async function pair(code) {
  token.set((await post("../pair", { code })).token);
}

/** Forgets the token, and has the listener revoke it. Resolves with what to say if it may still work. */
export async function signOut() {
  try {
    const { revoked } = await post("../signout", {});
    return revoked ? "" : "This tab has forgotten the token. It is from the settings, so it works until it is changed there.";
  } catch (error) {
    return error.status === 401 ? "" : "This tab has forgotten the token, but the agent could not be told to revoke it.";
  } finally {
    sessionStorage.clear();
  }
}

/** Reconnects until it is turned away. An outage is `offline`, and its end `online`. Each event keeps its `source`. */
export async function* feed() {
  let after = "";
  for (let pause = 100; ; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
    const silence = new AbortController();
    const watch = () => setTimeout(() => silence.abort(), LONGEST_SILENCE);
    let watchdog = watch();
    try {
      const response = await request(`../feed${after}`, { signal: silence.signal });
      yield { type: "online" };
      pause = 100;
      for await (const lines of linesOf(response)) {
        clearTimeout(watchdog);
        watchdog = watch();
        for (const line of lines.filter((each) => each.startsWith("data: "))) {
          const source = line.slice("data: ".length);
          const event = JSON.parse(source);
          after = `?after=${event.seq}`;
          yield { ...event, source };
        }
      }
    } catch (error) {
      if (error.status === 401) return;
    } finally {
      clearTimeout(watchdog);
    }
    yield { type: "offline" };
    await new Promise((wake) => setTimeout(wake, pause));
  }
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield lines;
  }
}

async function post(path, fields, headers) {
  const response = await request(path, {
    method: "POST",
    body: JSON.stringify(fields),
    headers: { "content-type": "application/json", ...headers },
    signal: AbortSignal.timeout(PATIENCE),
  });
  return response.json().catch(unanswered);
}

async function request(path, { headers = {}, ...options }) {
  if (/[^ -~]/.test(token.get())) throw new Refusal("a token is printable ASCII, on one line", 401);
  if (token.get()) headers.authorization = `Bearer ${token.get()}`;
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(unanswered);
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Refusal(body?.error?.message ?? `the answer was HTTP ${response.status}`, response.status);
}

function unanswered() {
  throw new Refusal("the agent did not answer", 0);
}
