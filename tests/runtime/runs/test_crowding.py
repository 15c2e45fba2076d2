"""With thousands of runs, no pass of the loop is long, and none of it holds up what is urgent."""

from functools import partial

import pytest

from agentd.base.events import Idled, Resolved
from agentd.base.outcomes import ToolOutput
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.runs.inbox import MOST_PATIENT_AT_ONCE, Inbox
from tests.support.flows import chain, tool, value
from tests.support.world import EPOCH, Supervisor, checked_settings, now


@pytest.mark.anyio
async def test_a_pass_makes_only_so_many_patient_changes_and_every_other():
    inbox, made = Inbox(), []

    async def make(name):
        made.append(name)

    patient = list(range(MOST_PATIENT_AT_ONCE + 2))
    inbox.submit(partial(make, "first"))
    for number in patient:
        inbox.submit(partial(make, number), is_patient=True)
    inbox.submit(partial(make, "last"))
    await inbox.work()
    assert made == ["first", *patient[:-2], "last"]

    made.clear()
    await inbox.wait(None)  # What was put off needs nothing else to wake the loop.
    inbox.submit(partial(make, "later"), is_patient=True)
    await inbox.work()
    assert made == [*patient[-2:], "later"]


def test_a_high_run_advances_before_those_that_were_ready_already():
    workflows = [chain(value(1)), chain(value(1), name="reflex", priority="high")]
    supervisor = Supervisor(checked_settings(workflows=workflows), SqliteStore(), EPOCH)
    others = [supervisor.start("main", {}) for _ in range(3)]
    now(supervisor.runs.admit())
    reflex = supervisor.start("reflex", {})
    now(supervisor.runs.admit())
    assert list(supervisor.runs.ready) == [reflex, *others]


@pytest.mark.parametrize(("excused", "status"), [((), "deadline"), ((3000, 3000), "completed")])
def test_a_stall_writes_nothing_until_the_runs_next_event_and_is_charged_to_no_deadline(excused, status):
    supervisor = Supervisor(checked_settings(workflows=[chain(tool(), value(1))]), SqliteStore(), EPOCH)
    run_id = supervisor.start("main", {})
    [(_, key, _)] = supervisor.settle()
    for seconds in excused:
        supervisor.runs.excuse(seconds)
    assert supervisor.journal.is_saved

    supervisor.clock += 6000
    supervisor.post(run_id, Resolved(key, ToolOutput("ok")))
    assert not list(supervisor.settle())
    events = [record.event for record in now(supervisor.journal.read(run_id))]
    assert [event.seconds for event in events if isinstance(event, Idled)] == [6000] * bool(excused)
    assert events[-1].status == status
