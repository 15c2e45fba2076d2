// The screen that asks for a token or a pairing code, if the listener wants one.

import { h, show } from "./base/dom.js";
import { sentence } from "./base/words.js";
import { command, pair, token } from "./wire.js";

/** Resolves with the session. */
export async function signIn(root) {
  let problem;
  const parting = sessionStorage.getItem("parting") ?? "";
  sessionStorage.removeItem("parting");
  try {
    return await command("session");
  } catch (error) {
    problem = error.status === 401 && !token.get() ? parting : sentence(error.message);
    if (error.status === 401) token.set("");
  }
  document.title = "Sign in · agentd";
  const alert = h("p.problem", { id: "problem", role: "alert" }, problem);
  const field = h("input", {
    id: "secret",
    type: "password",
    required: true,
    autocomplete: "current-password",
    "aria-describedby": "hint problem",
  });
  const form = h(
    "form.signin",
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", "Sign in to agentd"),
    h("label", { for: "secret" }, "Token or pairing code"),
    field,
    alert,
    h("button.primary", "Sign in"),
    h("p.dim", { id: "hint" }, "For a six-digit code, an operator types ", h("code", "/pair"), " in their client."),
  );
  root.replaceChildren(h("main.door", form));
  field.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      enter(field.value.trim()).then(resolve, (error) => {
        token.set("");
        show(alert, sentence(error.message));
        field.select();
      });
    };
  });
}

async function enter(secret) {
  if (/^\d{3} ?\d{3}$/.test(secret)) await pair(secret);
  else token.set(secret);
  return command("session");
}
