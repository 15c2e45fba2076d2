// What is shown over a screen. Escape closes it, and focus goes back to where it was.

import { h } from "./dom.js";
import { sentence } from "./words.js";

export function tell(title, ...body) {
  return ask(title, body, h("button", { autofocus: true }, "Close"));
}

export function tellOfRefusal(error, title = "That was not done") {
  return tell(title, h("p", sentence(error.message)));
}

/** Asks first, with the focus on the safe choice. A refusal is shown. */
export async function confirmed({ title, text, verb }, act) {
  const choices = [h("button", { autofocus: true }, "Keep it"), h("button.danger", { value: "yes" }, verb)];
  if ((await ask(title, h("p", text), choices)) !== "yes") return;
  await act().catch((error) => tellOfRefusal(error));
}

/** Rows of a term and its meaning. */
export function glossary(rows) {
  return h("dl.glossary", rows.map(([term, meaning]) => [h("dt", term), h("dd", meaning)]));
}

/** Resolves with the `value` of the button that closed it. */
export function ask(title, body, buttons) {
  const parts = [h("h2", title), h("div.body", { tabindex: 0 }, body), h("form", { method: "dialog" }, buttons)];
  const dialog = document.body.appendChild(h("dialog", { "aria-label": title }, parts));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}
