// The feed, in any number of tabs.
//
// A browser opens six connections to a host at most, for all its tabs together, and a stream keeps one for good. So only
// a few tabs that are in sight stream. The others ask now and then for what they have missed.

import { request } from "./wire.js";

const STREAMS = ["stream 1", "stream 2", "stream 3"];
const LONGEST_SILENCE = 40_000; // The feed pings every 15 seconds.
const LONGEST_PAUSE = 2000;
const POLL_IN_SIGHT = 500;
const POLL_OUT_OF_SIGHT = 10_000;

/** Reconnects until it is turned away. An outage is `offline`, and its end `online`. Each event keeps its `source`. */
export async function* feed() {
  let [after, isOnline] = [null, null];
  for (let pause = 100; ; ) {
    const stream = await claimStream();
    try {
      for await (const lines of read(after, stream)) {
        if (!isOnline) yield { type: "online" };
        [isOnline, pause] = [true, 100];
        for (const line of lines.filter((each) => each.startsWith("data: "))) {
          const source = line.slice("data: ".length);
          const event = JSON.parse(source);
          after = event.seq;
          yield { ...event, source };
        }
      }
    } catch (error) {
      if (error.status === 401) return;
      if (!stream?.givenUp.aborted) {
        if (isOnline !== false) yield { type: "offline" };
        [isOnline, pause] = [false, Math.min(pause * 2, LONGEST_PAUSE)];
      }
    } finally {
      stream?.release();
    }
    await rest(document.hidden ? POLL_OUT_OF_SIGHT : Math.max(pause, stream ? 0 : POLL_IN_SIGHT));
  }
}

/** The right to keep a connection, until the tab goes out of sight. Only a secure page has locks to share those out. */
async function claimStream() {
  for (const name of document.hidden || !navigator.locks ? [] : STREAMS) {
    const unlock = await lock(name);
    if (!unlock) continue;
    const ending = new AbortController();
    const release = () => (ending.abort(), unlock());
    document.addEventListener("visibilitychange", release, { signal: ending.signal });
    if (!document.hidden) return { givenUp: ending.signal, release };
    release();
  }
  return null;
}

/** Resolves with the function that lets go of it, or with nothing if it cannot be had. */
function lock(name) {
  return new Promise((resolve) => {
    const hold = (granted) => (granted ? new Promise((unlock) => resolve(unlock)) : resolve(null));
    navigator.locks.request(name, { ifAvailable: true }, hold).catch(() => resolve(null));
  });
}

async function* read(after, stream) {
  const query = new URLSearchParams({ ...(after !== null && { after }), ...(!stream && { follow: false }) });
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), LONGEST_SILENCE);
  let watchdog = watch();
  stream?.givenUp.addEventListener("abort", () => silence.abort());
  try {
    const response = await request(`../feed?${query}`, { signal: silence.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let unfinished = "", chunk; !(chunk = await reader.read()).done; ) {
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = (unfinished + chunk.value).split("\n");
      unfinished = lines.pop();
      yield lines;
    }
  } finally {
    clearTimeout(watchdog);
  }
}

/** It ends early if the tab comes into sight. */
function rest(milliseconds) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
      resolve();
    };
    const timer = setTimeout(wake, milliseconds);
    document.addEventListener("visibilitychange", wake);
  });
}
