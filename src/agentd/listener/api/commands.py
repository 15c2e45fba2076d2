"""The commands as the listener offers them: an operator's own, and those for conversations and for the clients."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, assert_never, cast

from agentd.base.text import clip
from agentd.base.values import Json
from agentd.journal.summary import RunSummary
from agentd.listener.api import addressed, composer, forms, inbox, rendering, replies
from agentd.listener.api.chat_queries import ChatQueries, can_resend
from agentd.listener.api.feed import Feed
from agentd.listener.api.overview.activity_reader import ActivityReader
from agentd.listener.api.overview.page import overview_page
from agentd.listener.api.runs.history import start_in
from agentd.listener.api.runs.queries import RunQueries
from agentd.listener.api.session import session_of
from agentd.listener.auth.pairing import Pairing
from agentd.runtime.access import DECIDERS, Denied, NotFound, Principal
from agentd.runtime.control import ops
from agentd.runtime.control.commands import Commands, Controls, read_attachments
from agentd.runtime.control.ports import Engine
from agentd.runtime.definitions.registry import CONVERSATION
from agentd.runtime.runs import views
from agentd.runtime.runs.summaries import holding_up
from agentd.runtime.runs.typed import read_fields


class Ended(Denied):
    """The task takes nothing more."""


def parsed(command: Json) -> tuple[str, dict[str, Json]]:
    """The `op` and the arguments of a command that came as JSON."""
    if not (isinstance(command, dict) and isinstance(command.get("op"), str)):
        raise Denied('a command has the form {"op": OP, ...}')
    return command["op"], {name: value for name, value in command.items() if name != "op"}


class RemoteCommands(Commands):
    """The commands of one instance, as its listener offers them."""

    offered: ClassVar = ops.ON_LISTENER

    def __init__(self, engine: Engine, controls: Controls, feed: Feed, pairing: Pairing) -> None:
        super().__init__(engine.instance, engine.inbox.submit, controls)
        self._engine = engine
        self._activity = ActivityReader(engine.instance.journal)
        self._conversations = engine.instance.conversations
        self._pairing = pairing
        self._chat_queries = ChatQueries(engine, feed)
        self._run_queries = RunQueries(self._runs)

    def resolved(self, op: str, arguments: dict[str, Json]) -> tuple[str, dict[str, Json]]:
        """A command that a workflow declares is sent as `command.send`. Any other stays as it is."""
        if op and op not in self.offered and addressed.start_for(self._instance, op):
            return ops.SendCommand.op, ops.SendCommand(op, arguments).arguments()
        return op, arguments

    async def execute(self, op: str, arguments: dict[str, Json], who: Principal, message: str = "") -> Json:
        return await super().execute(*self.resolved(op, arguments), who, message)

    async def task(self, who: Principal, id: str) -> RunSummary:
        ops.GetTask.check(who)
        summary = await self._runs.journal.summary(id)
        if summary is None or not summary.lineage.is_task or not who.sees(summary.lineage.owner):
            raise NotFound(f"no task has the id {clip(id, 100)!r}")
        return summary

    async def _dispatch(self, offered: ops.Command[Any], who: Principal) -> object:
        if isinstance(offered, ops.SharedCommand):
            return await super()._dispatch(offered, who)
        match command := cast(ops.ListenerCommand, offered):
            case ops.GetSession():
                return command.returns(session_of(self._engine, who))
            case ops.ViewOverview():
                return command.returns(await overview_page(self._engine, self._activity, who, command))
            case ops.Pair():
                return command.returns(self._pairing.new_code(who))
            case ops.SendMessage():
                return command.returns(await self._send(who, command))
            case ops.SendLine():
                return command.returns(await self._send_line(who, command))
            case ops.StartTask():
                return command.returns(await self._start_task(who, command))
            case ops.SendCommand():
                return command.returns(self._new_task(await addressed.fire_command(self._instance, who, command)))
            case ops.ResendMessage(task):
                return command.returns(await self._resend(who, await self.task(who, task)))
            case ops.ListConversations():
                return command.returns(await self._chat_queries.conversations(who, command))
            case ops.GetConversation():
                return command.returns(await self._chat_queries.conversation(who, command))
            case ops.GetTask(id, rendered):
                return command.returns(await self._chat_queries.task(who, await self.task(who, id), rendered))
            case ops.GetInbox():
                requests = inbox.open_requests(self._runs, who)
                return command.returns(await asyncio.to_thread(inbox.inbox, requests, command, who))
            case ops.ViewRequest(id):
                found = inbox.find(self._runs, who, id)
                return command.returns(await inbox.card(self._runs.journal, who, found))
            case ops.PreviewRequest(id, form):
                found = inbox.find(self._runs, who, id)
                return command.returns(await asyncio.to_thread(inbox.changes, found.request, form))
            case ops.SubmitRequest(id):
                found = inbox.find(self._runs, who, id)
                return command.returns(await self._apply(forms.decision_of(found.request, command), who))
            case ops.ViewRequests(rendered):
                pending = await self._pending(who)
                return command.returns(list(map(rendering.request, pending)) if rendered else pending)
            case ops.PageRuns():
                return command.returns(await self._run_queries.page(command))
            case ops.ViewRun(run):
                return command.returns(await self._run_queries.detail(await self.summary(who, run), command))
            case ops.ViewStep(run):
                return command.returns(await self._run_queries.step(await self.summary(who, run), command))
            case ops.ViewTranscript(run):
                return command.returns(await self._run_queries.transcript(await self.summary(who, run), command))
            case ops.ReadText(run):
                return command.returns(await self._run_queries.text(await self.summary(who, run), command))
            case ops.ListSubagents():
                return command.returns(await self._run_queries.subagents())
            case _:
                assert_never(command)

    async def _send(self, who: Principal, message: ops.SendMessage) -> ops.NewTask:
        attachments = read_attachments(message.attachments)
        if not (message.text.strip() or attachments):
            raise Denied("the message is empty")
        if message.task and attachments:
            raise Denied("an answer cannot have files. Leave the task's id out, to send them in a turn of their own")
        if message.task:
            return await self._reply(who, await self.task(who, message.task), message.conversation, message.text)
        if taken := await addressed.deliver(self._instance, who, message.conversation, message.text, attachments):
            return taken
        if task := await addressed.fire_message(self._instance, who, message, attachments):
            return self._new_task(task)
        self._instance.check_room(CONVERSATION)
        turn = await self._conversations.say(who, message.conversation, message.id, message.text, attachments)
        return self._new_task(turn)

    async def _resend(self, who: Principal, turn: RunSummary) -> ops.NewTask:
        if not can_resend(turn):
            raise Denied(f"the task {turn.id} is not a message that ended badly")
        if (started := start_in(await self._runs.journal.read(turn.id))) is None:
            raise Denied(f"the records of the task {turn.id} have been pruned")
        if started.provenance != who.provenance:  # Another agent's words must not become a person's own.
            raise Denied(f"only {turn.lineage.owner} can send that message again")
        self._instance.check_room(CONVERSATION)
        text, conversation = started.inputs["text"], turn.lineage.conversation
        return self._new_task(await self._conversations.say(who, conversation, "", text, started.attachments))

    async def _reply(self, who: Principal, summary: RunSummary, conversation: str, text: str) -> ops.NewTask:
        if conversation not in ("", summary.lineage.conversation):
            raise Denied(f"the task {summary.id} is not in that conversation")
        if not summary.is_live:
            raise Ended(f"the task {summary.id} has ended. Leave its id out, to go on in the conversation")
        if not (requests := holding_up(summary, self._runs)):
            if await addressed.deliver(self._instance, who, summary.lineage.conversation, text, ()):
                return ops.NewTask(summary.id, summary.lineage.conversation)
            raise Ended(f"the task {summary.id} has asked nothing. Leave its id out, to add a turn after it")
        request = await replies.request_meant(self._runs.journal, who, summary.id, requests)
        await self._decide(who, ops.DecideRequest(request.id, text=text))
        return ops.NewTask(summary.id, summary.lineage.conversation)

    async def _start_task(self, who: Principal, task: ops.StartTask) -> ops.NewTask:
        self._instance.check_room(task.name)
        entry, inputs = self._runs.registry.workflows.get(task.name), task.inputs
        schema, fields = entry.workflow.inputs.schema_ if entry else None, task.fields or {}
        if entry and task.form is not None and who.may_run(task.name):
            fields = fields | forms.workflow_fields(schema, task.form)
        if fields:
            if not isinstance(inputs, dict | None):
                raise Denied("the inputs must be a map")
            inputs = (inputs or {}) | read_fields(fields, schema)
        start = partial(self.start, who, task.name, inputs)
        return self._new_task(await self._conversations.add(who, task.conversation, task.id, f"/{task.name}", start))

    def _new_task(self, id: str) -> ops.NewTask:
        return ops.NewTask(id, self._runs.live[id].lineage.conversation)

    async def _send_line(self, who: Principal, line: ops.SendLine) -> ops.Destination:
        session = session_of(self._engine, who)
        usage = await self._chat_queries.tokens_by_task(who, line.conversation) if "$" in line.text else {}
        values = ops.composer_values(session, line.conversation, max(usage, default=""), sum(usage.values()))
        grammar = composer.Grammar(line.commands, [each.name for each in session.workflows], values, line.pasted)
        match meaning := grammar.read(line.text):
            case composer.Say(text):
                return await self._say(who, line, text)
            case composer.Address(target) if line.pasted and "\n" in line.text and not await self._knows(who, target):
                return await self._say(who, line, line.text)
            case _ if line.attachments:
                raise Denied("files go only with a message. Remove them, or write one")
            case composer.Start(name, inputs, fields):
                forms.check_input_names(self._runs.registry.workflows[name].workflow, [*inputs, *fields])
                return await self._add_task(who, ops.StartTask(name, inputs, line.conversation, fields=fields))
            case composer.Address(target, text):
                return await self._address(who, target, text)
            case _:
                assert_never(meaning)

    async def _say(self, who: Principal, line: ops.SendLine, text: str) -> ops.Destination:
        may_answer = line.may_answer and not line.attachments and who.role in DECIDERS
        if may_answer and (question := inbox.open_question(self._runs, who, line.conversation)):
            return ops.Destination("question", question.id)
        return await self._add_task(who, ops.SendMessage(text, line.conversation, attachments=line.attachments))

    async def _knows(self, who: Principal, id: str) -> bool:
        with suppress(NotFound):
            return bool(await self._addressee(who, id))
        return False

    async def _add_task(self, who: Principal, command: ops.Change[ops.NewTask]) -> ops.Destination:
        command.check(who)
        task = await self._apply(command, who)
        return ops.Destination("conversation", task.conversation, task.id or None)

    async def _address(self, who: Principal, target: str, text: str) -> ops.Destination:
        """Text for a task answers its question. It never decides an approval, which has to be seen first."""
        if not text and who.role in ops.ViewRun.roles and await self._runs.journal.summary(target):
            return ops.Destination("run", target)
        conversation, requests = await self._addressee(who, target)
        if text and requests and not requests[0].tool:
            ops.DecideRequest.check(who)
            await self._apply(ops.DecideRequest(requests[0].id, text=text), who)
        elif text:
            return await self._add_task(who, ops.SendMessage(text, conversation))
        return ops.Destination("conversation", conversation)

    async def _addressee(self, who: Principal, id: str) -> tuple[str, list[views.Request]]:
        """The conversation that an id leads to, and the open requests if the id is a task's."""
        with suppress(NotFound):
            summary = await self.task(who, id)
            return summary.lineage.conversation, holding_up(summary, self._runs)
        with suppress(NotFound):
            await self._conversations.get(who, id)
            return id, []
        raise NotFound(f"no task or conversation has the id {clip(id, 100)!r}. To send a #, put a word before it")
