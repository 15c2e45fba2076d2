"""A task as the chat shows it: what was asked, what the agent said and did on the way, and how it ended.

The full transcript of one agent, for a run's page, is in `runs/transcript.py`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from agentd.base import effects, outcomes
from agentd.base.effects import Effect
from agentd.base.events import CallDropped, Noted, Record, Requested, Resolved, Retried, RunEnded
from agentd.base.messages import ToolResult
from agentd.base.outcomes import Outcome
from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.journal.summary import RunSummary
from agentd.listener.api.runs.history import start_in
from agentd.runtime.definitions.registry import CONVERSATION
from agentd.runtime.runs.turn_transcripts import STOPPED
from agentd.runtime.runs.views import CallItem, Decided, DraftItem, FileInfo, Item, QuestionItem, ReplyItem

_LONGEST_DETAIL = 4000
_ASK = re.compile(r"\d+((?:\+\w+)*)")
"""The name of an agent's model call. One that was made again, as after a compaction, has a suffix."""


def is_said_to_caller(summary: RunSummary, key: str) -> bool:
    """Whether the model call at this key is the conversation's own, and not a subagent's or a workflow's."""
    step, _, name = key.partition("/")
    return summary.workflow == CONVERSATION and step == "agent" and bool(_ASK.fullmatch(name))


def asked(summary: RunSummary, records: Sequence[Record]) -> str:
    """What the caller wrote, or would have written to run that workflow."""
    inputs = started.inputs if (started := start_in(records)) else {}
    if summary.workflow == CONVERSATION:
        return str(inputs.get("text", ""))
    return f"/{summary.workflow} {as_text(inputs) if inputs else ''}".strip()


def files_of(records: Sequence[Record]) -> list[FileInfo]:
    """Those that were attached to its message."""
    files = started.attachments if (started := start_in(records)) else ()
    return [FileInfo(each.name, each.media_type) for each in files]


class Transcript(NamedTuple):
    """What a task said and did, in order, and its answer if it has ended."""

    items: list[Item]
    answer: Json


def transcript(summary: RunSummary, records: Sequence[Record], drafts: dict[str, str], *, in_full: bool) -> Transcript:
    """Unless `in_full`, it tells which tools were called, but not what passed."""
    reader = _Reader()
    for record in records:
        reader.add(record)
    unfinished = [DraftItem(key, text) for key, text in drafts.items() if key not in reader.items]
    items = [item for item in (*reader.items.values(), *unfinished) if "/@sub-" not in f"/{item.key}"]
    if not in_full:
        items = [item for item in items if not isinstance(item, ReplyItem) or is_said_to_caller(summary, item.key)]
        for item in items:
            if isinstance(item, CallItem):
                item.arguments = item.result = None
    answer = None if reader.ended is None else reader.ended.output
    last = items[-1] if items else None
    if type(last) is ReplyItem and last.text.strip() == as_text(answer).strip():
        items.pop()
    return Transcript(items, answer)


class _Reader:
    """Builds a transcript's items from a run's records, one record at a time."""

    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.ended: RunEnded | None = None
        self._unanswered: dict[tuple[str, str], CallItem] = {}
        """The calls that a model made, by its step and their ids."""

    def add(self, record: Record) -> None:
        match event := record.event:
            case Requested(key, effect):
                self._requested(key, effect)
            case Resolved(key, outcome):
                self._resolved(key, outcome)
            case CallDropped(key, _, reason) if call := self._call_at(key):
                _end(call, "refused", reason)
            case Noted(key, str(text)) if key.endswith(STOPPED):
                self.items[key] = ReplyItem(key, text)
            case Retried():
                self.ended = None
            case RunEnded():
                self.ended = event
                for item in self.items.values():
                    if isinstance(item, CallItem) and item.state in ("queued", "running", "waiting"):
                        item.state = "unknown" if item.state == "running" else "cancelled"

    def _requested(self, key: str, effect: Effect) -> None:
        call = self._call_at(key)
        match effect:
            case effects.AskModel(messages):  # A control tool's result is known only from here.
                for result in (each for each in messages if isinstance(each, ToolResult)):
                    call = self._unanswered.pop((key.rpartition("/")[0], result.call_id), None)
                    if call and call.result is None:
                        _end(call, "failed" if result.is_error else "completed", result.text)
            case effects.AskPerson(question, tool=tool):
                if call:
                    call.state = "waiting"
                if not (call and tool):
                    self.items[f"{key}?"] = QuestionItem(key, question)
            case _ if call:
                call.state = "running"
            case effects.CallTool(server, tool, arguments):
                self.items[key] = _call(key, f"{server}.{tool}", as_text(arguments), "running")

    def _resolved(self, key: str, outcome: Outcome) -> None:
        call = self._call_at(key)
        match outcome:
            case outcomes.Reply(message) if ask := _ASK.fullmatch(key.rpartition("/")[2]):
                if message.text.strip():
                    self.items[key] = ReplyItem(key, message.text)
                for place, made in enumerate(message.calls, 1):
                    if made.name != "finish":
                        call = _call(
                            f"{key.removesuffix(ask[1])}.{place}", made.name.replace("__", ".", 1), made.arguments
                        )
                        self.items[call.key] = self._unanswered[key.rpartition("/")[0], made.id] = call
            case outcomes.Decision(verdict, value, reason, by):
                said = reason or (None if value is None or value is True else as_text(value))
                if isinstance(question := self.items.get(f"{key}?"), QuestionItem):
                    question.decision = Decided(verdict, by or None, said)
                elif call:
                    if outcome.arguments is not None:
                        call.arguments, said = clip(as_text(outcome.arguments), _LONGEST_DETAIL), "with corrections"
                    call.decision = Decided(verdict, by or None, said)
                    if verdict != "approved":
                        _end(call, "refused", "")
            case outcomes.ToolOutput() if call:
                _end(call, outcome.error or "completed", outcome.text)

    def _call_at(self, key: str) -> CallItem | None:
        """One call can take several effects, whose keys extend its own."""
        for each in (key, key.rpartition("/")[0]):
            if isinstance(item := self.items.get(each.partition("+")[0]), CallItem):
                return item
        return None


def _call(key: str, tool: str, arguments: str, state: str = "queued") -> CallItem:
    return CallItem(key, clip(tool, 200), clip(arguments, _LONGEST_DETAIL), state)


def _end(call: CallItem, state: str, result: str) -> None:
    call.state, call.result = state, clip(result, _LONGEST_DETAIL)
