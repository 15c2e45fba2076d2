"""Replicas that are killed, frozen and drained, and services that go down, judged by what the server received."""

import signal
from collections import Counter

import pytest

from tests.support.command import eventually
from tests.support.durable import FleetSite, chain, tool
from tests.support.postgres import PostgresServer
from tests.support.temporal import DevServer

pytest_plugins = "tests.support.durable"
pytestmark = pytest.mark.slow
on_temporal = pytest.mark.parametrize("site", ["temporal"], indirect=True)

PAYS = chain("pays", tool("pay", "{{inputs.n}} first", "go"), tool("pay", "{{inputs.n}} second"))
LOOKS = chain("looks", tool("look", "{{inputs.n}}", "go"), tool("pay", "{{inputs.n}} after"))


def received(bank):
    return Counter(call["arguments"]["for"] for call in bank.calls)


@on_temporal
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_replica_holds_up_only_its_own_runs_and_no_unsafe_call_is_repeated(site, fate):
    bank = site.with_bank()
    site.configure(PAYS, LOOKS, chain("quick", tool("pay", "quick {{inputs.n}}")))
    [lost] = site.replicas(1)
    pays, looks = site.start("pays", n="a"), site.start("looks", n="b")
    bank.wait_for_calls(2)
    [survivor] = site.replicas(1)
    lost.signal(fate)
    quick = [site.start("quick", n=number) for number in range(3)]
    survivor.wait_for("fleet.takeover", 2)
    bank.release("go")
    assert "in doubt and was not repeated" in site.ending(pays)["error"]
    site.until("completed", looks, *quick)
    if fate == signal.SIGSTOP:
        before = [site.runs("show", run) for run in (pays, looks)]
        lost.signal(signal.SIGCONT).wait_for("tool.result", 2)
        site.use(lost)
        site.until("completed", site.start("quick", n=3))
        assert [site.runs("show", run) for run in (pays, looks)] == before
        assert lost.stop().status == "drained"
    unsafe = {what: times for what, times in received(bank).items() if what != "b"}
    assert (received(bank)["b"], set(unsafe.values()), "a second" in unsafe) == (2, {1}, False)


@on_temporal
def test_a_drained_replica_finishes_its_call_and_its_run_goes_on_at_another(site):
    bank = site.with_bank()
    site.configure(PAYS)
    [old] = site.replicas(1)
    run = site.start("pays", n="a")
    bank.wait_for_calls(1)
    [new] = site.replicas(1)
    old.signal(signal.SIGTERM).wait_for("proc.drain")
    bank.release("go")
    assert (site.ending(run)["status"], old.finish().status, old.events(level="warn")) == ("completed", "drained", [])
    assert [len(each.events("tool.call")) for each in (old, new)] == [1, 1]


def test_runs_outlast_a_crash_of_postgresql_and_the_loss_of_temporal(tmp_path):
    with DevServer() as temporal, PostgresServer() as postgres, FleetSite(tmp_path, temporal, postgres) as site:
        bank = site.with_bank()
        site.configure(PAYS)
        daemon = site.daemon()
        run = site.start("pays", n="a")
        bank.wait_for_calls(1)
        postgres.crash()
        bank.release("go")
        daemon.wait_for("store.error")
        assert "the store is down" in site.denial("list")
        postgres.start()
        daemon.wait_for("run.end", run_id=run, status="completed")

        temporal.kill()
        daemon.wait_for("run.end", run_id=site.start("pays", n="b"), status="completed")
        eventually(lambda: any("Temporal is down" in each["error"] for each in daemon.events("fleet.error")))
        assert (len(received(bank)), set(received(bank).values())) == (4, {1})
        assert daemon.stop().status == "drained"
        late = site.job()
        assert (late.code, f"cannot reach Temporal at {temporal.address}" in late.stderr) == (1, True)
