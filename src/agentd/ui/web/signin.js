// The screen that asks for a token or a pairing code, if the listener wants one.

import { h, show } from "./base/dom.js";
import { sentence } from "./base/words.js";
import { token, tokenIn } from "./token.js";
import { command, pair } from "./wire.js";

const PATIENCE_WITH_TABS = 250;

/** Resolves with the session. */
export async function signIn(root) {
  const parting = sessionStorage.getItem("parting");
  sessionStorage.removeItem("parting");
  try {
    return await command("session");
  } catch (error) {
    const isStranger = error.status === 401 && !token.get();
    if (error.status === 401) token.set("");
    if (!isStranger) return ask(root, sentence(error.message));
    if (parting !== null) return ask(root, parting);
    const borrowed = borrow();
    const soon = await Promise.race([borrowed, new Promise((wake) => setTimeout(wake, PATIENCE_WITH_TABS))]);
    return soon ?? Promise.race([borrowed, ask(root, "")]);
  }
}

/** Resolves once another tab has offered a token that works, which may be never. */
function borrow() {
  let tried = Promise.resolve();
  return new Promise((resolve) => {
    const tryOut = async (offered) => {
      if (token.get()) return;
      token.set(offered);
      await command("session").then(resolve, () => token.get() === offered && token.set(""));
    };
    token.borrow((offered) => (tried = tried.then(() => tryOut(offered))));
  });
}

function ask(root, problem) {
  document.title = "Sign in · agentd";
  const alert = h("p.problem", { id: "problem", role: "alert" }, problem);
  const field = h("input", {
    id: "secret",
    type: "password",
    required: true,
    autocomplete: "current-password",
    "aria-describedby": "hint problem",
  });
  const hint = [
    ["The link that ", h("code", "agentd ui"), " printed works too. "],
    ["For a six-digit code, an operator types ", h("code", "/pair"), " in their client."],
  ];
  const form = h(
    "form.signin",
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", "Sign in to agentd"),
    h("label", { for: "secret" }, "Token or pairing code"),
    field,
    alert,
    h("button.primary", "Sign in"),
    h("p.dim", { id: "hint" }, hint),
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
  else token.set(tokenIn(secret) ?? secret);
  return command("session");
}
