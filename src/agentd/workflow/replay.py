"""Running a definition against what another run recorded, to see whether it would do the same."""

from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from copy import deepcopy
from functools import partial, reduce
from itertools import pairwise
from operator import getitem, itemgetter

import msgspec
from msgspec.structs import replace

from agentd.base import effects, events, outcomes
from agentd.base.events import Defined, Event, Record
from agentd.base.redaction import MARKER, first_marker
from agentd.base.text import clip, shared_start
from agentd.base.values import Json, as_text
from agentd.workflow.cel import wary_of
from agentd.workflow.computing import outcome_of
from agentd.workflow.context import WORTH_RETRYING, Readings, Redact
from agentd.workflow.definition import Workflow
from agentd.workflow.definition import recorded as workflow_from
from agentd.workflow.execution import Execution, Input
from agentd.workflow.node import AFRESH, HELD_UP, MARKERS, QUEUED, REDACTED
from agentd.workflow.retrying import definition_in
from agentd.workflow.state import Run

Milestone = tuple[type[Event], str]

_ABSENT = "(absent)"


def first_difference(run_id: str, records: list[Record], workflow: Workflow, config: events.RunConfig) -> str | None:
    """How the run would first go otherwise under this definition, in words, or `None` if it would not.

    The recorded outcomes are fed in at their recorded times, so nothing is called.

    A run that is resumed in the middle of an advance may take steps that were ready together in another order.
    Its journal says when it was idle, but not whether that was a restart, so both are tried.
    A run that was retried under another definition is replayed from there: what came before is taken as recorded.
    """
    first = _last_redefinition(records)
    added = _new_retries(workflow_from(definition_in(records).workflow), workflow)
    workflow = _without_retry(workflow, added) if added else workflow
    today = Defined(workflow.source, config)

    def difference(resumes: bool) -> str | None:
        run = Run.fold(run_id, records[:first]) if first else Run(run_id, Record(records[0].at, today))
        with closing(_replayed(run, workflow, today, records, resumes)) as replayed:
            return _compare(records[first:], replayed)

    return (difference(resumes=False) and difference(resumes=True)) or _tried_again(records[first:], added)


def _new_retries(then: Workflow, today: Workflow) -> list[tuple[str, ...]]:
    """The places of the steps that have gained a `retry`. It changes their keys, but nothing else until they fail."""
    without = {place for place, step in then.walk() if step.retry is None}
    return [place for place, step in today.walk() if step.retry and place in without]


def _without_retry(workflow: Workflow, places: list[tuple[str, ...]]) -> Workflow:
    source = deepcopy(workflow.source)
    for place in places:
        del reduce(getitem, place, source)["retry"]
    return workflow_from(source)


def _tried_again(records: list[Record], places: list[tuple[str, ...]]) -> str | None:
    retried = {(place[1], place[-1]) for place in places}
    for event in (record.event for record in records):
        if isinstance(event, events.StepEnded) and event.status in WORTH_RETRYING and not event.final:
            names = event.key.split("/")
            if (names[0], names[-1]) in retried:
                return f"the step {event.key} ended as {event.status}, and would now be tried again"
    return None


def _last_redefinition(records: list[Record]) -> int:
    """The place of the latest retry that changed the run's definition, or else 0."""
    place, defined = 0, records[0].event
    for at, record in enumerate(records):
        if isinstance(record.event, events.Retried) and record.event.defined != defined:
            place, defined = at, record.event.defined
    return place


def _compare(recorded: list[Record], replayed: Iterable[Record]) -> str | None:
    unseen = dict(_named(recorded))
    has_ended = isinstance(recorded[-1].event, events.RunEnded)
    for name, record in _named(replayed):
        if name not in unseen:  # Unless the recorded run has ended, it may just not have come this far.
            return f"{name} is new" if has_ended else None
        if difference := _differ(_comparable(unseen.pop(name)), _comparable(record), ""):
            return f"{name} differs at {difference}"
    return next((f"{name} was recorded, and is not reached now" for name in unseen), None)


def _replayed(
    run: Run, workflow: Workflow, today: Defined, records: list[Record], resumes: bool
) -> Generator[Record, None, None]:
    """Goes only as far at each moment as the recorded run did, which may have been queued, or cancelled."""
    requested = {each.event.key for each in records if isinstance(each.event, events.Requested)}
    new_execution = partial(
        Execution,
        run,
        workflow,
        redact=_as_redacted_in(records),
        computes_apart=requested.__contains__,
        readings=_readings_in(records[run.length :]),
    )
    execution = new_execution()
    owed = Counter[Milestone | None]()
    """How much more often the recorded run had come to each milestone by now."""
    try:
        for record in records[run.length :]:
            event = record.event
            if isinstance(event, events.Retried):
                if not run.ended:
                    return
                execution.close()
                execution, event = new_execution(), replace(event, defined=today)
                owed.clear()
            if isinstance(event, events.Refreshed):
                event = event.started
            if isinstance(event, events.RunStarted):
                with wary_of(Run.fold(run.id, records).markers):
                    event = workflow.restarted(event, run.config.vars)
            if isinstance(event, events.Idled) and resumes and execution.is_ready:
                execution.close()
                execution = new_execution(recovers=False)
            if isinstance(event, events.Resolved) and isinstance(run.work.get(event.key), effects.Compute):
                while execution.is_ready and not run.node(event.key).computation:  # It has just been resumed.
                    for made in execution.advance(None, record.at, stride=1).records:
                        owed[_milestone(made.event)] -= 1
                        yield made
                event = _computed_again(run, event)
            if _is_input(event, run):
                assert isinstance(event, Input)
                yield from execution.accept(event, record.at)
                continue
            if milestone := _milestone(event):
                owed[milestone] += 1
            while execution.is_ready and milestone and owed[milestone] > 0:
                for made in execution.advance(None, record.at, stride=1).records:
                    owed[_milestone(made.event)] -= 1
                    yield made
                for key, work in list(run.work.items()):
                    if isinstance(work, effects.ScreenCalls) and key not in requested:  # Its calls were asked singly.
                        execution.accept(events.Resolved(key, outcomes.Done([])), record.at)
    finally:
        execution.close()


def _computed_again(run: Run, recorded: events.Resolved) -> events.Resolved:
    """Today's definition may compute something else. A failure stands, since it may have been for lack of time."""
    if (computation := run.node(recorded.key).computation) is None or isinstance(recorded.outcome, outcomes.Failure):
        return recorded
    with wary_of(run.markers):
        today = replace(recorded, outcome=outcome_of(computation))
    return recorded if first_marker(recorded, run.markers) and _hides(recorded, today) else today


def _readings_in(records: list[Record]) -> Readings:
    """A replay may take a step sooner than the run did, which was queued. A retry comes to a key again."""
    noted: dict[str, deque[Json]] = defaultdict(deque)
    for event in (record.event for record in records):
        if isinstance(event, events.Noted) and AFRESH in event.key:
            noted[event.key].append(event.value)
    return lambda key: noted[key].popleft() if noted[key] else None


def _as_redacted_in(records: list[Record]) -> Redact:
    """A replay knows no secrets. Where the run computed one, it takes the recorded event, if the rest is the same."""
    redacted: dict[tuple[type, str], list[Event]] = defaultdict(list)

    def place(event: Event) -> tuple[type, str]:
        return type(event), event.name if isinstance(event, events.Assigned) else getattr(event, "key", "")

    for note, record in pairwise(records):
        if place(note.event) == (events.Noted, REDACTED):
            redacted[place(record.event)].append(record.event)
    return lambda event: next((old for old in redacted.get(place(event), ()) if _hides(old, event)), event)


def _hides(redacted: Event, event: Event) -> bool:
    """Whether they are the same, but for whatever stands in place of each marker."""
    marked, text = (as_text(each).replace('"', "") for each in (redacted, event))  # A number, once marked, is text.
    first, *between, last = MARKER.split(marked)
    at = len(first)
    for piece in between:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text.startswith(first) and text[at:].endswith(last)


def _milestone(event: Event) -> Milestone | None:
    if isinstance(event, events.Requested | events.StepStarted | events.StepEnded):
        return type(event), event.key
    return (type(event), "") if isinstance(event, events.RunEnded) else None


def _is_input(event: Event, run: Run) -> bool:
    match event:
        case events.Resolved():
            return run.is_pending(event.key)
        case events.Requested():
            return event.key.rpartition("/")[0] in run.work
        case events.Signalled():
            return not event.returned
        case events.Steered():
            return not event.by_owner
        case events.Noted():
            return event.key == MARKERS or event.key.endswith((HELD_UP, QUEUED))
    return isinstance(event, events.RunStarted | events.Idled | events.ClockSet | events.Cancelled | events.Retried)


def _named(records: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    """Those that are compared, each by a name that is the same in any execution. A retry comes to a key again."""
    times = Counter[str]()
    for name, record in _described(records):
        times[name] += 1
        yield name if times[name] == 1 else f"{name} (try {times[name]})", record


def _described(records: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    offers = Counter[str]()
    for record in records:
        match record.event:
            case events.Requested(key, effect) if not isinstance(effect, effects.ListTools | effects.ScreenCalls):
                yield f"the effect {key}", record
            case events.StepEnded(key, status) if status not in ("cancelled", "pruned"):
                yield f"the step {key}", record
            case events.Offered(key):
                offers[key] += 1
                yield f"the offer of tools to {key} (number {offers[key]})", record
            case events.RunEnded():
                yield "the run", record


def _comparable(record: Record) -> Json:
    event = record.event
    plain = msgspec.json.decode(msgspec.json.encode(event.effect if isinstance(event, events.Requested) else event))
    plain.pop("provenance", None)  # It follows from what is compared, and not every release recorded it.
    if "until" in plain:
        plain["seconds"] = _Near(round(plain.pop("until") - record.at, 3))
    # These come from the clock, or from what is compared anyway, and not every release recorded them.
    if isinstance(event, events.Requested) and isinstance(event.effect, effects.AskModel):
        plain.pop("shape", None)
        for message in plain["messages"]:
            message.pop("time", None)
    if isinstance(event, events.Requested) and isinstance(event.effect, effects.AskPerson):
        plain.pop("calls", None)
        plain.pop("digest", None)
    if isinstance(event, events.Offered):
        plain["tools"] = sorted((tool for tool in plain["tools"] if not tool.get("idle")), key=itemgetter("name"))
        for tool in plain["tools"]:
            tool.pop("read_only", None)
    return plain


class _Near(float):
    """Equal to within what rounding can move it."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and abs(self - other) < 0.002

    __hash__ = float.__hash__


def _differ(old: Json, new: Json, path: str) -> str | None:
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(f"{path}.{key}", old.get(key, _ABSENT), new.get(key, _ABSENT)) for key in old | new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [(f"{path}[{place}]", *pair) for place, pair in enumerate(zip(old, new, strict=True))]
    elif old == new and isinstance(old, bool) == isinstance(new, bool):
        return None
    else:
        before, after = (as_text(float(each) if isinstance(each, _Near) else each) for each in (old, new))
        skipped = max(0, shared_start(before, after) - 40)
        ellipsis = "…" if skipped else ""
        shown = [ellipsis + clip(each[skipped:], 160) for each in (before, after)]
        return f"{path.removeprefix('.')}: it was {shown[0]!r}, and is now {shown[1]!r}"
    return next(filter(None, (_differ(before, after, at) for at, before, after in pairs)), None)
