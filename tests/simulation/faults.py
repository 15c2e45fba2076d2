"""Lives one seed's life untroubled, and then again with an outage that begins at each of its calls in turn.

The runs either wait the outage out, or fail and are retried by an operator. `Outside` checks throughout that nothing
finished is done again, that a repeat has its first key, and that a call in doubt is repeated only if the plan said so.
"""

import re
from functools import partial

from agentd.base import effects, events, outcomes
from agentd.base.outages import Outage
from agentd.journal.reports import RunFilter
from agentd.runtime.runs import retries
from tests.simulation.generator import generate, generate_steady
from tests.simulation.outside import Outside
from tests.simulation.simulator import Life, seeded
from tests.support.world import checked_settings, now


def simulate_faults(seed):
    """Raises `AssertionError`, or returns how many faults were survived.

    Only a steady workflow must end as it did untroubled. In any other, a delay can rightly lose a race or a timeout,
    and `on_error: continue` lets a fault through.
    """
    faults = 0
    with seeded(seed):
        for is_steady in (True, False):
            settings = checked_settings(**(generate_steady if is_steady else generate)(seed))
            new_outside = partial(SteadyOutside if is_steady else Outside, seed)
            untroubled = TroubledLife(settings, new_outside(), first_fault=None)
            expected = untroubled.live()
            for number in range(untroubled.calls):
                for kind in (WaitingLife, RetryingLife):
                    life = kind(settings, new_outside(), number)
                    try:
                        outcome = life.live()
                        assert life.calls > number, "the fault never came"
                        if is_steady:
                            assert outcome == expected, f"it gave {outcome - expected}\nand not {expected - outcome}"
                            assert life.changes == untroubled.changes, "a change was lost, or made twice"
                    except Exception as error:
                        error.add_note(f"In a {kind.__name__} with a fault at call {number}. Steady: {is_steady}.")
                        raise
                    faults += 1
    return faults


class SteadyOutside(Outside):
    """Nothing fails by chance, and no answer depends on when, or in which attempt, it was asked for."""

    subagent_modes = "sync", "warm"

    def chance(self, *what):
        luck = super().chance(re.sub(r"\d{10}\.\d+|#\d+/", "", repr(what)))
        return {"luck": 0.2 + 0.8 * luck, "verdict": 0}.get(what[0], luck)


class TroubledLife(Life):
    """From the call numbered `first_fault`, every call meets `_fault`, until nothing else is left to happen."""

    def __init__(self, settings, outside, first_fault):
        super().__init__(settings, (), outside)
        self.calls = 0
        self.changes = 0
        self._first_fault = first_fault
        self._is_down = False

    def _begin(self, run, key, effect):
        self._is_down |= self.calls == self._first_fault
        self.calls += 1
        return (self._outside.now + 0.001, self._fault(effect)) if self._is_down else super()._begin(run, key, effect)

    def _finish(self, run, key, effect, outcome):
        self.changes += effect.is_a_change(outcome)
        super()._finish(run, key, effect, outcome)

    def _agenda(self):
        agenda = list(super()._agenda())
        return agenda or ([(self._outside.now + 60, self._recover)] if self._is_down else [])

    def _outcome_of(self, run):
        return run.ended.status, run.ended.output, run.ended.usage, run.ended.steps


class WaitingLife(TroubledLife):
    def _fault(self, effect):
        return outcomes.Unavailable(
            Outage("model" if isinstance(effect, effects.AskModel) else "mcp:box", "down", self._outside.now)
        )

    def _recover(self):
        self._is_down = False
        for name in self._runs.waiters.topics("outage"):
            for run_id, key in self._runs.waiters.on("outage", *name):
                self._supervisor.post(run_id, events.Resolved(key, outcomes.Done()))


class RetryingLife(TroubledLife):
    def _fault(self, effect):
        return outcomes.Failure(
            "intelligence_unavailable" if isinstance(effect, effects.AskModel) else "mcp_unavailable", "down"
        )

    def _recover(self):
        self._is_down = False
        for summary in now(self._runs.page(RunFilter(status="unsuccessful", workflow="main"), None)).runs:
            planned = now(retries.plan(self._runs, summary, "operator"))
            assert not any(each.plan.repeats for each in planned)
            self._outside.in_doubt -= {call.idempotency_key for each in planned for _, call in each.plan.in_doubt}
            now(retries.carry_out(self._runs, planned))
