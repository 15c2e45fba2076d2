"""The limits that the Rust agentd's configs set, as a run meets them."""

import pytest

from agentd.base.messages import Assistant, System, ToolCall, ToolResult, User, weight
from agentd.base.outcomes import Overflow
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.testing import ScriptedModel
from agentd.workflow.agent.compaction import Reduction
from agentd.workflow.agent.pager import ResultPager
from tests.support.flows import HANG, body, run, sleep, tool
from tests.support.models import Caller, endpoint
from tests.support.settings import JOB, settings

SUBAGENT = {"kind": "subagent", "instruction": "Help."}


def test_the_total_counts_subagents_that_have_ended_and_holds_across_a_crash():
    flow = run(SUBAGENT, SUBAGENT, sleep("1s"), SUBAGENT, replies="abc", limits={"subagents": {"total": 2}})
    assert "limits.subagents.total" in flow.crash().after(2).error
    assert len(flow.work) == 2


def test_the_step_timeout_bounds_a_step_that_has_none():
    flow = run(tool(), replies=[HANG], limits={"step_timeout": "10s"})
    assert "timed out after 10s" in flow.after(11).error


@pytest.mark.parametrize(
    "step", [tool(timeout="1m"), sleep("1m"), {"kind": "foreach", "over": [1], "body": body(sleep("1m"))}]
)
def test_the_step_timeout_spares_a_step_with_its_own_and_those_that_wait(step):
    assert not run(step, replies=[HANG], limits={"step_timeout": "10s"}).after(30).ended


def test_max_parallel_turns_bounds_the_conversations():
    found = settings(*JOB, "--listen", "http://127.0.0.1:1", "--agent.max_parallel_turns", "2")
    assert WorkflowRegistry(found, "Go.").conversation.workflow.concurrency.max_runs == 2


def untouched(keep_last):
    """How many of the latest of 80 messages a compaction leaves as they are, and the share of the room it leaves."""
    messages = [System("Be good."), User("Work.")]
    for number in range(40):
        messages += [Assistant("", (ToolCall(f"c{number}", "read", "{}"),)), ToolResult(f"c{number}", "r" * 4000)]
    size = sum(map(weight, messages))
    reduction = Reduction(messages, [1], 0, Overflow(size, size - 99), 1, ResultPager(2**16, True), keep_last)
    after = reduction.transcript([])
    left = sum(weight(messages[each] if isinstance(each, int) else each) for each in after)
    return len(messages) - 1 - max([*reduction.shrunk, *reduction.dropped]), left / size


def test_keep_last_leaves_the_latest_messages_whole():
    assert untouched(0)[0] < 38 <= untouched(38)[0]


def test_keep_last_gives_way_when_they_would_fill_the_window():
    assert untouched(1000)[1] <= 0.76


@pytest.mark.parametrize(("compact_at", "room"), [(None, 8000), (0.5, 5000)])
def test_compact_at_is_the_share_of_the_window_that_a_prompt_may_take(compact_at, room):
    with ScriptedModel([]) as server:
        caller = Caller(endpoint(server.url, context_window=10_000, compact_at=compact_at))
        assert caller.ask((System("Be good."), User("word " * 20_000))).room == room
