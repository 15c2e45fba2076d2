"""Checks the runs in a store against what a seed's outside saw."""

import re
from collections import Counter
from typing import NamedTuple

from agentd.base import effects, events, outcomes
from agentd.journal.reports import RunFilter
from agentd.workflow.replay import first_difference
from agentd.workflow.state import Run
from tests.simulation.outside import is_unsafe, policy_of, says_repeat


class Audit(NamedTuple):
    ends: Counter
    """How each run ended, and what is in memory."""
    has_lasting_doubt: bool
    """Whether a call in doubt was not repeated, which rightly changes how its run ends."""


async def audit(life, end_of=lambda run: run.ended):
    """Raises `AssertionError`."""
    assert not life.runs.live, f"runs are stuck: {list(life.runs.live.values())}"
    journal, entries = life.simulated.journal, life.simulated.instance.registry.entries
    ends, labels, has_lasting_doubt = Counter(), [], False
    for run_id in sorted(each.id for each in (await journal.page(RunFilter(), None)).runs):
        run = Run.fold(run_id, records := await journal.read(run_id))
        story = [record.event for record in records]
        _check_nothing_was_lost(run, story, life.outside)
        has_lasting_doubt |= _has_lasting_doubt(story)
        entry = entries[run.defined.workflow["name"]]
        difference = first_difference(run_id, records, entry.workflow, entry.config)
        assert difference is None, f"the replay of {run.started.inputs} differs: {difference}"
        label = run.started.inputs["label"]
        ends[_anonymous(repr((label, end_of(run))))] += 1
        labels += [label] * (entry.workflow.name == "main")
    loop = entries["main"].workflow.steps.get("loop")
    loops = [f"loop {number + 1}" for number in range(loop.max_iterations if loop else 0)]
    assert sorted(labels) == loops + life.outside.signals, f"a trigger was lost or doubled: {labels}"
    memory = (await journal.items("memory/")).items()
    return Audit(ends + Counter(_anonymous(repr(each)) for each in memory), has_lasting_doubt)


def assert_same_ends(found, expected):
    assert found.ends == expected.ends, f"it gave {found.ends - expected.ends}\nand not {expected.ends - found.ends}"


def _check_nothing_was_lost(run, story, outside):
    assert "internal error" not in run.ended.error and run.ended.status != "deadline", run.ended
    decisions = [decision for run_id, decision in outside.decisions if run_id == run.id]
    for decision in decisions:
        assert story.count(decision) == decisions.count(decision), f"{decision} was lost"
    asked = _asked(story)
    waits = {key.removesuffix("/signal") for key, each in asked.items() if isinstance(each, effects.AwaitSignal)}
    ended = (event for event in story if isinstance(event, events.StepEnded) and event.status == "completed")
    letters = sorted([*(event.output for event in ended if event.key in waits), *run.mailbox.get("letter", ())])
    assert run.cancelled or letters == outside.letters_to(run), "a signal was lost or doubled"


def _has_lasting_doubt(story):
    asked = _asked(story)
    resolved = (event for event in story if isinstance(event, events.Resolved))
    calls = [asked[event.key] for event in resolved if isinstance(event.outcome, outcomes.InDoubt)]
    return any(
        is_unsafe(call) and not says_repeat(call) and policy_of(call).get("on_replay") != "ask" for call in calls
    )


def _asked(story):
    return {event.key: event.effect for event in story if isinstance(event, events.Requested)}


def _anonymous(text):
    return re.sub(r"run\d{6}|art-\w+", "RUN", text)
