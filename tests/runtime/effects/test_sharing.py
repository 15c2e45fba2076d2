"""Agents that share workers, and work that queues at a limit of the machine's."""

import os
import signal
import threading
from collections import Counter

import psutil
import pytest

from agentd.runtime.effects.worker_pool import FIRST_FEW
from agentd.testing import Call, Hang
from agentd.workflow.node import QUEUED
from tests.support.command import PATIENCE, eventually
from tests.support.durable import agent, chain, tool
from tests.support.shim import shim

pytest_plugins = "tests.support.durable"
pytestmark = pytest.mark.slow


def crowd(size, step=None, **fields):
    body = {"steps": {"one": step or agent("{{item}}")}}
    each = {"kind": "foreach", "over": list(range(size)), "batch": {"parallel": size}, "body": body}
    return chain("crowd", each | fields, start="once")


def name_in(request):
    return request.messages[1]["content"].split()[0]


class Held:
    """A script that keeps each request waiting until it is released, and then answers with its agent's name."""

    def __init__(self):
        self.names = []
        self.released = threading.Event()

    def __call__(self, request):
        self.names.append(name_in(request))
        self.released.wait(PATIENCE)
        return name_in(request)

    def wait_for(self, count):
        eventually(lambda: len(self.names) >= count)


@pytest.fixture
def held():
    yield (script := Held())
    script.released.set()


def workers_of(process):
    return psutil.Process(process.pid).children()[0].children()


def requests_of(worker):
    return sum(each.status == psutil.CONN_ESTABLISHED for each in worker.net_connections())


def with_descriptors(monkeypatch, folder, count):
    shim(monkeypatch, folder, f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({count}, {count}))")


def test_a_crowd_waits_in_the_first_few_workers_and_each_agent_gets_its_own_answer(site, held):
    site.with_model(held)
    site.configure(crowd(200))
    run = site.launch()
    held.wait_for(200)
    assert len(workers_of(run)) == FIRST_FEW
    held.released.set()
    assert run.finish().stdout.split('"')[1::2] == list(map(str, range(200)))


def test_a_death_costs_only_the_calls_that_were_in_that_worker(site, held):
    site.with_model(held)
    site.configure(crowd(5 * FIRST_FEW))
    run = site.launch()
    held.wait_for(5 * FIRST_FEW)
    workers_of(run)[0].kill()
    held.wait_for(5 * FIRST_FEW + 5)
    held.released.set()
    assert run.finish().code == 0
    assert Counter(Counter(held.names).values()) == {1: 5 * FIRST_FEW - 5, 2: 5}


def test_a_call_that_kills_every_worker_that_makes_it_fails_alone(site, held, tmp_path):
    def script(request):
        if name_in(request) != "0":
            return held(request)
        held.wait_for(23)
        os.kill(int((tmp_path / "victim").read_text()), signal.SIGKILL)
        return Hang()

    with_keeper(
        site,
        tmp_path,
        f"""
from agentd.worker.placement import Placement
answer = Placement.answer
def noting(self, ask):
    if ask.messages[1].text.split()[0] == "0":
        with open({str(tmp_path / "victim")!r}, "w") as file:
            file.write(str(os.getpid()))
    return answer(self, ask)
Placement.answer = noting
""",
    )
    site.with_model(script)
    site.configure(crowd(24, on_error="continue"))
    run = site.launch(env=site.env)
    run.wait_for("step.end", status="stalled")
    held.released.set()
    output = run.finish().stdout
    assert (output.count("5 workers died in a row"), output.count('"status"')) == (1, 1)
    assert all(f'"{number}"' in output for number in range(1, 24))


def with_keeper(site, folder, source):
    """Has the keeper, and so each worker, run `source` first, once `site.env` is given to agentd."""
    (place := folder / "custom").mkdir()
    indented = source.replace("\n", "\n    ")
    (place / "sitecustomize.py").write_text(
        f"import os, sys\nif 'agentd.worker.main' in sys.orig_argv:\n    {indented}"
    )
    site.env = {"PYTHONPATH": str(place)}


@pytest.mark.parametrize("ending", ["cancelled", "deadline"])
def test_an_agent_that_is_stopped_loses_its_request_and_its_neighbours_nothing(site, held, ending):
    site.with_model(held)
    limits = {"deadline": "2s"} if ending == "deadline" else {}
    site.configure(chain("stays", agent("stays")), chain("goes", agent("goes") | {"limits": limits}))
    daemon = site.daemon()
    stay = [site.start("stays") for _ in range(FIRST_FEW)]
    held.wait_for(FIRST_FEW)
    workers, goes = workers_of(daemon), site.start("goes")
    held.wait_for(FIRST_FEW + 1)
    if ending == "cancelled":
        site.runs("cancel", goes)
    assert site.ending(goes)["status"] == ending
    eventually(lambda: list(map(requests_of, workers)) == [1] * FIRST_FEW)
    held.released.set()
    site.until("completed", *stay)
    assert (len(held.names), len(daemon.events("worker.spawn"))) == (FIRST_FEW + 1, FIRST_FEW)


@pytest.mark.parametrize(
    "own", [{"limits": {"memory": "1GiB"}}, {"limits": {"cpu": "1h"}}, {"priority": "low"}], ids=str
)
def test_an_agent_with_limits_or_a_niceness_of_its_own_never_shares(site, held, own):
    site.with_model(held)
    site.configure(crowd(FIRST_FEW + 2, agent("{{item}}") | own))
    run = site.launch()
    held.wait_for(FIRST_FEW + 2)
    assert list(map(requests_of, workers_of(run))) == [1] * (FIRST_FEW + 2)


def test_256_agents_wait_at_once_under_1024_descriptors(site, held, monkeypatch, tmp_path):
    with_descriptors(monkeypatch, tmp_path, 1024)
    site.with_model(held)
    site.configure(crowd(256))
    run = site.launch()
    held.wait_for(256)
    held.released.set()
    assert run.finish().code == 0


@pytest.mark.limit("Workers")
def test_agents_that_need_more_workers_than_descriptors_allow_queue_and_hold_up_no_other(
    site, held, monkeypatch, tmp_path
):
    with_descriptors(monkeypatch, tmp_path, 1024)
    site.with_model(lambda request: "at once" if name_in(request) == "other" else held(request))
    others = [chain(name, agent("other"), priority=name) for name in ("normal", "high")]
    site.configure(crowd(256, agent("{{item}}") | {"priority": "low"}), *others, lifecycle={"run_until": "drained"})
    daemon = site.daemon()
    held.wait_for(31)
    assert daemon.wait_for("worker.queued")["reason"] == "there are already 31 workers"
    assert [site.ending(site.start(name))["output"] for name in ("normal", "high")] == ["at once"] * 2
    held.released.set()
    assert (daemon.wait_for("run.end", workflow="crowd")["status"], len(held.names)) == ("completed", 256)


def test_past_the_machines_limit_on_processes_a_parent_gives_way_to_its_subagents(site, tmp_path):
    with_keeper(
        site,
        tmp_path,
        """
fork = os.fork
def only_one():
    with open(f"/proc/self/task/{os.getpid()}/children") as children:
        if children.read():
            raise OSError(11, os.strerror(11))
    return fork()
os.fork = only_one
""",
    )
    helpers = [Call("subagent_run", {"instruction": f"help {number}"}) for number in range(3)]
    site.with_model(lambda request: helpers if name_in(request) == "lead" and not request.results else "done")
    site.configure(chain("w", agent("lead"), start="once", priority="low"))
    run = site.job(env=site.env)
    assert (run.stdout, len(site.model.requests), run.events("worker.restart")) == ("done\n", 5, [])
    assert "cannot fork" in run.wait_for("worker.queued")["reason"]


def test_a_heavy_step_waits_while_the_machine_refuses_a_process(site, tmp_path):
    refusals = tmp_path / "refusals"
    with_keeper(
        site,
        tmp_path,
        f"""
fork = os.fork
def refused_twice():
    with open({str(refusals)!r}, "a") as file:
        if file.tell() < 2:
            file.write("x")
            raise OSError(11, os.strerror(11))
    return fork()
os.fork = refused_twice
""",
    )
    parse = {"kind": "parse", "format": "yaml", "text": "{{config.text}}"}
    site.configure(chain("w", parse, start="once"), vars={"text": "- 1\n" * 1000})
    assert (site.job(env=site.env).code, refusals.read_text()) == (0, "xx")


@pytest.mark.limit("Calls to servers, URLs and peers")
def test_more_calls_to_a_server_than_descriptors_allow_queue(site, monkeypatch, tmp_path):
    with_descriptors(monkeypatch, tmp_path, 256)
    bank = site.with_bank()
    site.configure(crowd(256, tool("pay", "item {{item}}", hold="all")))
    run = site.launch()
    eventually(lambda: len(bank.calls) >= 40)
    assert len(bank.calls) == 40
    bank.release("all")
    assert (run.finish().code, len(bank.calls)) == (0, 256)


def queued_in(site):
    notes = {each["key"]: each.get("value") for each in site.runs("show", "r") if each["type"] == "value.noted"}
    return sum(bool(value) for key, value in notes.items() if key.endswith(QUEUED))


def test_only_the_calls_that_had_left_the_queue_at_a_crash_are_in_doubt(site, monkeypatch, tmp_path):
    with_descriptors(monkeypatch, tmp_path, 256)
    bank = site.with_bank()
    site.configure(crowd(100, tool("pay", "item {{item}}", hold="all") | {"on_replay": "skip"}))
    for sent in (40, 80):  # The second time, calls that were found queued are in flight.
        run = site.launch("--run-id", "r")
        eventually(lambda: len(bank.calls) == sent and queued_in(site) == 100 - sent)  # noqa: B023
        run.kill()
    bank.release("all")
    assert site.job("--run-id", "r").code == 0
    assert sorted(call["arguments"]["for"] for call in bank.calls) == sorted(f"item {n}" for n in range(100))
    assert site.text("replay", "r") == "It would do the same.\n"


@pytest.mark.parametrize("kind", ["runs", "subagents"])
def test_by_default_a_crowd_of_runs_or_of_subagents_all_execute_at_once(site, held, kind):
    site.with_model(held)
    steps = {"runs": {"kind": "workflow", "name": "one"}, "subagents": {"kind": "subagent", "instruction": "go"}}
    site.configure(crowd(50, steps[kind]), chain("one", agent("go")))
    run = site.launch()
    held.wait_for(50)
    held.released.set()
    assert run.finish().code == 0
