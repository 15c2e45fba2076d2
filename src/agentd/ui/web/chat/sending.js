// Sends a line from the composer. The listener reads it, unless it is one of the client's own commands.

import { href } from "../base/address.js";
import { runWorkflow } from "../run-workflow.js";
import { command, Refusal } from "../wire.js";
import { commandsOf } from "./commands.js";

/**
 * `line` has the arguments of `composer.send`. Gives what comes next: a `notice` to show, a `conversation` to open, or
 * a `question` that the line may answer, in which case nothing was sent. Throws a `Refusal`.
 */
export async function send(line, { agent, chat, key }) {
  await chat.listed;
  const [commands, conversation] = [commandsOf(agent), chat.transcript.id];
  const found = commands.find(({ name }) => line.text === `/${name}`);
  if (found?.act) return { keepsFiles: true, ...(await obey(found, { agent, chat, key })) };
  if (found?.inputs.some(({ required }) => required)) {
    return { keepsFiles: true, conversation: (await runWorkflow(found, conversation))?.conversation };
  }
  const own = commands.filter(({ act }) => act).map(({ name }) => name);
  const { show, id } = await command("composer.send", { ...line, conversation, commands: own }, key);
  if (show === "run") location.hash = href("runs", id);
  return show === "run" ? {} : { [show]: id };
}

function obey({ name, act, isAllowed }, context) {
  if (isAllowed) return act(context);
  const { role } = context.agent.session;
  throw new Refusal(`${role === "operator" ? "a paired client" : `the role ${role}`} may not use /${name}`);
}
