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


def first_difference(run_id: str, records: list[Record], workflow: Workflow, rules: events.Rules) -> str | None:
    """The recorded outcomes are fed in at their recorded times, so nothing is called."""
    execution = Execution(Run(run_id, Record(records[0].at, Defined(workflow.source, rules))), workflow)
    expected = {key: record.event for record in records if (key := _identity(record.event))}
    unseen = dict(expected)
    try:
        for event in _replayed(execution, workflow, records):
            if (key := _identity(event)) is None:
                continue
            if key not in expected and key[0] == "the run":  # The recorded run is still under way.
                return None
            if key not in expected:
                return f"{key[0]} {key[1]} is new" if ("the run", "") in expected else None
            if difference := _differ(_comparable(expected[key]), _comparable(event), ""):
                return f"{' '.join(key).strip()} differs at {difference}"
            unseen.pop(key, None)
    finally:
        execution.close()
    return next((f"{' '.join(key).strip()} was recorded, and is not reached now" for key in unseen), None)


def _replayed(execution: Execution, workflow: Workflow, records: list[Record]) -> Iterator[Event]:
    run = execution.run
    for record, following in zip(records[1:], [*records[2:], None], strict=True):
        event = record.event
        if isinstance(event, events.RunStarted):
            event = workflow.restarted(event, run.rules.vars)
        is_own = isinstance(event, events.Requested) and event.key.rpartition("/")[0] not in run.work
        if isinstance(event, Input) and not is_own:
            yield from (each.event for each in execution.accept(event, record.at))
        # The run went on at this point only if what follows is of its own making.
        while execution.is_ready and (following is None or not _is_input(following.event, run)):
            yield from (each.event for each in execution.advance(None, (following or record).at).records)


def _is_input(event: Event, run: Run) -> bool:
    if isinstance(event, events.Resolved):
        return run.is_pending(event.key)
    return isinstance(event, events.Signalled | events.Idled | events.Cancelled)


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


def _comparable(event: Event) -> Json:
    plain = msgspec.json.decode(msgspec.json.encode(event.effect if isinstance(event, events.Requested) else event))
    if "until" in plain:  # A moment, to within what rounding and batching can move it.
        plain["until"] = _Near(plain["until"])
    return plain


class _Near(float):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and abs(self - other) < 1

    __hash__ = float.__hash__


def _differ(old: Json, new: Json, path: str) -> str | None:
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(f"{path}.{key}", old.get(key), new.get(key)) for key in old | new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [(f"{path}[{place}]", *pair) for place, pair in enumerate(zip(old, new, strict=True))]
    elif old == new:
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
