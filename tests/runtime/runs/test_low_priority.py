from agentd.journal.sqlite import SqliteStore
from tests.support.flows import body, chain, value
from tests.support.world import EPOCH, Supervisor, checked_settings, now


def test_a_run_of_low_priority_takes_its_steps_a_few_at_a_time():
    loop = chain({"kind": "iterate", "max_iterations": 100, "body": body(value(1))}, priority="low")
    supervisor = Supervisor(checked_settings(workflows=[loop]), SqliteStore(), EPOCH)
    run_id = supervisor.start("main", {})
    now(supervisor.runs.admit())
    assert len(now(supervisor.runs.advance(run_id))[1].records) < 10
    assert not list(supervisor.settle())
    assert now(supervisor.runs.outcome_of(run_id)).status == "completed"
