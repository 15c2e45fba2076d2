"""Messages that go to a workflow, and not to the model: those for an `a2a` start, or for a run that waits for one."""

from contextlib import suppress
from functools import partial

from agentd.base.attachments import as_file
from agentd.base.events import Signalled
from agentd.base.messages import Attachment
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.journal.summary import Lineage
from agentd.runtime.access import OPERATOR, Forbidden, NotFound, Principal
from agentd.runtime.control import ops
from agentd.runtime.instance import Instance
from agentd.runtime.triggers.kinds import Trigger
from agentd.workflow.steps.network import Command
from agentd.workflow.steps.waits import message_signal


def start_for(instance: Instance, command: str) -> Trigger[Command] | None:
    """The `a2a` start that declares the command. With an empty one, the start that takes plain messages."""
    return next(iter(instance.triggers.listening("a2a", command)), None)


def may_fire(who: Principal, trigger: Trigger[Command]) -> bool:
    roles = trigger.step.roles
    return who.may_run(trigger.entry.workflow.name) if roles is None else who.role in ("operator", *roles)


async def fire_command(instance: Instance, who: Principal, sent: ops.SendCommand) -> str:
    """Adds the task that a workflow's own command asks for, and returns its id. Raises `Denied`."""
    if (trigger := start_for(instance, sent.name) if sent.name else None) is None:
        raise NotFound(f"no workflow has the command {clip(sent.name, 100)!r}")
    if not may_fire(who, trigger):
        raise Forbidden(f"{who.name} may not send the command {sent.name}")
    parts = [{"data": {"agentd": sent.args | {"op": sent.name}}}]
    payload = {"command": sent.name, "args": sent.args, "text": "", "parts": parts, "principal": who.name}
    return await _add_task(instance, who, trigger, payload, sent)


async def fire_message(
    instance: Instance, who: Principal, message: ops.SendMessage, attachments: tuple[Attachment, ...]
) -> str | None:
    """Adds a task for a plain message, and returns its id, if a start takes it. Raises `Denied`."""
    if (trigger := start_for(instance, "")) is None or not may_fire(who, trigger):
        return None
    text = message.text
    payload: Json = {"command": None, "args": {}, "text": text, "parts": [{"text": text}], "principal": who.name}
    return await _add_task(instance, who, trigger, payload, message, attachments)


async def _add_task(
    instance: Instance,
    who: Principal,
    trigger: Trigger[Command],
    payload: Json,
    sent: ops.SendCommand | ops.SendMessage,
    attachments: tuple[Attachment, ...] = (),
) -> str:
    instance.check_room(trigger.entry.workflow.name)
    start = partial(trigger.start, payload, str(who), provenance=who.provenance, attachments=attachments)
    title = payload["text"] or payload["command"] or trigger.entry.workflow.name
    return await instance.conversations.add(who, sent.conversation, sent.id, title, start)


async def deliver(
    instance: Instance, who: Principal, conversation: str, text: str, attachments: tuple[Attachment, ...]
) -> ops.NewTask | None:
    """Gives a message to each run that waits for one in that conversation, if any does.

    The result names the one that is a task there. Its id is empty if none is.
    """
    runs, name = instance.runs, message_signal(conversation)
    waiting = [runs.live[run] for run in dict.fromkeys(run for run, _ in runs.waiters.on("signal", name))]
    if not waiting or await _is_anothers(instance, who, conversation):
        return None
    payload = {"text": text, "files": list(map(as_file, attachments)), "principal": who.name}
    signal = Signalled(name, str(who), payload, provenance=None if attachments else who.provenance)
    for each in waiting:
        await instance.triggers.signal(signal, each.id, Lineage())
    tasks = (each.id for each in waiting if each.lineage.is_task and each.lineage.conversation == conversation)
    return ops.NewTask(next(tasks, ""), conversation)


async def _is_anothers(instance: Instance, who: Principal, conversation: str) -> bool:
    with suppress(NotFound):
        return not who.sees((await instance.conversations.get(Principal(OPERATOR), conversation)).owner)
    return False
