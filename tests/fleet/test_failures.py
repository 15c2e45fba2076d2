"""Replicas and Temporal dying, judged by what the server and the model received."""

import signal
from collections import Counter

import pytest

from agentd.testing import Call
from tests.support.command import eventually
from tests.support.durable import FleetSite, agent, chain, leader_of, tool
from tests.support.temporal import DevServer

pytest_plugins = "tests.support.durable"
pytestmark = pytest.mark.slow
on_temporal = pytest.mark.parametrize("site", ["temporal"], indirect=True)


def paying(request):
    """Looks, pays and looks again, each for its own run. Of the first six, a payment is held until it is released."""
    number, results = int(request.messages[1]["content"].split()[0]), request.results
    turn = [message["role"] for message in request.messages].count("assistant")
    calls = [
        Call("bank__look", {"for": f"before {number}"}),
        Call("bank__pay", {"for": f"pay {number}"} | ({"hold": "go"} if number < 6 else {})),
        Call("bank__look", {"for": f"after {number}"}),
    ]
    return calls[turn] if turn < len(calls) else results[-1]


def has_ended(site, runs):
    listed = site.invoke("list", "--limit", 0, "--json")
    return listed.exit_code == 0 and listed.stdout.count('"status":"completed"') == runs


@pytest.mark.timeout(600)
def test_a_hundred_runs_all_end_and_repeat_no_finished_call_though_a_replica_and_temporal_are_killed(tmp_path):
    with DevServer(is_durable=True) as temporal, FleetSite(tmp_path, temporal) as site:
        bank, model = site.with_bank(), site.with_model(paying)
        start = {"kind": "workflow", "name": "pays", "mode": "async", "inputs": {"n": "{{item}}"}}
        every = {"kind": "foreach", "over": list(range(100)), "batch": {"parallel": 100}}
        site.configure(
            chain("pays", agent("{{inputs.n}}"), concurrency={"max_runs": 24}),
            chain("all", every | {"body": {"steps": {"start": start}}}),
            limits={"max_runs": 24},
        )
        replicas = site.replicas(3)
        site.start("all")

        def holding(replica):
            held = {call["_meta"]["agent/run_id"] for call in bank.calls if "hold" in call["arguments"]}
            return {each["run_id"] for each in replica.events("tool.call", tool="pay")} & held

        eventually(lambda: sum(len(holding(each)) for each in replicas) == 6)
        victim = max(replicas, key=lambda each: len(holding(each)))
        cut = holding(victim.kill())
        survivors = [each for each in replicas if each is not victim]
        site.use(survivors[0])
        eventually(lambda: cut <= {each["run_id"] for it in survivors for each in it.events("call.in_doubt")})
        bank.release("go")
        assert sum(len(each.events("run.end")) for each in replicas) < 100
        temporal.kill()
        eventually(lambda: all(each.events("fleet.error") for each in survivors))
        temporal.start()
        eventually(lambda: sum(len(each.events("run.end")) for each in replicas) >= 95, timeout=400)
        eventually(lambda: has_ended(site, 101), timeout=120)

        received = Counter(call["arguments"]["for"] for call in bank.calls)
        assert [received[f"pay {number}"] for number in range(100) if received[f"pay {number}"] > 1] == []
        asked, sent = Counter(), Counter()
        for run in site.runs("list", "--limit", 0, "--workflow", "pays"):
            events = site.runs("show", run["id"])
            effects = {each["key"]: each["effect"] for each in events if "effect" in each}
            for each in (each for each in events if "outcome" in each):
                kind = each["outcome"]["type"]
                asked[kind] += 1
                if effects[each["key"]]["type"] == "call_tool":
                    what = effects[each["key"]]["arguments"]["for"]
                    sent[what] += 1
                    assert kind == "in_doubt" or received[what] >= 1
        assert all(received[what] <= sent[what] for what in received), "a call is made again only once it is in doubt"
        assert asked["reply"] == 400
        assert 400 <= len(model.requests) <= 400 + 2 * 24, "only a model call in flight is made again"
        assert {each.stop().status for each in survivors} == {"drained"}


@on_temporal
def test_a_drained_replica_finishes_its_call_and_its_run_goes_on_at_another(site):
    bank = site.with_bank()
    site.configure(chain("w", tool("pay", "first", "go"), tool("pay", "second")))
    [old] = site.replicas(1)
    run = site.start("w")
    bank.wait_for_calls(1)
    [new] = site.replicas(1)
    old.signal(signal.SIGTERM).wait_for("fleet.resign")
    new.wait_for("fleet.lead")
    bank.release("go")
    assert (site.ending(run)["status"], old.finish().status, old.events(level="warn")) == ("completed", "drained", [])
    assert [len(each.events("tool.call")) for each in (old, new)] == [1, 1]


@on_temporal
def test_a_frozen_leader_is_replaced_and_on_waking_repeats_nothing_and_fires_nothing(site):
    bank, loop = site.with_bank(), {"kind": "loop", "interval": "200ms", "max_iterations": 12}
    site.configure(chain("w", tool("pay", "{{steps.s0.output.iteration}}"), start=loop))
    replicas = site.replicas(2)
    old = leader_of(replicas)
    [new] = [each for each in replicas if each is not old]
    bank.wait_for_calls(2)
    old.signal(signal.SIGSTOP)
    assert new.wait_for("fleet.lead")["term"] == old.events("fleet.lead")[-1]["term"] + 1, "no term is lost on it"
    old.signal(signal.SIGCONT).wait_for("fleet.resign")
    site.use(old)
    eventually(lambda: any(each.events("trigger.done") for each in replicas))
    paid = [call["arguments"]["for"] for call in bank.calls]
    assert (len(site.statuses()), sorted(paid)) == (12, sorted(set(paid)))


@on_temporal
def test_a_leader_with_nothing_to_write_notices_that_it_has_lost_the_store_and_another_term_begins(site):
    site.configure(chain("w"))
    daemon = site.daemon()
    site.until("completed", site.start("w"))
    site.take_over_the_store()
    assert "has taken over the store" in daemon.wait_for("fleet.error")["error"]
    daemon.wait_for("fleet.lead", count=2)
    site.until("completed", site.start("w"))


@on_temporal
def test_no_call_is_sent_twice_even_if_its_workflow_is_ended_by_hand_and_begun_again(site):
    bank = site.with_bank()
    site.configure(chain("w", tool("pay", "rent", "ever")))
    first = site.daemon("--drain-timeout", "50ms")
    run = site.start("w")
    bank.wait_for_calls(1)
    site.temporal.ask(lambda client: client.get_workflow_handle(f"agentd.{site.name}/{run}").terminate())
    assert (first.stop().status, len(first.events("drain.cut", calls=1))) == ("drained", 1)
    site.daemon()
    assert "in doubt and was not repeated" in site.ending(run)["error"]
    assert bank.called == ["pay"]


@on_temporal
def test_a_store_that_is_down_holds_runs_up_and_loses_no_result(site):
    bank = site.with_bank()
    site.configure(chain("w", tool("pay", "first", "go"), tool("pay", "second")))
    daemon = site.daemon()
    run = site.start("w")
    bank.wait_for_calls(1)
    site.state.kill()
    bank.release("go")
    daemon.wait_for("store.error")
    site.state.start()
    daemon.wait_for("run.end", status="completed")
    assert (site.ending(run)["output"], bank.called) == ({"for": "second"}, ["pay", "pay"])


def test_without_temporal_a_replica_says_so_and_can_still_be_stopped(tmp_path):
    with DevServer() as temporal, FleetSite(tmp_path, temporal) as site:
        site.configure(chain("w"))
        daemon = site.daemon("--drain-timeout", "1s")
        daemon.wait_for("fleet.lead")
        temporal.kill()
        assert "Temporal did not answer" in site.denial("list")
        assert daemon.stop().status == "drained"
        late = site.job()
        assert (late.code, f"cannot reach Temporal at {temporal.address}" in late.stderr) == (1, True)
