"""The A2A methods, on the journal. The SDK parses and frames them, and keeps no state."""

import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NoReturn

from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.server.routes import DefaultServerCallContextBuilder
from a2a.utils import errors
from a2a.utils import task as paging
from a2a.utils.proto_utils import validate_proto_required_fields
from starlette.requests import Request

from agentd.base.attachments import media_type_of
from agentd.base.values import Json, as_text
from agentd.journal.summary import RunSummary
from agentd.listener.a2a.parts import parts_of, value_of
from agentd.listener.a2a.tasks import UNDER_WAY, ending_of, status_of, task_of
from agentd.listener.api.commands import Ended, RemoteCommands, parsed
from agentd.listener.api.notifier import Notifier
from agentd.listener.auth.middleware import Visit, visit_of
from agentd.runtime.access import Denied, Forbidden, NotFound, Principal
from agentd.runtime.control import ops
from agentd.runtime.instance import Instance

_MAKE_TASKS = ops.SendMessage.op, ops.StartTask.op, ops.SendCommand.op
_PAGE = 50
_LONGEST_ID = 256


class Contexts(DefaultServerCallContextBuilder):
    """Builds the SDK's context for a call, with the caller that the middleware identified."""

    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["visit"] = visit_of(request.scope)
        if version := request.query_params.get("A2A-Version"):
            context.state["headers"].setdefault("a2a-version", version)
        return context


@contextmanager
def _answering(params: Any, context: ServerCallContext) -> Iterator[Principal]:
    """Checks a request, and turns what is denied within into the protocol's errors."""
    validate_proto_required_fields(params)
    visit: Visit = context.state["visit"]
    try:
        yield visit.who
    except NotFound as denial:
        raise errors.TaskNotFoundError(str(denial)) from None
    except Ended as denial:
        raise errors.UnsupportedOperationError(str(denial)) from None
    except Denied as denial:
        visit.denial = None if type(denial) is Denied else denial
        raise errors.InvalidParamsError(str(denial)) from None


class Handler(RequestHandler):
    """The SDK's request handler, which answers each A2A method from commands and the journal."""

    def __init__(self, instance: Instance, commands: RemoteCommands, notifier: Notifier) -> None:
        self._instance = instance
        self._commands = commands
        self._notifier = notifier

    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task | a2a.Message:
        with _answering(params, context) as who:
            if isinstance(summary := await self._accept(params, who), a2a.Message):
                return summary
            if not params.configuration.return_immediately:
                async with aclosing(self._notifier.changes(summary.lineage.conversation)) as changes:
                    async for _ in changes:
                        summary = await self._commands.task(context.state["visit"].who_now(), summary.id)
                        if status_of(summary, self._instance.runs).state not in UNDER_WAY:
                            break
            return await self._task(summary, params.configuration)

    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _answering(params, context) as who:
            summary = await self._accept(params, who)
        if isinstance(summary, a2a.Message):
            yield summary
            return
        async with aclosing(self._updates(summary, context.state["visit"], params.configuration)) as updates:
            async for update in updates:
                yield update
                if not isinstance(update, a2a.TaskArtifactUpdateEvent) and update.status.state not in UNDER_WAY:
                    return

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _answering(params, context) as who:
            if not (summary := await self._commands.task(who, params.id)).is_live:
                raise Ended(f"the task {summary.id} has ended. Get it instead")
        async with aclosing(self._updates(summary, context.state["visit"], None)) as updates:
            async for update in updates:
                yield update

    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _answering(params, context) as who:
            paging.validate_history_length(params)
            return await self._task(await self._commands.task(who, params.id), params)

    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _answering(params, context) as who:
            await self._commands.task(who, params.id)
            try:
                await self._commands.execute(ops.CancelRun.op, ops.CancelRun(params.id).arguments(), who)
            except Forbidden:
                raise
            except Denied as denial:
                raise errors.TaskNotCancelableError(str(denial)) from None
            return await self._task(await self._commands.task(who, params.id), None)

    async def on_list_tasks(self, params: a2a.ListTasksRequest, context: ServerCallContext) -> a2a.ListTasksResponse:
        with _answering(params, context) as who:
            ops.GetTask.check(who)
            paging.validate_history_length(params)
            paging.validate_page_size(size := params.page_size if params.HasField("page_size") else _PAGE)
            found = rest = await self._matching(params, who)
            if params.page_token:
                if (cursor := paging.decode_list_tasks_cursor(params.page_token)) is None:
                    raise Denied("the page token is not one of ours")
                rest = [each for each in found if each < (cursor.timestamp_ns or 0, cursor.task_id)]
            summaries = [summary for _, id in rest[:size] if (summary := await self._instance.journal.summary(id))]
            is_bare = params.HasField("history_length") and not (params.history_length or params.include_artifacts)
            tasks = [await task_of(summary, self._instance, with_records=not is_bare) for summary in summaries]
            await self._notifier.saved()
            return a2a.ListTasksResponse(
                tasks=[paging.apply_history_length(task, params) for task in tasks],
                next_page_token=paging.encode_list_tasks_cursor(paging.ListTasksCursor(*rest[size - 1]))
                if len(rest) > size
                else "",
                page_size=size,
                total_size=len(found),
            )

    async def _no_push(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("the public card is the only one")

    async def _accept(self, params: a2a.SendMessageRequest, who: Principal) -> RunSummary | a2a.Message:
        """The task that a message makes or answers, once that is saved. Or a command's result."""
        message = params.message
        paging.validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        if len(message.message_id) > _LONGEST_ID:
            raise Denied(f"a message's id is up to {_LONGEST_ID} characters")
        op, arguments = self._commands.resolved(*_command_in(message))
        if op in _MAKE_TASKS:
            arguments |= {"id": message.message_id} | (
                {"conversation": message.context_id} if message.context_id else {}
            )
        result = await self._commands.execute(op, arguments, who, f"{message.task_id}/{message.message_id}")
        if op in _MAKE_TASKS and result["id"]:
            return await self._commands.task(who, result["id"])
        context_id = message.context_id or secrets.token_hex(8)
        role, parts = a2a.Role.ROLE_AGENT, parts_of(result)
        return a2a.Message(message_id=secrets.token_hex(8), context_id=context_id, role=role, parts=parts)

    async def _task(self, summary: RunSummary, wanted: paging.HistoryLengthConfig | None) -> a2a.Task:
        task = await task_of(summary, self._instance)
        await self._notifier.saved()
        return paging.apply_history_length(task, wanted)

    async def _updates(
        self, summary: RunSummary, visit: Visit, wanted: paging.HistoryLengthConfig | None
    ) -> AsyncGenerator[a2a.Task | a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent]:
        """The task, each change of its state, and its artifact just before the last."""
        yield (task := await self._task(summary, wanted))
        told, about = task.status, dict[str, Any](task_id=task.id, context_id=task.context_id)
        async with aclosing(self._notifier.changes(task.context_id)) as changes:
            async for _ in changes:
                if not summary.is_live:
                    return
                summary = await self._commands.task(visit.who_now(), summary.id)
                now = await task_of(summary, self._instance, with_records=not summary.is_live)
                await self._notifier.saved()
                for artifact in now.artifacts:
                    yield a2a.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **about)
                if (now.status.state, now.status.message) != (told.state, told.message):
                    yield a2a.TaskStatusUpdateEvent(status=(told := now.status), **about)
                if not summary.is_live:
                    return

    async def _matching(self, params: a2a.ListTasksRequest, who: Principal) -> list[tuple[int, str]]:
        """When each last changed, and its id. Latest first."""
        runs, found = self._instance.runs, []
        try:
            entries = await self._instance.conversations.tasks(who, params.context_id)
        except NotFound:
            return []
        for id, entry in entries.items():
            if summary := runs.live.get(id):
                state, at = status_of(summary, runs).state, summary.updated_at
            else:
                state, at = ending_of(entry.status), entry.at
            nanoseconds = round(at * 1000) * 10**6
            if params.status in (0, state) and nanoseconds >= params.status_timestamp_after.ToNanoseconds():
                found.append((nanoseconds, id))
        return sorted(found, reverse=True)


def _command_in(message: a2a.Message) -> tuple[str, dict[str, Json]]:
    """Anything but a command is text and files for the model, or the answer to a task's question."""
    files = [value_of(part) for part in message.parts if _is_attachment(part)]
    try:
        values = [_readable(part) for part in message.parts if not _is_attachment(part)]
    except ValueError as error:
        raise Denied(f"a part cannot be read: {error}") from None
    match [value["agentd"] for value in values if isinstance(value, dict) and "agentd" in value]:
        case []:
            return ops.SendMessage.op, ops.SendMessage(
                "\n".join(map(as_text, values)), task=message.task_id, attachments=files
            ).arguments()
        case [command] if len(message.parts) == 1:
            return parsed(command)
    raise Denied("a command must be the only part of its message")


def _is_attachment(part: a2a.Part) -> bool:
    return media_type_of(part.raw) is not None


def _readable(part: a2a.Part) -> Json:
    kind, media_type = part.WhichOneof("content"), part.media_type.partition(";")[0].strip().lower()
    is_text = media_type.startswith("text/") or media_type == "application/json"
    if kind == "raw" and is_text:
        return part.raw.decode("utf-8-sig")
    if kind is None:
        raise ValueError("it is empty")
    if kind in ("raw", "url") or (media_type and not is_text):
        raise errors.ContentTypeNotSupportedError("this agent takes text, JSON, images and PDFs, and fetches no file")
    return value_of(part)
