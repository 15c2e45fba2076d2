"""`agentd runs retry`, and a job that is run again, through the real commands."""

import pytest

from agentd.testing import Call, Raw
from tests.support.durable import agent, chain, playing, tool
from tests.support.flows import body, value
from tests.support.listening import Listening
from tests.support.screen import Screen

pytest_plugins = "tests.support.durable"
pytestmark = pytest.mark.slow
BROKEN = {"kind": "fail", "message": "not yet"}
MENDED = {"kind": "template", "text": "mended"}


def paying(site, last, **fields):
    site.configure(chain("pay", tool("pay", "rent"), last, **fields))


@pytest.mark.parametrize("up", [True, False], ids=["daemon", "alone"])
def test_a_failed_run_is_finished_under_todays_definition(site, up):
    bank = site.with_bank()
    paying(site, BROKEN)
    daemon = site.daemon()
    site.until("failed", run := site.start("pay"))
    paying(site, MENDED)
    site.text("reload") if up else daemon.stop()

    assert site.text("retry", "--since", "1h", "--dry-run") == f"Would retry {run} (pay, failed), from s2.\n"
    assert site.statuses()[run] == "failed"
    assert site.runs("retry", run)["runs"][0]["outcome"] == "retried"
    (daemon if up else site.daemon()).wait_for("run.end", status="completed")
    assert len(bank.keys_of("rent")) == 1
    assert "retried by operator" in site.text("show", run, "--follow")
    assert site.text("replay", run) == "It would do the same.\n"
    assert site.text("retry", "--since", "1h") == "No run matches.\n"


def test_from_shows_what_it_would_repeat_and_needs_a_yes(site):
    bank = site.with_bank()
    paying(site, BROKEN)
    daemon = site.daemon()
    site.until("failed", run := site.start("pay"))
    shown = 'Repeats s1/call, which finished: call bank.pay {"for":"rent"}'

    piped = site.invoke("retry", run, "--from", "s1")
    assert piped.exit_code == 1 and shown in piped.stdout and "--yes" in piped.stderr
    for answer, code in (("n", 1), ("y", 0)):
        screen = Screen(site, "runs", "retry", run, "--from", "s1")
        assert shown in screen.until("Make 1 call again?")
        screen.type(f"{answer}\n")
        screen.finish()
        assert screen.process.returncode == code
    daemon.wait_for("run.end", 2)
    site.text("retry", run, "--from", "s1", "--yes")
    daemon.wait_for("run.end", 3)
    assert len(set(bank.keys_of("rent"))) == 3


def test_a_job_is_finished_by_its_id_after_an_edit(site):
    bank = site.with_bank()
    paying(site, BROKEN, start="once")
    assert site.job("--run-id", "monday").code == 1
    paying(site, MENDED, start="once")
    assert site.job("--run-id", "monday").code == 2
    assert "--run-id monday" in site.invoke("retry", "monday").stderr
    for _ in range(2):
        job = site.job("--run-id", "monday")
        assert (job.code, job.stdout.strip()) == (0, "mended"), job
    assert len(bank.keys_of("rent")) == 1


def test_a_job_that_ended_on_an_outage_goes_on_when_it_is_run_again(site):
    bank, script, is_down = site.with_bank(), playing(Pay=[Call("bank__pay", {"for": "rent"})]), [True]
    site.with_model(lambda request: Raw(status=503) if is_down and len(request.messages) > 2 else script(request))
    site.configure(chain("pay", agent("Pay the rent."), start="once"), limits={"outage": 0})
    assert site.job("--run-id", "monday").code == 4
    is_down.clear()
    job = site.job("--run-id", "monday")
    assert job.code == 0 and job.events("run.retry") and len(bank.keys_of("rent")) == 1


def test_a_call_that_is_cut_off_and_asked_for_again_before_it_starts_is_sent_once(site):
    def together(*bodies, **fields):
        return {"kind": "parallel", "branches": {f"b{at}": each for at, each in enumerate(bodies)}, **fields}

    bank, pause = site.with_bank(), {"kind": "memory.get", "key": "any"}
    gate = body(pause, {"kind": "assert", "condition": "has(vars.is_open)"})
    retried = together(body(tool("look", "rent")), gate, retry={"max": 1, "backoff": 0})
    opener = together(body(together(body(pause, value(True, writes="is_open")))))
    site.configure(chain("twice", together(body(retried), body(opener)), start="once"))
    job = site.job()
    assert job.code == 0 and job.events("step.end", status="failed") and len(bank.keys_of("rent")) == 1, job


def test_a_task_is_retried_over_the_wire_and_a_turn_is_not(tmp_path):
    with Listening(tmp_path) as site:
        site.with_model([Call("finish", {"status": "refused", "output": "No."})])
        site.configure(chain("asks", {"kind": "human", "question": "Go on?"}))
        site.listen(bearer="{{secret:OPERATOR}}")
        site.daemon()
        me = site.caller("operator")
        task = me.command("workflow.run", name="asks")["id"]
        me.command("request.decide", id=site.request(task)["id"], approve=False)
        site.until("failed", task)
        assert me.command("run.retry", run=task)["runs"][0]["steps"] == ["s1"]
        me.command("request.decide", id=site.request(task)["id"], approve=True)
        site.until("completed", task)
        assert me.command("task.get", id=task)["status"] == "completed"

        site.until("refused", turn := me.command("message.send", text="Hello.")["id"])
        assert "Send another message" in me.post("run.retry", run=turn).text
