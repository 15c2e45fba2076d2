// The composer's `$values`.

import { tokensOf } from "../base/words.js";

export function valuesOf({ session }, { transcript }) {
  const { tasks } = transcript;
  return new Map([
    ["model", session.model ?? ""],
    ["tokens", String(tasks.reduce((sum, task) => sum + tokensOf(task), transcript.earlierTokens))],
    ["agent", session.agent],
    ["version", session.version],
    ["principal", session.principal],
    ["conversation", transcript.id],
    ["task", tasks.at(-1)?.id ?? ""],
  ]);
}

/** An unknown `$word` stays as it was typed. */
export function expanded(text, values, quote = String) {
  return text.replace(/(?<![\w$])\$(\w+)/g, (whole, name) => (values.has(name) ? quote(values.get(name)) : whole));
}
