// Starts the page: takes the token out of the address, signs in, and shows the screens.

import { Agent } from "./agent.js";
import { keepTime } from "./base/time.js";
import { showShell } from "./shell.js";
import { signIn } from "./signin.js";
import { token } from "./wire.js";

/** It may follow the address of a screen, as in `#/runs#token=...`. */
function takeToken() {
  const at = location.hash.indexOf("#token=");
  if (at < 0) return false;
  token.set(new URLSearchParams(location.hash.slice(at + 1)).get("token"));
  history.replaceState(null, "", location.pathname + location.hash.slice(0, at));
  return true;
}

takeToken();
addEventListener("hashchange", () => takeToken() && location.reload());

const root = document.getElementById("app");
const agent = new Agent(await signIn(root));
showShell(root, agent);
keepTime();
agent.follow();
