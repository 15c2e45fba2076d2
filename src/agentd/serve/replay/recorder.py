"""Record and replay for one call of a node, which is how a paused node resumes.

The node runs again from the top. Its steps and interrupts are replayed from the journal in order, and those past the
end are run and recorded. If the code no longer does the same thing at the same position, the call stops there, and its
records are left as they were.
"""

import inspect
import secrets
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from agentd.base.effects import AskPerson
from agentd.base.events import Event, Record, Requested, Resolved, RunEnded, RunStarted, StepEnded, StepStarted
from agentd.base.outcomes import Decision
from agentd.base.text import well_formed
from agentd.base.values import Json
from agentd.journal.summary import RunStatus, RunSummary
from agentd.serve.declare import Rejected, recording
from agentd.serve.replay import values
from agentd.serve.replay.store import CheckpointStore, StoreFailed
from agentd.serve.service import CallFailed, Interrupt
from agentd.serve.signature import as_json

MOST_PLACES = 100_000
_HINT = "Has its code changed, or does it compute something that varies outside a step()?"


class Halt(BaseException):
    """Raised inside a node to pause or abort it. It is no `Exception`, so that the node's own handlers let it pass."""


@dataclass
class _Entry:
    """One step or interrupt of a call: the event that began it, and the one that ended it, if any."""

    begun: StepStarted | Requested
    end: StepEnded | Resolved | None = None

    @property
    def question(self) -> AskPerson | None:
        """What an interrupt asked, or `None` for a step."""
        effect = self.begun.effect if isinstance(self.begun, Requested) else None
        return effect if isinstance(effect, AskPerson) else None


class Recorder:
    """Replays the recorded steps and interrupts of one call of a node, and records the new ones.

    A call that starts with `durable` off writes nothing before its first pause, since nobody could resume it till then.
    """

    def __init__(self, checkpoints: CheckpointStore, call_id: str, records: list[Record], durable: bool) -> None:
        self.id = call_id
        self._pause: Interrupt | None = None
        self._abort_reason: str | None = None
        """Why the node was aborted, if it was. A pause is no abort."""
        self._is_closed = False
        self._mutex = threading.RLock()  # A node may take steps on several threads.
        self._checkpoints = checkpoints
        self._records = records
        self._saved = len(records)
        self._durable = durable
        self._entries: list[_Entry] = []
        self._played = 0
        self._answer: Resolved | None = None
        for record in records:
            self._note(record.event)

    @property
    def started(self) -> RunStarted | None:
        first = self._records[0].event if self._records else None
        return first if isinstance(first, RunStarted) else None

    @property
    def ended(self) -> RunEnded | None:
        last = self._records[-1].event if self._records else None
        return last if isinstance(last, RunEnded) else None

    def begin(self, name: str, arguments: dict[str, Json]) -> None:
        self._records.append(Record(time.time(), RunStarted(name, "a caller", inputs=arguments)))

    def decide(self, key: str, decision: Decision) -> None:
        """Takes the decision for an interrupt, to be recorded when the node reaches it.

        Raises `ValueError` if the interrupt is unknown, used or expired.
        """
        questions = [entry for entry in self._entries if entry.question]
        entry = next((each for each in questions if secrets.compare_digest(each.begun.key, key)), None)
        if entry is None or entry.question is None:
            raise ValueError("it is not one that this server gave out")
        # If a server died while resuming, the same decision takes the call on from where it was.
        if self.ended or entry is not questions[-1] or (entry.end and entry.end != Resolved(key, decision)):
            raise ValueError("it has been used")
        if not entry.end and entry.question.until < time.time():
            raise ValueError("it has expired")
        self._answer = Resolved(key, decision)

    def close(self, ended: RunEnded) -> Interrupt | None:
        """Returns the interrupt at which the node paused, or else records its end.

        Raises `CallFailed` if the node was aborted. A `Halt` counts even if the node caught it.
        """
        with self._mutex, suppress(Halt):
            if not (self._pause or self._abort_reason):
                if self._played < len(self._entries):
                    self._abort(_mismatch(self._entries[self._played], f"ends ({ended.error or 'returns'})"))
                self._record(ended, ended.status)
        self._is_closed = True
        if self._abort_reason:
            raise CallFailed(self._abort_reason)
        return self._pause

    def step(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.ended:  # A task that the node left running. Nothing can resume it.
            return function(*args, **kwargs)
        name = values.name_of(function)
        with self._mutex:
            begun = StepStarted(str(self._played), f"{name} {values.fingerprint(args, kwargs)}")
            if (entry := self._advance()) is not None:
                if entry.begun != begun:
                    self._abort(_mismatch(entry, f"runs the step {name}", same=_label(entry) == f"ran the step {name}"))
                if not isinstance(entry.end, StepEnded):
                    self._abort(f"the step {name} was cut off, and may have run. It is not run again.")
                return self._play(function, entry.end)
            self._record(begun, "running")
        with self._running(begun.key, awaited=False):
            result = function(*args, **kwargs)
        if inspect.isawaitable(result):
            return self._finish_later(function, begun.key, result)
        return self._keep(function, begun.key, result, awaited=False)

    def interrupt(self, effect: str, message: str, data: object) -> Any:
        effect, message, data = well_formed(str(effect)), well_formed(str(message)), as_json(data)
        with self._mutex:
            recorded = self._advance()
            entry = recorded or self._ask(effect, message, data)
            asked = entry.question
            if asked is None or (asked.tool, asked.question, asked.arguments) != (effect, message, data):
                self._abort(_mismatch(entry, f"asks for {effect}", same=_label(entry) == f"asked for {effect}"))
            if (decision := self._decided(entry)) is None:
                if recorded and asked.until < time.time():  # A repeat of the call. No answer could be taken now.
                    self._abort(f"the request for {effect} has expired.")
                self._pause = Interrupt(f"{self.id}.{entry.begun.key}", effect, message, data)
                raise Halt
        if decision.verdict != "approved":
            why = f": {decision.reason}" if decision.reason else ""
            raise Rejected(f"{effect} was rejected{why}")
        return decision.value

    def _ask(self, effect: str, message: str, data: Json) -> _Entry:
        if unfinished := next((entry for entry in self._entries if entry.end is None), None):
            # Better to fail now than once a person has agreed.
            self._abort(f"the node cannot pause: it {_label(unfinished)}, which is under way or was cancelled.")
        self._durable = True
        request = AskPerson(message, time.time() + self._checkpoints.ttl, tool=effect, arguments=data)
        self._record(Requested(f"{len(self._entries)}.{secrets.token_hex(16)}", request), "waiting")
        return self._entries[-1]

    def _decided(self, entry: _Entry) -> Decision | None:
        if entry.end is None and self._answer and self._answer.key == entry.begun.key:
            self._record(self._answer, "running")
        outcome = entry.end.outcome if isinstance(entry.end, Resolved) else None
        return outcome if isinstance(outcome, Decision) else None

    def _advance(self) -> _Entry | None:
        """Moves to the next position, and returns what was recorded there, if anything."""
        if self._pause or self._abort_reason or self._is_closed:  # The node caught the halt, or it is in a `finally`.
            raise Halt
        if self._played == MOST_PLACES:
            self._abort(f"a node may take at most {MOST_PLACES:,} steps.")
        self._played += 1
        return self._entries[self._played - 1] if self._played <= len(self._entries) else None

    @contextmanager
    def _running(self, key: str, awaited: bool) -> Iterator[None]:
        """The block in which a step's own code runs."""
        try:
            with recording(None):
                yield
        except Exception as error:
            output = {"raised": values.dump_error(error), "awaited": awaited}
            self._record(StepEnded(key, "failed", output), "running")
            raise

    async def _finish_later(self, function: Callable[..., Any], key: str, pending: Awaitable[Any]) -> Any:
        with self._running(key, awaited=True):
            result = await pending
        return self._keep(function, key, result, awaited=True)

    def _keep(self, function: Callable[..., Any], key: str, result: object, awaited: bool) -> object:
        """Records a step's result, and returns it as read back, so that the node sees the same now as on resume."""
        try:
            dumped = values.dump_result(function, result)
        except Exception as error:  # A serializer is the user's code.
            name, advice = values.name_of(function), "Return JSON values, or give it a return type."
            self._abort(f"the step {name} ran, but its result cannot be recorded: {error}. {advice}")
        self._record(StepEnded(key, "completed", {"value": dumped, "awaited": awaited}), "running")
        return values.load_result(function, dumped)

    def _play(self, function: Callable[..., Any], end: StepEnded) -> Any:
        def outcome() -> Any:
            if "raised" in end.output:
                raise values.load_error(end.output["raised"])
            try:
                return values.load_result(function, end.output["value"])
            except ValueError:
                self._abort(f"what the step {values.name_of(function)} returned no longer fits its return type.")

        async def later() -> Any:
            return outcome()

        return later() if end.output["awaited"] else outcome()

    def _record(self, event: Event, status: RunStatus) -> None:
        with self._mutex:
            if self._is_closed:  # The call is no longer ours to write.
                return
            now = time.time()
            self._records.append(Record(now, event))
            self._note(event)
            if self._durable and self.started:
                summary = RunSummary(self.id, self.started.start, status, self._records[0].at, now)
                try:
                    self._checkpoints.append(summary, self._saved, self._records[self._saved :])
                except StoreFailed as error:
                    self._abort(str(error))
                self._saved = len(self._records)

    def _note(self, event: Event) -> None:
        if isinstance(event, StepStarted | Requested):
            self._entries.append(_Entry(event))
        elif isinstance(event, StepEnded | Resolved):
            self._entries[int(event.key.partition(".")[0])].end = event

    def _abort(self, reason: str) -> NoReturn:
        self._abort_reason = well_formed(reason)
        raise Halt


def _mismatch(entry: _Entry, now: str, same: bool = False) -> str:
    change = "with other arguments now" if same else f"and now it {now}"
    return f"the node no longer lines up with its record: it {_label(entry)}, {change}. {_HINT}"


def _label(entry: _Entry) -> str:
    if isinstance(entry.begun, StepStarted):
        return f"ran the step {entry.begun.kind.rpartition(' ')[0]}"
    return f"asked for {getattr(entry.begun.effect, 'tool', '')}"
