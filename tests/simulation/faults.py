"""Lives one seed's life untroubled, and then again with a fault at each piece of its work in turn.

The runs either wait the fault out, or fail and are retried by an operator. The outside checks throughout that nothing
finished is done again, that a repeat has its first key, and that a call in doubt is repeated only if the plan said so.
Inline effects and waits need only the store, whose failure is a crash.
"""

import re
from functools import partial

from agentd.app.simulator.life import Happening, begin_life
from agentd.base import effects, events, outcomes
from agentd.base.outages import Outage
from agentd.journal.reports import RunFilter
from agentd.runtime.runs import retries
from tests.simulation.audit import assert_same_ends
from tests.simulation.crashes import lived, seeded
from tests.simulation.generator import generate, generate_steady, generate_untimed
from tests.simulation.outside import SeededOutside
from tests.support.world import checked_settings, now


def simulate_faults(seed):
    """Raises `AssertionError`, or returns how many faults were survived.

    A steady workflow must end as it did untroubled, whatever the fault. One with races and `on_error` must do so after
    an outage that takes no time. Beyond that, ends rightly differ: a delay loses a race, `on_error: continue` lets a
    failure through, and a timeout stands still until a parked call has been answered.
    """
    with seeded(seed):
        return (
            _at_each_call(SteadyOutside, seed, generate_steady(seed), [Waiting, Retrying])
            + _at_each_call(TroubledOutside, seed, generate_untimed(seed), [Blip])
            + _at_each_call(TroubledOutside, seed, generate(seed), [Waiting, Retrying], must_end_the_same=False)
        )


def _at_each_call(outside_kind, seed, raw_settings, fault_kinds, must_end_the_same=True):
    new_outside = partial(outside_kind, seed, checked_settings(**raw_settings))
    untroubled = new_outside(Fault(None))
    expected = now(lived(begin_life(untroubled), end_of=_end_of))
    for number in range(untroubled.calls):
        for kind in fault_kinds:
            outside = new_outside(kind(number))
            try:
                found = now(lived(begin_life(outside), end_of=_end_of))
                assert outside.calls > number, "the fault never came"
                if must_end_the_same:
                    assert_same_ends(found, expected)
                    assert outside.changes == untroubled.changes, "a change was lost, or made twice"
            except Exception as error:
                error.add_note(f"With {kind.__name__} at call {number}, in a {type(outside).__name__}.")
                raise
    return untroubled.calls * len(fault_kinds)


def _end_of(run):
    return run.ended.status, run.ended.output, run.ended.usage, run.ended.steps


class TroubledOutside(SeededOutside):
    """An outside with one `Fault`, which counts the work that it is given and the changes that are made."""

    def __init__(self, seed, settings, fault):
        super().__init__(seed, settings)
        self.calls = self.changes = 0
        self._fault = fault

    async def perform(self, life, work):
        outcome = self._fault.outcome(self.calls, work.effect, self.now)
        self.calls += 1
        return (outcome, self.now + self._fault.seconds) if outcome else await super().perform(life, work)

    async def note_arrival(self, life, work, outcome):
        is_refused = isinstance(outcome, outcomes.ToolOutput) and outcome.error == "refused"
        self.changes += work.effect.is_a_change(outcome) and not is_refused
        await super().note_arrival(life, work, outcome)

    async def happenings(self, life):
        others = await super().happenings(life)
        is_idle = not (others or life.has_work or life.simulated.next_alarm)
        return others + self._fault.recovery(life, is_idle)


class SteadyOutside(TroubledOutside):
    """Nothing fails by chance, and no answer depends on when, or in which attempt, it was asked for."""

    subagent_modes = "sync", "warm"

    def chance(self, *what):
        luck = super().chance(re.sub(r"\d{10}\.\d+|#\d+/", "", repr(what)))
        return {"luck": 0.2 + 0.8 * luck, "verdict": 0}.get(what[0], luck)


class Fault:
    """From the work with the number `first`, all work fails, until a minute after nothing else is left to happen."""

    seconds = 0.001

    def __init__(self, first):
        self._first = first
        self._is_on = False

    def outcome(self, number, effect, at):
        self._is_on |= number == self._first
        return self.failure(effect, at) if self._is_on else None

    def failure(self, effect, at):
        """What the runtime gives a run that may not wait. No request reaches a URL or a peer."""
        match effect:
            case effects.AskModel():
                return outcomes.Failure("intelligence_unavailable", "down")
            case effects.CallTool() | effects.ReadResource():
                return outcomes.Failure("mcp_unavailable", "down")
            case effects.SendHttp() | effects.CallPeer():
                return outcomes.ToolOutput("the connection was refused", error="refused")
            case effects.Compute():
                return outcomes.Failure("failed", "its process died")
        raise AssertionError(f"no fault is known for {effect}")

    def recovery(self, life, is_idle):
        return [Happening(life.outside.now + 60, partial(self._end, life))] if self._is_on and is_idle else []

    async def _end(self, life):
        self._is_on = False
        await _wake_parked_runs(life)
        await _retry_failed_runs(life)


class Retrying(Fault):
    """No run may wait, so each fails."""


class Waiting(Fault):
    """A run parks on the model or a server. It fails on any other work."""

    def failure(self, effect, at):
        return _outage(effect, at) or super().failure(effect, at)


class Blip(Fault):
    """One call finds the model or its server down, and that is back at the same instant."""

    seconds = 0

    def outcome(self, number, effect, at):
        return _outage(effect, at) if number == self._first else None

    def recovery(self, life, is_idle):
        return [Happening(0, partial(_wake_parked_runs, life))] if life.runs.waiters.topics("outage") else []


def _outage(effect, at):
    if isinstance(effect, effects.AskModel | effects.ServerRequest):
        return outcomes.Unavailable(Outage("model" if isinstance(effect, effects.AskModel) else "mcp:box", "down", at))
    return None


async def _wake_parked_runs(life):
    for name in life.runs.waiters.topics("outage"):
        for run_id, key in life.runs.waiters.on("outage", *name):
            await life.runs.post(run_id, events.Resolved(key, outcomes.Done()))


async def _retry_failed_runs(life):
    for summary in (await life.runs.page(RunFilter(status="unsuccessful", workflow="main"), None)).runs:
        planned = await retries.plan(life.runs, summary, "operator")
        assert not any(each.plan.repeats for each in planned)
        life.outside.in_doubt -= {call.idempotency_key for each in planned for _, call in each.plan.in_doubt}
        await retries.carry_out(life.runs, planned)
