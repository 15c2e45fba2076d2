"""The Temporal workflows: their histories stay short, and those of earlier releases still replay.

To add the history of a workflow with a new name, run `python -m tests.fleet.test_workflows`.
"""

import asyncio
import json
import re
import socket
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from agentd.base.outcomes import ToolOutput
from agentd.fleet import workflows
from agentd.fleet.temporal import CONVERTER
from tests.support import durable
from tests.support.fleet import FleetSupervisor
from tests.support.flows import Flow, body, chain, tool
from tests.support.temporal import DevServer, shared_server

HISTORIES = Path(__file__).with_name("formats")


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["agentd.run.1", "agentd.ask.1"])
async def test_a_history_that_was_released_still_replays(name):
    ours = [workflows.RunWorkflow, workflows.AskWorkflow]
    replayer = Replayer(workflows=ours, workflow_runner=UnsandboxedWorkflowRunner(), data_converter=CONVERTER)
    text = (HISTORIES / f"{name}.json").read_text()
    assert (await replayer.replay_workflow(WorkflowHistory.from_json(name, text))).replay_failure is None


@pytest.mark.slow
@pytest.mark.parametrize("parallel", [1, 3], ids=["in turn", "never at rest"])
def test_a_long_run_goes_on_in_new_histories_and_repeats_nothing(request, monkeypatch, parallel):
    temporal = shared_server(request)
    monkeypatch.setattr(workflows, "LONG_HISTORY", 20)
    monkeypatch.setattr(Flow, "engine", lambda settings: FleetSupervisor(settings, temporal.address))
    calls = []

    async def perform(supervisor, run, key, call, ask):
        calls.append(number := call.arguments["n"])
        await asyncio.sleep(0.05 * (number % 3))
        return ToolOutput(json.dumps(call.arguments))

    monkeypatch.setattr(FleetSupervisor, "_perform", perform)
    each = {"kind": "foreach", "over": list(range(40)), "batch": {"parallel": parallel}}
    flow = Flow(chain(each | {"body": body(tool(args={"n": "{{item}}"}))}))
    with closing(flow.supervisor):
        assert flow.output == [{"n": number} for number in range(40)]
        assert sorted(calls) == list(range(40))
        histories = temporal.histories(flow.supervisor.replica.temporal.queue)
    lengths = [len(each.events) for each in histories if each.workflow_id.endswith(flow.id)]
    assert len(lengths) > 1
    assert max(lengths) < 7 * 20


def histories(site):
    """Of a run that makes a call, sleeps and takes a signal, and of the commands that steer it."""
    site.with_bank()
    site.configure(
        durable.chain("w", durable.tool("pay", "rent"), {"kind": "sleep", "duration": "1s"}, durable.wait("go"))
    )
    site.daemon()
    site.until("waiting", run := site.start("w"))
    site.runs("signal", "go", "--run", run)
    site.until("completed", run)
    return site.histories()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        DevServer() as temporal,
        durable.FleetSite(Path(folder), temporal) as made,
    ):
        for history in histories(made):
            name = history.events[0].workflow_execution_started_event_attributes.workflow_type.name
            if "election" not in name and not (path := HISTORIES / f"{name}.json").exists():
                text = json.dumps(history.to_json_dict(), separators=(",", ":"))
                path.write_text(re.sub(rf"\b{re.escape(socket.gethostname())}\b", "replica", text) + "\n")
