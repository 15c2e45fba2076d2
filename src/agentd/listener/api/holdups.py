"""Why a task that is under way shows nothing new, and until when."""

from collections.abc import Mapping, Sequence

from agentd.base.effects import AskModel, AwaitRecovery, Effect, Sleep
from agentd.base.events import Abandoned, Record, Requested, Resolved
from agentd.base.outages import in_words
from agentd.base.text import clip
from agentd.base.times import timestamp
from agentd.runtime.runs.drafts import Draft, Pulse
from agentd.runtime.runs.views import Holdup
from agentd.runtime.settings.root import Settings
from agentd.workflow.context import BUDGET

_QUIET = 3
"""A model that has sent nothing for fewer seconds holds nothing up."""
_LONGEST_CAUSE = 500


def holdup(records: Sequence[Record], drafts: Mapping[str, Draft], settings: Settings, now: float) -> Holdup | None:
    """`drafts` are by the keys of the run's model calls."""
    for key, (since, effect) in pending(records).items():
        match effect:
            case AwaitRecovery(outage):
                why = f"waiting for {in_words(outage.dependency)}: {clip(outage.cause, _LONGEST_CAUSE)}"
                if outage.retry_at > now:
                    return _holdup(why, outage.since, "it is asked again at", outage.retry_at)
                parked = next(each.at for each in records if _is_parking(each))
                return _holdup(why, outage.since, "it is asked until about", parked + settings.outage_limit)
            case Sleep(until) if BUDGET in key:
                return _holdup("the budget is spent", since, "it goes on at", until)
            case Sleep(until, is_timeout=False):
                return _holdup("asleep", since, "it wakes at", until)
            case AskModel(model=name):
                model = settings.intelligence.named().get(name, settings.intelligence)
                if found := _of_model_call(drafts[key].pulse if key in drafts else Pulse(since), model.timeout, now):
                    return found
    return None


def _of_model_call(pulse: Pulse, timeout: float, now: float) -> Holdup | None:
    asked, failed = pulse.at + pulse.delay, f"the model's last try failed: {clip(pulse.error, _LONGEST_CAUSE)}"
    if asked > now:
        return _holdup(failed, pulse.at, "it is asked again at", asked)
    if not pulse.error and now - asked < _QUIET:
        return None
    why = failed if pulse.error else "the model is sending nothing"
    return _holdup(why, pulse.at, "if it stays silent, it is asked again at", asked + timeout)


def _holdup(why: str, since: float, then: str, until: float) -> Holdup:
    return Holdup(why, timestamp(since), then, timestamp(until))


def pending(records: Sequence[Record]) -> dict[str, tuple[float, Effect]]:
    """Each effect that has no outcome yet, and when it was asked for."""
    found = {}
    for record in records:
        match record.event:
            case Requested(key, effect):
                found[key] = record.at, effect
            case Resolved(key) | Abandoned(key):
                found.pop(key, None)
    return found


def _is_parking(record: Record) -> bool:
    return isinstance(record.event, Requested) and isinstance(record.event.effect, AwaitRecovery)
