// The listener's routes, as docs/wire.md has them. Every URL is relative, so a proxy may add a prefix.

import { token } from "./token.js";

const PATIENCE = 60_000;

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
  return post(fields.attachments?.length ? "../message" : "../command", { op, ...fields }, key ? { "idempotency-key": key } : {});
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
    token.forget();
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

export async function request(path, { headers = {}, ...options }) {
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
