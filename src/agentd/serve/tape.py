"""One call of a node: its steps and interrupts in order, played back from the journal and then recorded on.

Each has a place on the tape. If the code no longer does the same thing at the same place, the call stops
there, and the tape is left as it was.
"""

import inspect
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from agentd.base.effects import AskPerson, Decision
from agentd.base.events import Event, Record, Requested, Resolved, RunEnded, RunStarted, StepEnded, StepStarted
from agentd.base.values import Json
from agentd.journal.head import Head, RunStatus
from agentd.serve import step_values
from agentd.serve.archive import Archive
from agentd.serve.declare import RECORDER, Rejected
from agentd.serve.service import Interrupt
from agentd.serve.signature import as_json

MOST_PLACES = 100_000
_HINT = "Has its code changed, or does it compute something that varies outside a step()?"


class Halt(BaseException):
    """Unwinds a node. It is not an `Exception`, so that the node's own handlers let it pass."""


@dataclass
class _Place:
    begun: StepStarted | Requested
    end: StepEnded | Resolved | None = None


class Tape:
    """Until it is `durable` nobody could resume it, so nothing is written before its first pause."""

    def __init__(self, archive: Archive, call_id: str, records: list[Record], durable: bool) -> None:
        self.id = call_id
        self.pause: Interrupt | None = None
        self.trouble: str | None = None
        """Why the node was halted, other than to pause."""
        self._archive = archive
        self._records = records
        self._saved = len(records)
        self._durable = durable
        self._places: list[_Place] = []
        self._played = 0
        self._decision: Decision | None = None
        for record in records:
            self._note(record.event)

    @property
    def started(self) -> RunStarted | None:
        return next((each.event for each in self._records[:1] if isinstance(each.event, RunStarted)), None)

    @property
    def ended(self) -> RunEnded | None:
        return next((each.event for each in self._records[-1:] if isinstance(each.event, RunEnded)), None)

    def begin(self, name: str, arguments: dict[str, Json]) -> None:
        self._records.append(Record(time.time(), RunStarted(name, "a caller", inputs=arguments)))

    def decide(self, key: str, decision: Decision) -> None:
        """Raises `ValueError` unless that interrupt can be decided. It is recorded when the node reaches it."""
        questions = [place for place in self._places if isinstance(place.begun, Requested)]
        place = next((each for each in questions if secrets.compare_digest(each.begun.key, key)), None)
        if place is None or not isinstance(place.begun, Requested) or not isinstance(place.begun.effect, AskPerson):
            raise ValueError("it is not one that this server gave out")
        # If a server died while resuming, the same decision takes the call on from where it was.
        if self.ended or place is not questions[-1] or (place.end and place.end != Resolved(key, decision)):
            raise ValueError("it has been used")
        if place.begun.effect.until < time.time():
            raise ValueError("it has expired")
        self._decision = decision

    def end(self, ended: RunEnded) -> None:
        if self._played < len(self._places):
            self.trouble = self._mismatch(self._places[self._played], f"ends ({ended.error or 'returns'})")
        else:
            self._record(ended, ended.status)

    def step(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = step_values.name_of(function)
        begun = StepStarted(str(self._played), f"{name} {step_values.fingerprint(args, kwargs)}")
        if (place := self._advance()) is not None:
            if place.begun != begun:
                self._halt(self._mismatch(place, f"runs the step {name}", same=_label(place) == f"ran the step {name}"))
            if not isinstance(place.end, StepEnded):
                self._halt(f"the step {name} was cut off, and may have run. It is not run again.")
            return self._play(function, place.end)
        self._record(begun, "running")
        token = RECORDER.set(None)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            self._record(StepEnded(begun.key, "failed", {"raised": step_values.dump_error(error)}), "running")
            raise
        finally:
            RECORDER.reset(token)
        return (
            self._finish_later(function, begun.key, result)
            if inspect.isawaitable(result)
            else self._keep(function, begun.key, result, awaited=False)
        )

    def interrupt(self, effect: str, message: str, data: object) -> Any:
        asked = str(message), str(effect), as_json(data)
        key = f"{self._played}.{secrets.token_hex(16)}"
        if (place := self._advance()) is None:
            self._durable = True
            request = AskPerson(asked[0], time.time() + self._archive.ttl, tool=asked[1], arguments=asked[2])
            self._record(Requested(key, request), "waiting")
            place = self._places[-1]
        match place.begun:
            case Requested(key, AskPerson(question, _, _, tool, arguments)) if (question, tool, arguments) == asked:
                pass
            case _:
                self._halt(self._mismatch(place, f"asks for {effect}", same=_label(place) == f"asked for {effect}"))
        if place.end is None and self._decision is not None:
            self._record(Resolved(key, self._decision), "running")
        if not isinstance(place.end, Resolved) or not isinstance(decision := place.end.outcome, Decision):
            self.pause = Interrupt(f"{self.id}.{key}", asked[1], asked[0], asked[2])
            raise Halt
        if place is next(each for each in reversed(self._places) if isinstance(each.begun, Requested)):
            self._decision = None  # It was for this interrupt alone.
        if decision.verdict != "approved":
            raise Rejected(f"{effect} was rejected" + f": {decision.reason}" * bool(decision.reason))
        return decision.value

    def _advance(self) -> _Place | None:
        """What was recorded at the next place, if anything."""
        if self.pause or self.trouble:  # The node caught the halt, or it is in a `finally`.
            raise Halt
        if self._played == MOST_PLACES:
            self._halt(f"a node may take at most {MOST_PLACES:,} steps.")
        self._played += 1
        return self._places[self._played - 1] if self._played <= len(self._places) else None

    async def _finish_later(self, function: Callable[..., Any], key: str, pending: Awaitable[Any]) -> Any:
        token = RECORDER.set(None)
        try:
            result = await pending
        except Exception as error:
            self._record(
                StepEnded(key, "failed", {"raised": step_values.dump_error(error), "awaited": True}), "running"
            )
            raise
        finally:
            RECORDER.reset(token)
        return self._keep(function, key, result, awaited=True)

    def _keep(self, function: Callable[..., Any], key: str, result: object, awaited: bool) -> object:
        try:
            output = {"value": step_values.dump_result(function, result), "awaited": awaited}
        except ValueError as error:
            advice = "Return JSON values, or give it a return type."
            self._halt(
                f"the step {step_values.name_of(function)} ran, but its result cannot be recorded: {error}. {advice}"
            )
        self._record(StepEnded(key, "completed", output), "running")
        return result

    def _play(self, function: Callable[..., Any], end: StepEnded) -> Any:
        def outcome() -> Any:
            if "raised" in end.output:
                raise step_values.load_error(end.output["raised"])
            try:
                return step_values.load_result(function, end.output["value"])
            except ValueError:
                self._halt(f"what the step {step_values.name_of(function)} returned no longer fits its return type.")

        async def later() -> Any:
            return outcome()

        return later() if end.output.get("awaited") else outcome()

    def _record(self, event: Event, status: RunStatus) -> None:
        self._records.append(Record(now := time.time(), event))
        self._note(event)
        if self._durable and self.started:
            head = Head(self.id, self.started.start, status, self._records[0].at, now)
            self._archive.append(head, self._saved, self._records[self._saved :])
            self._saved = len(self._records)

    def _note(self, event: Event) -> None:
        if isinstance(event, StepStarted | Requested):
            self._places.append(_Place(event))
        elif isinstance(event, StepEnded | Resolved):
            self._places[int(event.key.partition(".")[0])].end = event

    def _mismatch(self, place: _Place, now: str, same: bool = False) -> str:
        change = "with other arguments now" if same else f"and now it {now}"
        return f"the node no longer lines up with its record: it {_label(place)}, {change}. {_HINT}"

    def _halt(self, trouble: str) -> NoReturn:
        self.trouble = trouble
        raise Halt


def _label(place: _Place) -> str:
    if isinstance(place.begun, StepStarted):
        return f"ran the step {place.begun.kind.rpartition(' ')[0]}"
    return f"asked for {getattr(place.begun.effect, 'tool', '')}"
