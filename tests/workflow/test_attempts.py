"""`retry`, `timeout`, calls in doubt, and limits."""

import pytest

from agentd.base.messages import Assistant, ToolCall
from agentd.base.outcomes import ToolOutput
from tests.support.flows import HANG, Flow, body, chain, graph, run, sleep, tool, value, wait

BROKEN = ToolOutput("broken", error="failed")
SILENT = ToolOutput("timed out", error="unknown")
RETRY = {"max": 2, "backoff": 1}
POST = {"kind": "http", "url": "https://host.example/", "json": {}}
THINK = {"kind": "think", "prompt": "Well?"}


def test_retry_backs_off_keeps_the_key_and_gives_up_at_its_max():
    flow = run(tool(retry=RETRY), replies=[BROKEN] * 3)
    assert [len(flow.after(seconds).work) for seconds in (0.5, 0.5, 1.5, 0.5)] == [1, 2, 2, 3]
    assert flow.error == "step s1: box.send: broken (after 3 attempts)"
    assert len({call.idempotency_key for call in flow.work}) == 1


def test_each_attempt_has_its_own_timeout():
    assert run(tool("read", timeout=5, retry=RETRY), replies=[HANG, "ok"]).after(6).output == "ok"
    assert run(wait(timeout="1m")).after(60).error == "step s1: it timed out after 1m"


def test_a_timer_can_end_a_loop_that_only_computes():
    spin = {"kind": "iterate", "max_iterations": 100_000, "body": body(value(1))}
    assert run({"kind": "race", "branches": {"spin": body(spin), "timer": body(sleep(0))}}).output["winner"] == "timer"


def test_a_timeout_that_passed_during_downtime_beats_what_came_later():
    assert "timed out" in run(sleep(10, timeout=5)).crash(down=20).go().error
    assert run(wait(timeout=5)).crash(down=1).signal("in time").crash(down=20).go().output == "in time"


def test_a_signal_that_came_too_late_for_one_attempt_is_kept_for_the_next():
    assert run(wait(timeout=5, retry=RETRY)).crash(down=6).signal("late").go().after(1).output == "late"


@pytest.mark.parametrize(
    ("step", "reply"),
    [
        (tool(), SILENT),
        (tool(timeout=1), HANG),
        (POST, SILENT),
        (POST | {"timeout": 1}, HANG),
        ({"kind": "foreach", "over": [1], "body": body(tool()), "timeout": 1}, HANG),
        ({"kind": "parallel", "branches": {"a": body(tool()), "b": body(sleep(1), {"kind": "fail"})}}, HANG),
        ({"kind": "workflow", "name": "child"}, HANG),
    ],
)
def test_retry_never_repeats_an_unsafe_call_that_may_have_run(step, reply):
    flow = Flow(chain(step | {"retry": RETRY}), chain(tool(timeout=1), name="child"), replies=[reply]).after(60)
    assert "may have run" in flow.error


@pytest.mark.parametrize("step", [tool("read"), tool("put"), tool(idempotent=True), tool(on_replay="retry")])
def test_a_safe_call_is_repeated_with_the_same_key_after_a_crash_or_a_silence(step):
    flow = run(step | {"retry": RETRY}, replies=[HANG, SILENT, "ok"]).crash().go().after(1)
    assert flow.output == "ok" and flow.work == [flow.work[0]] * 3


@pytest.mark.parametrize("step", [tool(), POST])
def test_by_default_a_call_in_doubt_fails_its_step(step):
    assert "in doubt and was not repeated" in run(step | {"retry": RETRY}, replies=[HANG]).crash().go().error


def test_a_timeout_during_downtime_does_not_hide_the_doubt():
    assert "may have run" in run(tool(timeout=5, retry=RETRY), replies=[HANG]).crash(down=9).go().after(9).error


def test_on_replay_can_skip_the_step_or_ask_a_person():
    def crashed(on_replay):
        return run(tool(on_replay=on_replay), replies=[HANG, "again"]).crash().go()

    assert crashed("skip").statuses["s1"] == "skipped"
    assert crashed("ask").decide().go().output == "again"
    assert "a person rejected it" in crashed("ask").decide("rejected").go().error


def test_an_agent_is_told_that_the_outcome_is_unknown():
    call = Assistant("", (ToolCall("1", "box__send", "{}"),))
    flow = run({"kind": "agent", "instruction": "Send."}, replies=[call, HANG, "Unsure."]).crash().go()
    assert flow.output == "Unsure." and "the outcome is unknown" in flow.work[-1].messages[0].text


@pytest.mark.parametrize(
    ("limits", "status"),
    [({"steps": 2}, "exhausted_steps"), ({"tokens": 30}, "exhausted_tokens"), ({"deadline": 2}, "deadline")],
)
def test_a_limit_spans_the_runs_steps_and_is_not_retried(limits, status):
    flow = Flow(chain(THINK, THINK, THINK | {"retry": RETRY}, limits=limits), replies="ab", takes=1)
    assert flow.ended.status == status


def test_waits_and_downtime_do_not_count_towards_the_deadline():
    steps = sleep("1h"), wait(), {"kind": "human", "question": "Go?"}, tool("read"), value("done")
    flow = Flow(chain(*steps, limits={"deadline": 10}), replies=[HANG, 1], takes=9)
    assert flow.after(7200).signal(1).go().after(3600).decide().go().crash(down=3600).go().output == "done"


def test_downtime_does_not_count_towards_an_agents_deadline_while_another_step_waits():
    agent = {"kind": "agent", "depends_on": "start", "instruction": "Send.", "limits": {"deadline": 10}}
    workflow = graph(agent=agent, other=wait(depends_on="start"), end={"kind": "finish", "depends_on": "agent"})
    replies = [Assistant("", (ToolCall("1", "box__send", "{}"),)), "sent", "Done."]
    flow = Flow(workflow, replies=replies, agent={"approve": "all"})
    assert flow.crash().decide().crash(down=3600).go().output == "Done."
