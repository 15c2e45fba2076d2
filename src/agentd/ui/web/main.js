// Starts the page: takes the token out of the address, signs in, and shows the screens.

import { Agent } from "./agent.js";
import { keepTime } from "./base/time.js";
import { showShell } from "./shell.js";
import { signIn } from "./signin.js";
import { token, tokenIn } from "./token.js";

/** It may follow the address of a screen, as in `#/runs#token=...`. */
function takeToken() {
  const given = tokenIn(location.hash);
  if (given === null) return false;
  token.set(given);
  history.replaceState(null, "", location.pathname + location.hash.split("#token=")[0]);
  return true;
}

takeToken();
addEventListener("hashchange", () => takeToken() && location.reload());

const root = document.getElementById("app");
const agent = new Agent(await signIn(root));
showShell(root, agent);
keepTime();
agent.follow();
