"""Running a definition against what another run recorded, to see whether it would do the same."""

from collections.abc import Iterator

import msgspec

from agentd.base import effects, events
from agentd.base.events import Defined, Event, Record
from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.workflow.definition import Workflow
from agentd.workflow.execution import Execution, Input
from agentd.workflow.state import Run

Milestone = tuple[type[Event], str]

_ABSENT = "(absent)"


def first_difference(run_id: str, records: list[Record], workflow: Workflow, rules: events.Rules) -> str | None:
    """The recorded outcomes are fed in at their recorded times, so nothing is called."""
    execution = Execution(Run(run_id, Record(records[0].at, Defined(workflow.source, rules))), workflow)
    expected = {key: record for record in records if (key := _identity(record.event))}
    unseen = dict(expected)
    try:
        for record in _replayed(execution, workflow, records):
            if (key := _identity(record.event)) is None:
                continue
            if key not in expected:  # Unless the recorded run has ended, it may just not have come this far.
                return f"{key[0]} {key[1]} is new" if ("the run", "") in expected else None
            if difference := _differ(_comparable(expected[key]), _comparable(record), ""):
                return f"{' '.join(key).strip()} differs at {difference}"
            unseen.pop(key, None)
    finally:
        execution.close()
    return next((f"{' '.join(key).strip()} was recorded, and is not reached now" for key in unseen), None)


def _replayed(execution: Execution, workflow: Workflow, records: list[Record]) -> Iterator[Record]:
    """Goes only as far at each moment as the recorded run did, which may have been queued, or cancelled."""
    run, reached = execution.run, set[Milestone | None]([None])
    for record in records[1:]:
        event = record.event
        if isinstance(event, events.RunStarted):
            event = workflow.restarted(event, run.rules.vars)
        if _is_input(event, run):
            assert isinstance(event, Input)
            yield from execution.accept(event, record.at)
            continue
        while execution.is_ready and _milestone(event) not in reached:
            for made in execution.advance(None, record.at, stride=1).records:
                reached.add(_milestone(made.event))
                yield made


def _milestone(event: Event) -> Milestone | None:
    if isinstance(event, events.Requested | events.StepEnded):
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
    return isinstance(event, events.RunStarted | events.Steered | events.Idled | events.Cancelled)


def _identity(event: Event) -> tuple[str, str] | None:
    match event:
        case events.Requested(key, effect) if not isinstance(effect, effects.ListTools):
            return "the effect", key
        case events.StepEnded(key, status) if status not in ("cancelled", "pruned"):
            return "the step", key
        case events.Offered(key, tools):
            return "the offer of tools to", f"{key} ({len(tools)})"
        case events.RunEnded():
            return "the run", ""
    return None


def _comparable(record: Record) -> Json:
    event = record.event
    plain = msgspec.json.decode(msgspec.json.encode(event.effect if isinstance(event, events.Requested) else event))
    if "until" in plain:
        plain["seconds"] = _Near(round(plain.pop("until") - record.at, 3))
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
        same = next(
            (at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]),
            min(len(before), len(after)),
        )
        shown = ["…" * (same > 40) + clip(each[max(0, same - 40) :], 160) for each in (before, after)]
        return f"{path.removeprefix('.')}: it was {shown[0]!r}, and is now {shown[1]!r}"
    return next(filter(None, (_differ(before, after, at) for at, before, after in pairs)), None)
