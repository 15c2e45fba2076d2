"""An operator's retry of runs that read memory, collect results, or wait on a condition."""

from agentd.base.effects import UseMemory
from tests.runtime.runs.test_retries import retry
from tests.support.flows import body, run, tool, value
from tests.support.retrying import BROKEN, difference
from tests.support.world import now


def remember(flow, key, it):
    now(flow.supervisor.instance.use_memory(UseMemory("set", key, it)))


def test_a_step_that_failed_for_want_of_a_key_reads_memory_again():
    flow = run({"kind": "agent", "instruction": "Greet {{memory.who}}."}, replies=["Hello."])
    assert "there is no 'who'" in flow.error
    remember(flow, "who", "Acme")
    retry(flow)
    assert (flow.output, difference(flow)) == ("Hello.", None)


def test_results_that_were_collected_with_a_failure_are_replaced_and_not_added_again():
    each = {"kind": "foreach", "over": [1, 2], "body": body(tool()), "on_error": "continue"}
    check = {"kind": "assert", "condition": "steps.s2.status == 'completed'"}
    steps = value(["first"], writes="all"), each | {"collect": {"into": "all", "mode": "append"}}, check
    flow = run(*steps, value("{{vars.all}}"), replies=["a", BROKEN, "b"])
    retry(flow)
    assert flow.output == ["first", "a", "b"]


def test_a_wait_on_a_condition_that_timed_out_checks_again_at_once():
    flow = run({"kind": "wait", "on": "condition", "condition": "has(memory.ready)", "timeout": 30}).after(30)
    assert "timed out" in flow.error
    remember(flow, "ready", True)
    retry(flow)
    assert (flow.output, difference(flow)) == (True, None)
