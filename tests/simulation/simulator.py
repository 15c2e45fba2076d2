"""Lives one seed's life whole, and then again from just before and just after each of its writes."""

import re
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import count
from unittest.mock import patch

from agentd.app.cases.crashes import WatchedStore
from agentd.base import effects, events, outcomes
from agentd.journal.reports import RunFilter
from agentd.journal.summary import Lineage
from agentd.workflow.replay import first_difference
from agentd.workflow.state import Run
from tests.simulation.generator import generate
from tests.simulation.outside import Outside, identity, says_repeat
from tests.support.world import EPOCH, Supervisor, checked_settings, now

_DOWNTIME = 7200
"""Longer than every timer, and than a run's deadline."""


@contextmanager
def seeded(seed):
    ids = (f"run{number:06}" for number in count())
    stride = (2, 5, 500, 500)[seed % 4]  # A short one puts writes in the middle of what is usually one advance.
    with (
        patch("agentd.runtime.runs.manager.new_run_id", ids.__next__),
        patch("agentd.workflow.execution.STRIDE", stride),
    ):
        yield


def simulate(seed):
    """Raises `AssertionError`, or returns how many crashes were survived."""
    settings = checked_settings(**generate(seed))
    with seeded(seed):
        whole = Life(settings, (), Outside(seed))
        expected = whole.live()
        crashes = [(*crash, 0) for crash in whole.crashes] + [(*crash, _DOWNTIME) for crash in whole.crashes[::5]]
        for moment, written, outside, downtime in crashes:
            life = Life(settings, written, outside.snapshot(), downtime)
            try:
                outcome = life.live()
                # Downtime fires timers, and a restart may give a lone slot to another run: both change what happens.
                if not (downtime or life.has_lasting_doubt or settings.limits.max_runs == 1):
                    assert outcome == expected, f"it gave {outcome - expected}\nand not {expected - outcome}"
            except Exception as error:
                error.add_note(f"After a crash {moment}, and {downtime}s down.")
                raise
    return len(crashes)


class Life(WatchedStore):
    """A supervisor and its store, from a given state until nothing is left to do."""

    def __init__(self, settings, written, outside, downtime=0):
        super().__init__(self._at_moment)
        now(self.restore(written))
        outside.now += downtime
        self.crashes = []
        """For each moment at which it could have crashed, what would have been left."""
        self.has_lasting_doubt = False
        self._outside = outside
        self._on_save = []
        self._in_flight = {}
        self._supervisor = Supervisor(settings, self, outside.now)
        self._runs = self._supervisor.runs

    def _at_moment(self, moment, is_saved):
        while is_saved and self._on_save:
            self._on_save.pop()()
        self.crashes.append((moment, self.written, self._outside.snapshot()))

    def live(self):
        outside = self._outside
        while True:
            for run, key, effect in self._supervisor.settle():
                at, outcome = self._begin(run, key, effect)
                self._in_flight[run, key] = at, partial(self._finish, run, key, effect, outcome)
            if not (agenda := list(self._agenda())):
                return self._audit()
            at, act = min(agenda, key=lambda entry: entry[0])
            self._runs.now = outside.now = max(at, outside.now)
            act()
            if outside.chance("save", at) < 0.3:  # As when `agentd runs` writes, or no slot is free.
                self._supervisor.save()

    def _begin(self, run, key, effect):
        """When the work ends, and how."""
        return self._outside.due_at(identity(run, key)), self._outside.begin(run, key, effect)

    def _agenda(self):
        outside = self._outside
        if (alarm := self._supervisor.alarm) is not None:
            yield alarm, lambda: None
        yield from (entry for (run, key), entry in self._in_flight.items() if run.is_pending(key))
        if self._supervisor.triggers.listening("signal", "go") and len(outside.signals) < 1 + outside.seed % 2:
            yield EPOCH + 1.5 + len(outside.signals), self._signal
        for head in list(self._runs.live.values()):
            run = now(self._runs.loaded(head.id))
            if outside.seed % 3 == 0 and not self._letters_to(run):  # One that may come before any wait.
                yield run.started_at + 0.005, partial(self._send_letter, run)
            for key, wait in head.waits.items():
                what = identity(run, key)
                if isinstance(wait, effects.AwaitSignal):
                    yield outside.due_at(what), partial(self._send_letter, run)
                elif isinstance(wait, effects.AskPerson) and "Run it again?" in wait.question:
                    yield 0, partial(self._decide, run, key, "approved")
                elif isinstance(wait, effects.AskPerson) and wait.until > outside.now:
                    verdict = "approved" if outside.chance("verdict", what) < 0.8 else "rejected"
                    yield outside.due_at(("ask", what)), partial(self._decide, run, key, verdict)

    def _finish(self, run, key, effect, outcome):
        self._supervisor.post(run.id, events.Resolved(key, outcome))
        self._on_save.append(partial(self._outside.answered, identity(run, key), effect, outcome))

    def _signal(self):
        number = len(self._outside.signals) + 1
        now(self._supervisor.triggers.signal(events.Signalled("go", "operator", number), None, Lineage()))
        self._on_save.append(partial(self._outside.signals.append, f"signal {number}"))

    def _letters_to(self, run):
        return [number for run_id, number in self._outside.letters if run_id == run.id]

    def _send_letter(self, run):
        number = len(self._letters_to(run))
        now(self._supervisor.triggers.signal(events.Signalled("letter", "operator", number), run.id, Lineage()))
        self._on_save.append(partial(self._outside.letters.append, (run.id, number)))

    def _decide(self, run, key, verdict):
        decision = events.Resolved(key, outcomes.Decision(verdict, True))
        self._supervisor.post(run.id, decision)
        self._on_save.append(partial(self._outside.decisions.append, (run.id, decision)))
        if verdict == "approved":
            self._on_save.append(partial(self._outside.permitted.add, identity(run, key)))

    def _audit(self):
        """Checks the stored runs against what the outside saw, and returns how each of them ended."""
        assert not self._runs.live, f"runs are stuck: {list(self._runs.live.values())}"
        journal, ends, labels = self._supervisor.journal, Counter(), []
        for run_id in sorted(each.id for each in now(journal.page(RunFilter(), None)).runs):
            run = Run.fold(run_id, records := now(journal.read(run_id)))
            self._audit_run(run, [record.event for record in records])
            entry = self._supervisor.instance.registry.entries[run.defined.workflow["name"]]
            difference = first_difference(run_id, records, entry.workflow, entry.config)
            assert difference is None, f"the replay of {run.started.inputs} differs: {difference}"
            label = run.started.inputs["label"]
            ends[_anonymous(repr((label, self._outcome_of(run))))] += 1
            labels += [label] * (entry.workflow.name == "main")
        loop = self._supervisor.instance.registry.entries["main"].workflow.steps.get("loop")
        loops = [f"loop {number + 1}" for number in range(loop.max_iterations if loop else 0)]
        assert sorted(labels) == loops + self._outside.signals, f"a trigger was lost or doubled: {labels}"
        return ends + Counter(map(repr, now(journal.items("memory/")).items()))

    def _outcome_of(self, run):
        return run.ended

    def _audit_run(self, run, story):
        assert "internal error" not in run.ended.error and run.ended.status != "deadline", run.ended
        decisions = [decision for run_id, decision in self._outside.decisions if run_id == run.id]
        for decision in decisions:
            assert story.count(decision) == decisions.count(decision), f"{decision} was lost"
        asked = {event.key: event.effect for event in story if isinstance(event, events.Requested)}
        waits = {key.removesuffix("/signal") for key, each in asked.items() if isinstance(each, effects.AwaitSignal)}
        read = [
            e.output for e in story if isinstance(e, events.StepEnded) and e.key in waits and e.status == "completed"
        ]
        letters = sorted([*read, *run.mailbox.get("letter", ())])
        assert run.cancelled or letters == self._letters_to(run), "a signal was lost or doubled"
        for event in story:
            if isinstance(event, events.Resolved) and isinstance(event.outcome, outcomes.InDoubt):
                call = asked[event.key]
                is_repeated = call.tool != "send" or says_repeat(call) or call.arguments.get("on_replay") == "ask"
                self.has_lasting_doubt |= not is_repeated


def _anonymous(text):
    return re.sub(r"run\d{6}", "RUN", text)
