"""Resuming a run, from wherever its journal ends."""

from itertools import count
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from agentd.base.events import Record
from agentd.workflow.execution import Execution
from agentd.workflow.replay import first_difference
from agentd.workflow.state import Run
from tests.support.flows import Flow, body, chain, run, value, wait
from tests.support.temporal import local_only
from tests.support.world import now

HUMAN = {"kind": "human", "question": "Go?"}


def each(items, *steps):
    return {"kind": "foreach", "over": list(range(items)), "body": body(*steps)}


def branches(kind, **named):
    return {"kind": kind, "branches": {name: body(*steps) for name, steps in named.items()}}


def logged(entry):
    return value(entry, writes="log", mode="append")


def resumed_from_each_record(*steps):
    """The steps run in one advance. Each flow was crashed one record further into it."""
    for records in count(1):
        flow = Flow(chain(wait("begin"), *steps)).signal(None, "begin")
        runs = flow.supervisor.runs
        now(runs.admit())
        with patch("agentd.workflow.execution.STRIDE", 1):
            for _ in range(records):
                if not runs.ready:
                    return
                now(runs.advance(flow.id))
        yield flow.crash(down=5).go()


@local_only
@pytest.mark.parametrize(
    "steps",
    [
        [branches("parallel", a=[each(2, logged("a")), each(3, logged("b"))], b=[each(6, logged("c"))])],
        [branches("race", a=[each(3, logged("a")), value(1), value(1)], b=[each(3, logged("b")), value(2)])],
    ],
    ids=["parallel", "race"],
)
def test_a_crash_that_changes_the_order_of_data_steps_is_no_difference_in_a_replay(steps):
    outputs = set()
    for flow in resumed_from_each_record(*steps, value(["{{vars.log}}", "{{steps.s2.output}}"])):
        entry = flow.supervisor.instance.registry.entries["main"]
        assert first_difference(flow.id, flow.records, entry.workflow, entry.config) is None
        outputs.add(str(flow.output))
    assert len(outputs) > 1


@local_only
def test_a_wait_that_a_finish_gave_up_takes_no_signal_after_a_crash():
    early = {"w": wait(timeout=60), "h": HUMAN, "n": value(1), "end": {"kind": "finish", "depends_on": "n"}}
    later = {"kind": "parallel", "branches": {"early": {"steps": early}, "later": body(*[value(1)] * 4, wait())}}
    outputs = [flow.signal("mine").go().output["later"] for flow in resumed_from_each_record(later)]
    assert set(outputs) == {"mine"}


@local_only
def test_nothing_stays_pending_in_a_step_that_failed_just_before_a_crash():
    failing = [each(2, value(1)), {"kind": "fail"}]
    step = branches("parallel", asks=[each(1, each(1, each(1, HUMAN)))], fails=failing) | {"on_error": "continue"}
    waits = {tuple(flow.supervisor.runs.live[flow.id].waits) for flow in resumed_from_each_record(step, wait())}
    assert waits == {("s3/signal",)}


@local_only
def test_a_definition_that_can_no_longer_be_read_fails_only_its_own_run():
    first, *rest = (flow := run(wait())).records
    spoilt = Record(first.at, replace(first.event, workflow=first.event.workflow | {"name": "[redacted:KEY]"}))
    execution = Execution(Run.fold(flow.id, [spoilt, *rest]))
    execution.advance(None, first.at)
    assert execution.run.ended.status == "failed"
    assert "can no longer be read: name: '[redacted:KEY]' is not an id" in execution.run.ended.error
