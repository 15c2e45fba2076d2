// What the word before the caret could become.

import { commandsOf } from "./commands.js";
import { valuesOf } from "./values.js";

const MOST = 50;

/** Each is `{word, hint}`. `/` and `#` count only at the start of a message, and `$` not beside pasted text. */
export function completions(before, agent, chat, isPasted) {
  const [typed] = before.match(/^[/#]\S*$/) ?? before.slice(-200).match(/(?<![\w@$])[@$][\w-]*$/) ?? [""];
  const offered = typed && !(isPasted && typed[0] === "$") ? SOURCES[typed[0]](agent, chat) : [];
  const sought = typed.slice(1).toLowerCase();
  const fits = ([name, hint]) => {
    return name.toLowerCase().startsWith(sought) || (typed[0] === "#" && hint.toLowerCase().includes(sought));
  };
  const found = offered.filter(fits).map(([name, hint]) => ({ word: typed[0] + name, hint }));
  found.sort((one, other) => (other.word === typed) - (one.word === typed));
  return { typed, found: found.slice(0, MOST) };
}

const SOURCES = {
  "/": (agent) => commandsOf(agent).filter((each) => each.isAllowed).map((each) => [each.name, usage(each)]),
  "@": (agent) => agent.session.skills.map(({ name, description }) => [name, description]),
  $: (agent, chat) => [...valuesOf(agent, chat)].map(([name, value]) => [name, value || "(nothing yet)"]),
  "#"(agent, chat) {
    const tasks = chat.transcript.tasks.slice(-10).reverse();
    return [
      ...tasks.filter((task) => !task.ended).map(aboutTask),
      ...chat.conversations.map(({ id, title }) => [id, `Conversation: ${title}`]),
      ...tasks.filter((task) => task.ended).map(aboutTask),
    ];
  },
};

function usage({ description, schema }) {
  const keys = Object.keys(schema?.properties ?? {}).map((key) => `${key}=…`);
  return [description || "Run this workflow", keys.join(" ")].filter(Boolean).join(" · ");
}

function aboutTask({ id, text }) {
  return [id, `Task: ${text.slice(0, 80)}`];
}
