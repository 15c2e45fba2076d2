// The dialog in which a workflow's inputs are filled in, and it is run.

import { h } from "./base/dom.js";
import { formInputs, problemLine } from "./base/form.js";
import { submitting } from "./base/widgets.js";
import { command, newKey } from "./wire.js";

/** What was typed for each workflow and not yet run, so that closing the dialog loses nothing. */
const unsent = new Map();

/** Takes one of `session.workflows`. Resolves with the task's `{id, conversation}`, or with null if it was not run. */
export function runWorkflow({ name, description, inputs }, conversation = "") {
  if (!unsent.has(name)) unsent.set(name, new Map());
  const [typed, problem] = [unsent.get(name), problemLine()];
  let [task, key, isSending] = [null, newKey(), false];

  async function run() {
    if (isSending) return;
    isSending = true;
    try {
      task = await command("workflow.run", { name, conversation, form: Object.fromEntries(typed) }, key);
      unsent.delete(name);
      dialog.close();
    } catch (error) {
      problem.tell(error);
    }
    isSending = false;
  }

  const fields = formInputs(inputs, typed, () => (key = newKey()));
  const cancel = h("button", { type: "button", autofocus: !inputs.length, onclick: () => dialog.close() }, "Cancel");
  const dialog = h(
    "dialog",
    { "aria-label": `Run ${name}` },
    h("h2", `Run ${name}`),
    h("div.body.form", h("p.dim", description || (!inputs.length && "It takes no inputs.")), fields),
    problem.node,
    h("form", { onsubmit: submitting(run) }, cancel, h("button.primary", "Run")),
  );
  document.body.append(dialog);
  dialog.showModal();
  fields.querySelector("textarea, select, input")?.focus();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(task);
    };
  });
}
