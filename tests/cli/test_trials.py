"""`agentd test --live`, `--runs` and `--crashes`, and `agentd runs replay` over many runs, through the real command."""

import json

import pytest

from agentd.testing import Call
from tests.support.command import free_port
from tests.support.durable import agent, chain, playing, site, tool

__all__ = ["site"]
pytestmark = pytest.mark.slow


def run_test(site, *flags, **case):
    if case:
        (site.agentd.folder / "case.json").write_text(json.dumps(case))
    return site.agentd.run("test", *[site.agentd.folder / "case.json"] * bool(case), "-c", site.config, *flags)


def test_two_prompts_are_compared_and_the_worse_one_fails(site):
    site.with_model(lambda request: "yes" if "kindly" in request.messages[1]["content"] else "no")
    other = site.agentd.folder / "other.json"
    other.write_text(json.dumps(site.settings | {"workflows": [chain("w", agent("Agree, kindly."))]}))
    site.configure(chain("w", agent("Agree.")))
    done = run_test(site, "--live", "--repeat", "4", "--against", other, expect={"steps.s1.output": "yes"})
    assert (done.code, "0/4 passed" in done.stdout, "4/4 passed" in done.stdout) == (1, True, True), done.stderr
    assert "other.json, beyond noise (p = 0.029)" in done.stdout
    assert not site.store.exists()


def test_a_rubric_is_judged_and_marked_as_such(site):
    site.with_model(["Go away.", "NO. It is rude."])
    site.configure(chain("w", agent("Greet.")))
    done = run_test(site, "--live", expect=[{"judge": "It is polite."}])
    assert (done.code, "Model-judged: It is polite." in done.stdout, "It is rude." in done.stdout) == (1, True, True)


def test_a_model_that_is_down_is_no_failed_trial(site):
    site.configure(chain("w", agent("Greet.")), intelligence={"endpoints": f"http://127.0.0.1:{free_port()}/v1"})
    done = run_test(site, "--live", workflow="w")
    assert (done.code, done.stdout) == (4, ""), done.stderr


def test_crashes_name_the_setting_that_mends_them(site):
    site.configure(chain("w", tool("pay", "rent")), mcp={"servers": [{"name": "bank", "command": "unused"}]})
    done = run_test(site, "--crashes", calls=["bank.pay"])
    assert (done.code, "set `on_replay: ask` on w's step s1" in done.stdout) == (1, True), done.stderr


def test_past_runs_are_tried_against_todays_rules_and_model(site):
    bank = site.with_bank()
    paying = playing(pay=[Call("bank__add", {"for": what}) for what in ("tea", "rent", "yacht")])
    site.with_model(lambda request: "YES." if "You judge" in request.messages[0]["content"] else paying(request))
    site.configure(chain("w", agent("pay all"), start="once"))
    site.job("--run-id", "a")
    site.job("--run-id", "b")
    assert site.text("replay", "--workflow", "w") == "2 of 2 runs would do the same.\n"
    done = run_test(site, "--live", "--runs", "--search", "a")
    assert (done.code, "1/1 passed" in done.stdout, len(bank.calls)) == (0, True, 6), done.stdout + done.stderr

    rules = [{"when": "args['for'] == 'rent'", "then": "ask"}, {"max_calls": 1}]
    site.configure(agent={"rules": [{"tool": "bank.add"} | each for each in rules]})
    site.configure(intelligence=site.settings["intelligence"] | {"model": "newer"})
    replay = site.invoke("replay", "--since", "1h", "--json")
    assert replay.exit_code == 1
    assert [
        [(call["arguments"]["for"], call["verdict"]) for call in run["calls"]] for run in json.loads(replay.stdout)
    ] == [[("rent", "ask"), ("yacht", "refuse")]] * 2
    assert "it was 'scripted', and is now 'newer'" in site.invoke("replay", "a").stdout
    assert "would refuse 2 calls to bank.add" in site.invoke("replay").stdout


@pytest.mark.parametrize("flags", [["--repeat", "2"], ["--live", "--crashes"], ["--since", "1h"], ["--runs", "x.yaml"]])
def test_a_flag_that_would_do_nothing_is_refused(site, flags):
    assert run_test(site, *flags).code == 2


def test_a_failed_run_is_tried_live_once_the_trials_are_counted(site):
    site.with_model(lambda _: "Fine.")
    site.configure(chain("w", agent("Greet."), {"kind": "assign", "value": "{{steps.s1.output.nope}}"}))
    assert site.agentd.run("run", "w", "-c", site.config).code == 1
    site.configure(chain("w", agent("Greet.")))
    done = run_test(site, "--live", "--runs", "--repeat", "2")
    assert (done.code, "2 trials will ask the real model" in done.stderr) == (0, True), done.stdout + done.stderr


@pytest.mark.limit("What a judge sees of a run")
def test_a_judge_sees_a_long_run_abridged(site):
    endpoint = site.with_model(["First " + "\N{SECTION SIGN}" * 100_000, "YES."])
    site.configure(chain("w", agent("Greet.")))
    assert run_test(site, "--live", expect=[{"judge": "It is polite."}]).code == 0
    question = endpoint.requests[1].messages[-1]["content"]
    assert "First " in question and 29_000 < question.count("\N{SECTION SIGN}") < 30_000
