// Starts the page: takes the token out of the address, signs in, and shows the screens.

import { Agent } from "./agent.js";
import { keepTime } from "./base/time.js";
import { showShell } from "./shell.js";
import { signIn } from "./signin.js";
import { token } from "./wire.js";

function takeToken() {
  if (!location.hash.startsWith("#token=")) return false;
  token.set(new URLSearchParams(location.hash.slice(1)).get("token"));
  history.replaceState(null, "", location.pathname);
  return true;
}

takeToken();
addEventListener("hashchange", () => takeToken() && location.reload());

const root = document.getElementById("app");
const agent = new Agent(await signIn(root));
showShell(root, agent);
keepTime();
agent.follow();
