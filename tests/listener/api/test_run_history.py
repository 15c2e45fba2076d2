"""The views of a run that went on after a failure, or was stopped, on the fake clock."""

from functools import partial

import pytest

from agentd.base.events import Cancelled, Steered, StepEnded
from agentd.base.outcomes import Failure
from agentd.listener.api.runs.history import RunHistory
from agentd.listener.api.runs.steps import Steps
from agentd.listener.api.runs.subagents import subagents
from agentd.listener.api.runs.transcript import entries_of
from agentd.runtime.runs.page_views import CallEntry, NoteEntry, ToldEntry
from tests.runtime.runs.test_retries import retry
from tests.support.flows import HANG, body, run, tool, value, wait
from tests.support.retrying import AGENT, BROKEN, calling
from tests.support.world import now

HELPER = {"kind": "subagent", "instruction": "Help."}
FAILS = {"kind": "fail", "message": "no"}
GOES_ON = {"on_error": "continue"}
REJECTED = Failure("failed", "HTTP 400")


def history_of(flow, records=None):
    summary = now(flow.supervisor.journal.summary(flow.id))
    return RunHistory(summary, records or flow.records, lambda: flow.supervisor.clock)


def steps_of(flow, records=None):
    history = history_of(flow, records)
    return Steps(history, history.workflow, partial(entries_of, history))


def outline(flow, key="s1"):
    def gist(entry):
        if isinstance(entry, CallEntry):
            return f"{entry.tool} {entry.state}"
        return entry.what if isinstance(entry, ToldEntry) else entry.status if isinstance(entry, NoteEntry) else "turn"

    return [gist(each) for each in entries_of(history_of(flow), key)]


def test_a_retried_agent_is_not_shown_as_told_anything_twice():
    flow = run(AGENT, replies=[calling(), "sent", REJECTED, "Done."])
    retry(flow)
    assert outline(flow)[1:] == [
        *("instructions", "task", "turn", "box.send completed"),
        *("failed", "running", "turn", "completed"),
    ]


def test_an_agent_that_is_done_again_from_its_start_is_told_its_task_again():
    flow = run(AGENT, replies=["One.", "Two."])
    retry(flow, from_step="s1")
    assert outline(flow).count("task") == 2


def test_each_attempt_of_a_step_shows_its_own_call():
    flow = run(tool(retry={"max": 1}), replies=[BROKEN, "fine"]).after(60)
    assert [each for each in outline(flow) if each and each.startswith("box")] == [
        "box.send failed",
        "box.send completed",
    ]


def test_a_call_that_a_cancel_cut_off_may_have_run():
    flow = run(AGENT, replies=[calling(), HANG])
    flow.supervisor.post(flow.id, Cancelled("enough"))
    assert outline(flow)[-2:] == ["box.send unknown", "cancelled"]


def test_steps_whose_end_an_earlier_release_never_recorded_are_shown_as_cancelled():
    flow = run(HELPER | {"mode": "async"}, wait(), replies=[HANG])
    flow.crash().supervisor.post(flow.id, Cancelled("enough"))
    old = [
        each for each in flow.records if not (isinstance(each.event, StepEnded) and each.event.status == "cancelled")
    ]
    assert [each.state for each in steps_of(flow, old).graph()] == ["completed", "completed", "cancelled", "pending"]
    assert [each.state for each in subagents(history_of(flow, old))] == ["cancelled"]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([FAILS | GOES_ON, FAILS], "s2"),
        ([{"kind": "foreach", "over": [1, 2], "body": body(value("x"), FAILS)}], "s1/0/b2"),
        ([{"kind": "parallel", "branches": {"a": body(wait()), "b": body(FAILS)}}], "s1/b/b1"),
        ([{"kind": "fail", "message": "x" * 3000 + "!"}], "s1"),
    ],
)
def test_the_cause_is_the_innermost_step_whose_error_became_the_runs(steps, cause):
    assert steps_of(run(*steps)).cause().step == cause


@pytest.mark.parametrize(
    ("step", "words", "status"),
    [
        (HELPER, "that ends the run", "interrupted"),
        (HELPER | GOES_ON, "The run goes on", "completed"),
        ({"kind": "foreach", "over": [1], "body": body(HELPER)} | GOES_ON, "The run goes on", "completed"),
        (HELPER | {"mode": "async"}, "The run fails", "interrupted"),
        (HELPER | {"mode": "async"} | GOES_ON, "The run goes on", "completed"),
        (HELPER | {"mode": "warm"}, "That ends the run", "interrupted"),
    ],
)
def test_what_is_said_of_killing_a_subagent_comes_true(step, words, status):
    flow = run(step, replies=[HANG])
    [subagent] = subagents(history_of(flow))
    flow.supervisor.post(flow.id, Steered(subagent.key, "operator"))
    assert words in subagent.if_killed and flow.go().ended.status == status
