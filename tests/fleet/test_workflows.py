"""A run's Temporal workflow: its history stays short, and that of an earlier release still replays.

A workflow with a new name needs a history in `formats/`, as `temporal workflow show --output json` gives it.
"""

from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from agentd.fleet import activity, rescue, workflows
from tests.support.flows import chain, sleep

pytestmark = pytest.mark.anyio
RELEASED = Path(__file__).with_name("formats") / "agentd.run.2.json"


@pytest.mark.slow
async def test_a_run_that_waits_often_goes_on_in_a_new_history(fleet, monkeypatch):
    monkeypatch.setattr(workflows, "LONG_HISTORY", 20)
    monkeypatch.setattr(activity, "SHORT_WAIT", 0)
    monkeypatch.setattr(rescue, "OVERDUE", float("inf"))
    monkeypatch.setattr(rescue, "LATE", float("inf"))
    [replica] = await fleet.of(1, chain(*[sleep("1s")] * 3))
    run = await fleet.start(replica)
    assert (await fleet.ending(run)).status == "completed"
    client = replica.engine._temporal.client
    latest = await client.get_workflow_handle(replica.workflow_id(run)).fetch_history()
    first = latest.events[0].workflow_execution_started_event_attributes.first_execution_run_id
    history = await client.get_workflow_handle(replica.workflow_id(run), run_id=first).fetch_history()
    assert history.events[-1].HasField("workflow_execution_continued_as_new_event_attributes")


async def test_a_history_that_was_released_still_replays():
    replayer = Replayer(workflows=[workflows.RunWorkflow], workflow_runner=UnsandboxedWorkflowRunner())
    result = await replayer.replay_workflow(WorkflowHistory.from_json("run", RELEASED.read_text()))
    assert result.replay_failure is None
