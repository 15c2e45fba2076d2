// Sends a line from the composer. The listener reads it, unless it is one of the client's own commands.

import { command, Refusal } from "../wire.js";
import { commandsOf } from "./commands.js";

/** May return a line to show. Throws a `Refusal`. */
export async function send(text, { agent, chat, key }) {
  await chat.listed;
  const own = commandsOf(agent).filter(({ act }) => act);
  const found = own.find(({ name }) => text === `/${name}`);
  if (found?.isAllowed) return found.act({ agent, chat, key });
  const { role } = agent.session;
  if (found) throw new Refusal(`${role === "operator" ? "a paired client" : `the role ${role}`} may not use ${text}`);

  const line = { text, conversation: chat.transcript.id, commands: own.map(({ name }) => name) };
  const { show, id } = await command("composer.send", line, key);
  if (show === "run") location.hash = `#/runs/${encodeURIComponent(id)}`;
  else chat.open(id);
}
