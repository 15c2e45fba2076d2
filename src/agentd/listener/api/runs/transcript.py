"""The transcript of a step or a subagent: all that its model was told and did, and each call with what came of it."""

from msgspec.structs import replace

from agentd.base import effects, events, outcomes
from agentd.base.effects import Effect
from agentd.base.events import Record
from agentd.base.messages import Assistant, Message, System, ToolResult, ToolSpec, User, attached_to
from agentd.base.outcomes import Outcome
from agentd.base.text import clip, count
from agentd.base.times import timestamp
from agentd.base.units import show_duration
from agentd.base.values import as_text
from agentd.listener.api.runs.history import RunHistory, is_attempt, keys_over
from agentd.listener.api.runs.taints import Taints
from agentd.listener.api.runs.texts import excerpt_of
from agentd.runtime.control.timeline import key_of, tell, tell_intent
from agentd.runtime.runs.page_views import (
    AnyEntry,
    CallEntry,
    Excerpt,
    FileInfo,
    NoteEntry,
    TextPlace,
    ToldEntry,
    TurnEntry,
)
from agentd.runtime.runs.views import Decided
from agentd.workflow.agent.subagents import place_of
from agentd.workflow.node import ROOM

_LONGEST_NAME = 200
_OPEN = "queued", "running", "waiting"
_NOT_SHOWN = effects.ListTools | effects.ScreenCalls | effects.Compute | effects.AwaitTurn
"""What agentd does to prepare a call."""
_PASS_ON_TEXT = "subagent_run", "subagent_send", "result_read"
"""The control tools whose result is made of what the agent or its subagents have read."""


def entries_of(history: RunHistory, key: str) -> list[AnyEntry]:
    """Over all the attempts of the step or subagent at this key. Its own subagents have transcripts of their own."""
    reader = _Reader(history, key)
    for seq, record in enumerate(history.records):
        reader.add(seq, record)
    return reader.entries


class _Reader:
    """Builds one transcript from a run's records, one record at a time."""

    def __init__(self, history: RunHistory, key: str) -> None:
        self.entries: list[AnyEntry] = []
        self._history = history
        self._texts = history.texts
        self._key = key
        self._taints = Taints(history)
        self._turns = 0
        self._asked: dict[str, tuple[Effect, float]] = {}
        """The latest request at each key, and its time."""
        self._calls: dict[str, CallEntry] = {}
        self._unanswered: dict[str, CallEntry] = {}
        """The model's calls whose results it has yet to be told, by their ids."""
        self._returned: dict[str, str] = {}
        """What the tool gave for each of the calls."""
        self._has_task = False
        self._offer: list[ToolSpec] = []

    def add(self, seq: int, record: Record) -> None:
        event, key = record.event, key_of(record.event)
        read = self._taints.add(event)
        if isinstance(event, events.Retried):
            self._retried(seq, event.reopened)
        elif isinstance(event, events.RunEnded):
            self._close_calls("cancelled")
        elif key.startswith(self._key) and self._history.owner_of(key) == self._key:
            self._add_own(seq, record, read)

    def _add_own(self, seq: int, record: Record, read: str) -> None:
        ts = timestamp(record.at)
        match record.event:
            case events.Offered(_, tools) if (offer := [replace(each, idle=False) for each in tools]) != self._offer:
                self._offer = offer
                title = f"{count(len(tools), 'tool')}: {', '.join(each.name for each in tools)}"
                self.entries.append(
                    ToldEntry(ts, "tools", clip(title, _LONGEST_NAME), self._texts.excerpt(seq, "tools"))
                )
            case events.Compacted():
                title = next(tell(self._history.summary.id, record)).text.capitalize()
                text, taint = self._texts.excerpt(seq, "compaction"), self._taints.reaching(self._key)
                self.entries.append(ToldEntry(ts, "compaction", title, text, untrusted=taint))
            case events.Requested(key, effect):
                if isinstance(effect, effects.AskModel):
                    self._asked_model(seq, key, effect)
                elif not isinstance(effect, _NOT_SHOWN):
                    self._requested(seq, key, effect)
                self._asked[key] = effect, record.at
            case events.Resolved(key, outcomes.Reply() as reply):
                self._replied(seq, key, reply)
            case events.Resolved(key, outcome) if call := self._call_for(key):
                self._resolved(seq, call, self._asked[key][0], outcome)
                call.untrusted = read or call.untrusted
            case events.Resolved(key) if isinstance(self._asked[key][0], effects.AskModel):
                self._note(seq)
            case events.Abandoned(key) if call := self._call_for(key):
                effect = self._asked[key][0]
                call.state = "unknown" if isinstance(effect, effects.Call) else "cancelled"
            case events.CallDropped(key) if call := self._calls.get(key):
                call.state, call.result = "refused", self._texts.excerpt(seq, "got")
            case events.Noted(key, delay) if key.endswith(ROOM) and delay is not None:
                if call := self._calls.get(key.removesuffix(ROOM)):
                    call.state, call.subagent = "running", f"{key.rpartition('/')[0]}/{place_of(call.key)}"
            case events.StepEnded(key, status, error=error):
                self._close_calls("completed" if status == "completed" else "cancelled")
                if key == self._key or status != "completed":
                    self._drop_note_of(error)
                    self._note(seq)
            case events.Reopened() | events.Steered(message=None):
                self._note(seq)

    def _note(self, seq: int) -> None:
        record = self._history.records[seq]
        for number, line in enumerate(tell(self._history.summary.id, record)):
            text = excerpt_of(line.text, TextPlace(seq, f"line.{number}"))
            self.entries.append(NoteEntry(timestamp(record.at), text, line.status))

    def _drop_note_of(self, error: str) -> None:
        """A step's end repeats the error of the model call that ended it."""
        if self.entries and isinstance(last := self.entries[-1], NoteEntry) and last.text.text == error:
            self.entries.pop()

    def _retried(self, seq: int, reopened: events.Reopened) -> None:
        is_afresh = not set(keys_over(self._key)).isdisjoint((*reopened.afresh, *reopened.forgotten))
        if self.entries and (is_afresh or self._key in reopened.resumed):
            self._note(seq)
        if is_afresh:
            self._asked, self._calls, self._unanswered, self._has_task = {}, {}, {}, False

    def _close_calls(self, state: str) -> None:
        for call in self._calls.values():
            if call.state in _OPEN:
                call.state = state

    def _call_key(self, key: str) -> str:
        """One call can take several effects, whose names extend its own, or lie below it."""
        first, *below = key.removeprefix(f"{self._key}/").split("/")
        step, name = (f"{self._key}/{first}", below[0]) if below and is_attempt(first) else (self._key, first)
        return f"{step}/{name.partition('+')[0]}"

    def _call_for(self, key: str) -> CallEntry | None:
        is_a_call = not isinstance(self._asked[key][0], _NOT_SHOWN | effects.AskModel)
        return self._calls.get(self._call_key(key)) if is_a_call else None

    # What the model was told

    def _asked_model(self, seq: int, key: str, ask: effects.AskModel) -> None:
        if key in self._asked and getattr(self._asked[key][0], "messages", None) == ask.messages:
            return  # A retry asks again, and tells nothing new.
        messages, ts = ask.messages, timestamp(self._history.records[seq].at)
        first = 0
        if messages and isinstance(messages[0], System):
            self.entries.append(ToldEntry(ts, "instructions", "Instructions", self._texts.excerpt(seq, "message", 0)))
            first = len(messages) - 1  # Any between it and the task are a conversation's earlier turns.
        if first > 1:
            whole = TextPlace(seq, "history.-1")  # The view has not read them, so they are always fetched.
            title, taint = "The conversation so far", self._taints.reaching(self._key)
            self.entries.append(ToldEntry(ts, "history", title, Excerpt("", whole), untrusted=taint))
        for at in range(first - len(messages), 0):
            self._told(seq, at, messages[at], is_task=(ask.instructs and at == -1) or not self._has_task)

    def _told(self, seq: int, at: int, message: Message, is_task: bool) -> None:
        text, files = self._texts.excerpt(seq, "message", at), self._files(seq, at, message)
        if isinstance(message, ToolResult) and (call := self._unanswered.pop(message.call_id, None)):
            self._answered(call, message, text, files)
        elif not isinstance(message, Assistant):
            ts, self._has_task = timestamp(self._history.records[seq].at), True
            if is_task and isinstance(message, User):
                self.entries.append(ToldEntry(ts, "task", "Task", text, files, self._taints.of_task(self._key)))
            else:
                taint = self._taints.reaching(self._key) if self._has_subagents else None
                self.entries.append(ToldEntry(ts, "message", "From agentd", text, files, taint))

    @property
    def _has_subagents(self) -> bool:
        """Then agentd may add their answers to any message."""
        return any(call.subagent for call in self._calls.values())

    def _files(self, seq: int, at: int, message: Message) -> list[FileInfo]:
        return [
            FileInfo(
                each.name,
                each.media_type,
                each.size,
                self._texts.excerpt(seq, "file", at, number) if each.is_text else None,
            )
            for number, each in enumerate(attached_to(message))
        ]

    def _answered(self, call: CallEntry, result: ToolResult, text: Excerpt, files: list[FileInfo]) -> None:
        returned = self._returned.pop(call.key, "")
        is_abridged = returned.endswith("…")  # Then the view has read too little to tell whether they differ.
        if is_abridged or not result.text.startswith(returned):
            call.returned = call.result
        call.result, call.files = text, files
        if call.state in (*_OPEN, "completed"):
            call.state = "failed" if result.is_error else "completed"
        if call.tool in _PASS_ON_TEXT:
            call.untrusted = self._taints.reaching(self._key)

    # What the model did

    def _replied(self, seq: int, key: str, reply: outcomes.Reply) -> None:
        at, usage = self._history.records[seq].at, reply.usage
        self._turns += 1
        self.entries.append(
            TurnEntry(
                ts=timestamp(at),
                number=self._turns,
                model=reply.model,
                text=self._texts.excerpt(seq, "reply"),
                ending=reply.ending,
                seconds=round(max(0, at - self._asked[key][1]), 3),
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cached_tokens=usage.cached_tokens,
                cost=usage.cost,
            )
        )
        for number, made in enumerate((*reply.message.calls, *reply.withheld)):
            call = CallEntry(
                ts=timestamp(at),
                key=f"{self._call_key(key)}.{number + 1}",
                tool=clip(made.name.replace("__", ".", 1), _LONGEST_NAME),
                arguments=self._texts.excerpt(seq, "call", number),
                state="completed" if made.name == "finish" else "queued",  # Only its refusal is recorded.
            )
            self.entries.append(call)
            self._calls[call.key] = call
            if number < len(reply.message.calls):
                self._unanswered[made.id] = call

    # Calls

    def _requested(self, seq: int, key: str, effect: Effect) -> None:
        at, call = self._history.records[seq].at, self._calls.get(self._call_key(key))
        is_again = key in self._asked and call not in self._unanswered.values()
        if (call is None or is_again) and (name := _name_of(effect, at)) and not key.rpartition("/")[2].startswith("#"):
            arguments = self._texts.excerpt_if_any(seq, "sent")
            call = CallEntry(timestamp(at), self._call_key(key), clip(name, _LONGEST_NAME), arguments, "running")
            self.entries.append(call)
            self._calls[call.key] = call
        if call:
            call.state = "waiting" if isinstance(effect, effects.Wait) else "running"
            if isinstance(effect, effects.AwaitRun):
                call.run = effect.run

    def _resolved(self, seq: int, call: CallEntry, effect: Effect, outcome: Outcome) -> None:
        match outcome:
            case outcomes.Decision(verdict, value, reason, by):
                said = reason or (None if value is None or value is True else as_text(value))
                call.decision = Decided(verdict, by or None, said)
                call.corrected = self._texts.excerpt_if_any(seq, "sent")
                is_approval = isinstance(effect, effects.AskPerson) and effect.tool is not None
                call.state = "refused" if verdict != "approved" else "queued" if is_approval else "completed"
                return
            case outcomes.ToolOutput(text, error=error):
                call.state = "refused" if error == "unapproved" else error or "completed"
                self._returned[call.key] = text
            case outcomes.Joined(status):
                call.state = status
            case outcomes.PeerTask(state=state):
                call.state = state if outcome.is_over else "running"
            case outcomes.Done(value) if not isinstance(effect, effects.AwaitRecovery):
                call.state = "completed"
                if isinstance(effect, effects.StartRun):
                    call.run = value
            case outcomes.Failure():
                call.state = "unknown" if isinstance(effect, effects.Call) and outcome.fate else "failed"
            case outcomes.InDoubt():
                call.state = "unknown"
        call.result = self._texts.excerpt_if_any(seq, "got") or call.result


def _name_of(effect: Effect, at: float) -> str | None:
    """What a step's own call is shown as. It is `None` for an effect that is no call."""
    match effect:
        case effects.CallTool(server, tool):
            return f"{server}.{tool}"
        case effects.CallPeer(peer):
            return f"the peer {peer}"
        case effects.AskPerson():
            return "ask a person"
        case effects.StartRun(workflow):
            return f"start a run of {workflow}"
        case effects.SendSignal(name):
            return f"send the signal {name}"
        case effects.Sleep(until):
            return f"sleep for {show_duration(max(0, until - at))}"
        case effects.AwaitRecovery():
            return None
    return next((line.text for line in tell_intent(effect)), None)
