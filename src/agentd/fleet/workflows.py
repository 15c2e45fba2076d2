"""The Temporal workflow of a run. It is replayed from its history, so a change to what it does needs a new name."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

EXECUTE = "agentd.execute"
HEARTBEAT_TIMEOUT = timedelta(seconds=12)
LONG_HISTORY = 1000
"""Past this many events, the workflow goes on in a new history."""
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.25), maximum_interval=timedelta(seconds=30))


@workflow.defn(name="agentd.run.2", sandboxed=False)
class RunWorkflow:
    """Has some replica execute a run until it ends or only waits, and then keeps its timer.

    It knows nothing of the run but its id. It ends when there is no timer to keep, and the next signal starts it again.
    """

    def __init__(self) -> None:
        self._is_woken = False

    @workflow.signal
    def wake(self) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, run_id: str) -> None:
        while workflow.info().get_current_history_length() < LONG_HISTORY:
            self._is_woken = False
            seconds: float | None = await workflow.execute_activity(
                EXECUTE,
                run_id,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                start_to_close_timeout=timedelta(days=3650),
                retry_policy=_RETRY,
            )
            if seconds is None and not self._is_woken:
                return
            if seconds and not self._is_woken:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._is_woken, timeout=seconds)
        workflow.continue_as_new(run_id)
