"""What the journal holds of a run that was cancelled when none of its steps was in memory."""

from agentd.base.events import Cancelled
from tests.runtime.runs.test_retries import retry
from tests.support.flows import HANG, body, run, wait
from tests.support.retrying import difference

HELPER = {"kind": "subagent", "mode": "async", "instruction": "Help."}


def cancelled(flow):
    flow.supervisor.post(flow.id, Cancelled("enough"))
    return flow


def test_every_step_and_subagent_ends_with_a_run_that_is_cancelled_after_a_restart():
    def statuses(restart):
        flow = run(HELPER, {"kind": "foreach", "over": [1], "body": body(wait())}, replies=[HANG])
        assert difference(cancelled(flow.crash() if restart else flow)) is None
        return flow.statuses

    after_a_restart = statuses(restart=True)
    assert after_a_restart == statuses(restart=False)
    assert [status for key, status in after_a_restart.items() if key not in ("start", "s1")] == ["cancelled"] * 3


def test_a_signal_that_such_a_step_never_read_is_there_for_a_retry():
    flow = cancelled(run(wait()).crash().signal("paper"))
    assert flow.statuses["s1"] == "cancelled"
    retry(flow)
    assert flow.output == "paper"
