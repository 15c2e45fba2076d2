"""Subagents as processes, judged by what the server and the model received."""

import psutil
import pytest

from agentd.testing import Call, Hang
from tests.support.command import eventually, job
from tests.support.durable import agent, chain, on_both_engines, playing
from tests.support.family import is_alive

pytest_plugins = "tests.support.durable"


def delegate(instruction, **arguments):
    return Call("subagent_run", {"instruction": instruction, **arguments})


def test_a_subagent_has_its_own_worker_which_is_replaced_if_killed_and_gone_with_its_answer(agentd, model):
    server = model([delegate("Help."), Hang(), "the gist", Hang()])
    run = agentd.start(*job(server))
    server.wait_for(2)
    parent, first = (run.wait_for("worker.spawn", count)["pid"] for count in (1, 2))
    psutil.Process(first).kill()
    server.wait_for(4)
    assert server.requests[3].results == ["the gist"]
    run.wait_for("worker.exit", pid=run.wait_for("worker.spawn", 3)["pid"])
    assert is_alive(psutil.Process(parent))


def test_the_end_of_a_parent_ends_the_workers_of_its_subagents(site):
    def give_up(_):
        model.wait_for(5)
        return Call("finish", {"status": "refused"})

    lead = [[delegate("stays", mode="warm"), delegate("hangs", mode="async"), delegate("hangs", mode="async")], give_up]
    model = site.with_model(playing(lead=lead, stays=["here"], hangs=[Hang()]))
    wait = {"kind": "wait", "on": "signal", "signal": "never"}
    site.configure(chain("main", agent("lead") | {"on_error": "continue"}, agent("hangs"), wait))
    daemon = site.daemon()
    site.start("main")
    model.wait_for(6)
    daemon.wait_for("worker.exit", 4)
    assert eventually(lambda: len(psutil.Process(daemon.pid).children()[0].children()) == 1)


@pytest.mark.slow
@on_both_engines
def test_subagents_resume_after_a_crash_and_no_unsafe_call_is_repeated(site):
    def script(name):
        return [Call("bank__pay", {"for": f"{name} done"}), Call("bank__pay", {"for": f"{name} held", "hold": "ever"})]

    bank, modes = site.with_bank(), ("sync", "async", "warm")
    scripts = {f"{how}-{mode}": script(f"{how}-{mode}") for how in ("step", "tool") for mode in modes}
    leads = {f"lead-{mode}": [delegate(f"tool-{mode}", mode=mode)] for mode in modes}
    site.with_model(playing(**scripts, **leads))
    steps = {name: agent(name) for name in leads}
    steps |= {f"step-{mode}": {"kind": "subagent", "instruction": f"step-{mode}", "mode": mode} for mode in modes}
    site.configure(*(chain(name, step) for name, step in steps.items()), limits={"max_runs": 6})
    first = site.daemon()
    runs = {name: site.start(name) for name in steps}
    bank.wait_for_calls(12)
    first.kill()

    second = site.daemon()
    ends = {name: site.ending(run) for name, run in runs.items()}
    assert {end["status"] for end in ends.values()} == {"completed"}
    assert all("outcome is unknown" in str(ends[name]["output"]) for name in ("step-sync", "step-warm", "lead-sync"))
    assert (len(bank.calls), len(second.events("call.in_doubt"))) == (12, 6)
    assert all(site.text("replay", run) == "It would do the same.\n" for run in runs.values())


def test_a_plain_job_logs_the_failure_of_a_subagent(agentd, model):
    server = model([delegate("Help."), Call("finish", {"status": "refused"}), "I did it myself."])
    assert [each["status"] for each in agentd.start(*job(server)).finish().events("step.end")] == ["refused"]
