import signal

import httpx2
import psutil
import pytest

from agentd.journal.folder import Folder
from agentd.runtime.control import socket as control_socket
from agentd.testing import Call
from tests.support.command import PATIENCE, eventually
from tests.support.durable import agent, chain, on_both_engines, playing, tool, wait

pytest_plugins = "tests.support.durable"


@pytest.mark.slow
@on_both_engines
def test_slots_go_by_priority_then_age_within_both_limits(site):
    bank = site.with_bank()
    site.configure(
        chain("single", tool("look", "{{inputs.name}}", "{{inputs.name}}"), concurrency={"max_runs": 1}),
        *(chain(each, tool("look", "{{inputs.name}}"), priority=each) for each in ("low", "normal")),
        chain("holder", tool("look", "holder", "holder")),
        limits={"max_runs": 2},
    )
    site.daemon()
    first, second = site.start("single", name="first"), site.start("single", name="second")
    holder = site.start("holder")
    bank.wait_for_calls(2)
    rest = [site.start(each.rstrip("12"), name=each) for each in ("low", "normal1", "normal2")]
    assert site.statuses() == dict.fromkeys([second, *rest], "queued") | dict.fromkeys([first, holder], "running")
    bank.release("holder")
    site.until("completed", *rest)
    assert [call["arguments"]["for"] for call in bank.calls[2:]] == ["normal1", "normal2", "low"]
    bank.release("first")
    site.until("running", second)


@pytest.mark.slow
@on_both_engines
def test_high_runs_wait_only_for_each_other(site):
    bank = site.with_bank()
    site.configure(
        *(chain(each, tool("look", each, "{{inputs.until}}"), priority=each) for each in ("low", "high")),
        limits={"max_runs": 1},
    )
    site.daemon()
    low = site.start("low", until="never")
    bank.wait_for_calls(1)
    first, second = site.start("high", until="first"), site.start("high", until="never")
    bank.wait_for_calls(2)
    assert site.statuses() == {low: "running", first: "running", second: "queued"}
    bank.release("first")
    site.until("running", second)


def test_overflow_drops_the_new_run_or_replaces_the_oldest(site):
    site.configure(
        *(chain(each, wait("go"), concurrency={"max_runs": 2, "on_overflow": each}) for each in ("drop", "replace"))
    )
    site.start("drop"), site.start("drop")
    assert "limit of 2 unfinished runs" in site.denial("start", "drop")
    runs = [site.start("replace") for _ in range(3)]
    assert [site.statuses()[run] for run in runs] == ["cancelled", "queued", "queued"]


@on_both_engines
def test_a_waiting_run_holds_no_slot_and_no_worker_however_many_wait(site):
    site.with_model(playing(go=[Call("ask_human", {"question": "Well?"})]))
    site.configure(chain("asks", agent("go")), chain("waits", wait("go")), limits={"max_runs": 1})
    daemon = site.daemon()
    asks = site.start("asks")
    worker = daemon.wait_for("worker.spawn")["pid"]
    waits = [site.start("waits") for _ in range(40)]
    site.until("waiting", asks, *waits)
    eventually(lambda: not psutil.pid_exists(worker))
    assert site.runs("signal", "go") == {"runs": waits}
    site.runs("answer", site.request(asks)["id"], "fine")
    site.until("completed", *waits)
    assert "fine" in site.ending(asks)["output"]


def test_runs_queued_in_one_instant_keep_their_order_across_a_restart(site):
    site.configure(*(chain(f"w{number}", start={"kind": "signal", "name": "go"}) for number in range(12)))
    site.start("w0")
    runs = site.runs("signal", "go")["runs"]
    assert list(site.statuses())[:12] == runs[::-1]


@pytest.mark.slow
def test_a_drain_ends_the_run_in_flight_and_keeps_the_rest_for_the_next_start(site):
    bank = site.with_bank()
    site.configure(chain("w", tool("pay", "{{run.id}}", "drained"), tool("pay", "after")), limits={"max_runs": 1})
    daemon = site.daemon()
    first, second = site.start("w"), site.start("w")
    bank.wait_for_calls(1)
    daemon.signal(signal.SIGTERM).wait_for("proc.drain")
    bank.release("drained")
    assert (daemon.finish().code, daemon.status, daemon.events(level="warn")) == (0, "drained", [])
    assert site.statuses() == {first: "completed", second: "queued"}


@pytest.mark.slow
def test_a_drain_that_times_out_says_what_it_cut(site):
    bank = site.with_bank()
    site.configure(chain("w", tool("pay", "rent", "ever")))
    daemon = site.daemon("--drain-timeout", "50ms")
    site.start("w")
    bank.wait_for_calls(1)
    assert (daemon.stop().status, len(daemon.events("drain.cut", runs=1))) == ("drained", 1)


def test_a_drain_says_what_a_memory_store_loses(site):
    site.configure(chain("w", wait("go")), store={"kind": "none"})
    daemon = site.daemon()
    site.until("waiting", site.start("w"))
    assert (daemon.stop().status, len(daemon.events("drain.lost", runs=1))) == ("drained", 1)
    assert "only it can reach its memory store" in site.denial("list")


@pytest.mark.slow
def test_a_run_that_lost_its_slot_in_a_crash_counts_as_queued_everywhere(site):
    bank = site.with_bank()
    site.configure(chain("w", tool("look", "it", hold="never")), observability={"metrics_addr": "127.0.0.1:0"})
    daemon, run = site.daemon(), site.start("w")
    bank.wait_for_calls()
    site.runs("pause")
    daemon.kill()
    port = site.daemon().wait_for("metrics.listen")["port"]
    assert site.statuses() == {run: "queued"}
    status = control_socket.request(Folder(site.store).connect(), "status", {}, "a test")
    assert status["runs"] == {"running": 0, "queued": 1, "waiting": 0}
    metrics = httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=PATIENCE).text
    assert 'agentd_unfinished_runs{status="queued"} 1' in metrics
