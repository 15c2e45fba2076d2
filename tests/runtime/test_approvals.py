from pathlib import Path

import pytest

from agentd.testing import Call, Hang
from tests.support.durable import agent, chain, playing, tool
from tests.support.screen import Screen

pytest_plugins = "tests.support.durable"
TOOLS = ["look", "add", "ensure", "pay"]
ASKS = chain("w", {"kind": "human", "question": "Which?"}, start="once")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("approve", "unasked"),
    [(None, TOOLS), ("destructive", ["look", "add"]), ("all", []), (["bank.p*", "bank__add"], ["look", "ensure"])],
)
def test_a_mode_holds_back_only_calls_that_a_model_chose_and_nobody_can_answer_a_plain_job(site, approve, unasked):
    bank = site.with_bank()
    site.with_model(playing(go=[[Call(f"bank__{name}", {"for": name}) for name in TOOLS]]))
    workflow = chain("w", tool("pay", "the step"), agent("go"), start="once")
    site.configure(workflow, agent={"approve": approve} if approve else {}, store={})
    job = site.job()
    assert (job.code, bank.called) == (3 if approve else 0, ["pay", *unasked])
    assert job.stdout.count("nobody can answer") == len(TOOLS) - len(unasked)
    warnings = job.events("request.close", level="warn", verdict="unanswerable")
    assert ["store.kind: file" in each["error"] for each in warnings] == [True] * (len(TOOLS) - len(unasked))


@pytest.mark.slow
def test_a_job_with_a_file_store_exits_as_waiting_and_each_call_is_decided_once(site):
    bank = site.with_bank()
    site.with_model(playing(go=[Call("bank__pay", {"for": "rent"})] * 2))
    site.configure(agent={"instruction": "go", "approve": "all"})
    job = site.job()
    [request] = site.runs("pending")
    assert (job.code, job.status, job.stdout, bank.called) == (3, "waiting", "", [])
    assert f"--run-id {request['run']}" in job.events("proc.exit")[0]["error"]
    assert (request["tool"], request["arguments"]) == ("bank.pay", {"for": "rent"})
    assert "is an approval" in site.denial("answer", request["id"], "yes")
    site.runs("approve", request["id"])
    assert "no open request" in site.denial("reject", request["id"])

    assert site.job("--run-id", request["run"]).status == "waiting"
    site.runs("reject", site.request(request["run"])["id"], "--reason", "it is paid")
    job = site.job("--run-id", request["run"])
    assert (job.code, [call["arguments"] for call in bank.calls]) == (0, [{"for": "rent"}])
    assert "a person rejected it: it is paid" in job.stdout


def test_a_resumed_job_takes_back_the_runs_that_its_triggers_started(site):
    loop = {"kind": "loop", "max_iterations": 1}
    asks = chain("asks", {"kind": "human", "question": "Ship?"}, start=loop)
    site.configure(chain("first", start="once"), asks, lifecycle={"run_until": "idle", "run_id": "monday"})
    assert site.job().status == "waiting"
    [request] = site.runs("pending")
    site.runs("approve", request["id"])
    assert site.job().status == "completed"
    assert site.statuses() == {"monday": "completed", request["run"]: "completed"}


def test_a_request_of_another_job_is_listed_while_one_holds_the_store(site):
    site.configure(ASKS)
    site.job("--run-id", "first")
    site.with_model([Hang()])
    site.configure(chain("w", agent("go"), start="once"))
    site.launch().wait_for("model.call")
    assert "is another job's" in site.denial("answer", site.request("first")["id"], "this")


@pytest.mark.slow
def test_a_job_on_a_terminal_asks_there(site):
    bank = site.with_bank()
    pays = [Call("bank__pay", {"for": each}) for each in ("rent\x1b[2J\x9b", "sweets", "gas")]
    site.with_model(playing(go=pays))
    number = {"kind": "human", "question": "How many?", "schema": {"type": "integer"}}
    site.configure(chain("w", number, agent("go"), start="once"), agent={"approve": "all"})
    screen = Screen(site, "--run-id", "x")
    for prompt, typed in [
        ("Your answer", "many"),
        ("does not fit", "3"),
        ("y to approve", "y"),
        ("y to", "n too dear"),
    ]:
        screen.until(prompt)
        screen.type(typed + "\n")
    screen.until("for: gas")
    site.runs("approve", site.request("x")["id"])
    shown = screen.finish()
    assert (screen.process.returncode, [call["arguments"]["for"][:4] for call in bank.calls]) == (0, ["rent", "gas"])
    assert "a person rejected it: too dear" in shown
    assert "\x1b[2J" not in shown and "\x9b" not in shown


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "paid"), [("all", ["rent\nand heat", "gas"]), ("none", [])])
def test_a_job_on_a_terminal_shows_a_turn_whole_and_takes_one_answer_for_it(site, typed, paid):
    bank = site.with_bank()
    site.with_model(playing(go=[[Call("bank__pay", {"for": each}) for each in ("rent\nand heat", "gas")]]))
    site.configure(agent={"instruction": "go", "approve": "all"})
    screen = Screen(site)
    shown = screen.until("all for all 2")
    assert "│ and heat" in shown and "Call 2 of 2: Allow bank.pay?" in shown
    screen.type(typed + "\n")
    screen.finish()
    assert [call["arguments"]["for"] for call in bank.calls] == paid


@pytest.mark.parametrize(("typed", "code"), [("no, too expensive", 1), ("", 1), ("y", 0)])
def test_a_confirmation_on_the_terminal_asks_until_it_has_a_yes_or_a_no(site, typed, code):
    site.configure(ASKS)
    screen = Screen(site)
    screen.until("Answer yes, or no")
    screen.type("too expensive\n")
    screen.until("neither yes nor no")
    screen.type(typed + "\n")
    assert ("a person rejected it" in screen.finish(), screen.process.returncode) == (bool(code), code)


def test_an_answer_on_the_terminal_stays_as_typed(site):
    site.configure(chain("w", {"kind": "human", "question": "Which?", "schema": {"type": "string"}}, start="once"))
    screen = Screen(site, "--run-id", "x")
    screen.until("Your answer")
    screen.type("1.10\n")
    screen.finish()
    assert site.ending("x")["output"] == "1.10"


@pytest.mark.slow
def test_the_manuals_order_is_not_placed_on_a_refusal(site):
    manual = (Path(__file__).parents[2] / "docs/workflows.md").read_text()
    Path(site.config).write_text(manual.partition("# order.yaml\n")[2].partition("```")[0])
    site.job("--run-id", "monday")
    request = site.request("monday")["id"]
    assert "neither yes nor no" in site.denial("answer", request, "too expensive")
    assert site.text("answer", request, "no, too expensive").startswith("Rejected")
    assert (site.job("--run-id", "monday").code, site.ending("monday")["status"]) == (1, "failed")


@pytest.mark.parametrize("key", ["\x03", "\x04"], ids=["interrupt", "end of input"])
def test_leaving_the_prompt_leaves_the_request_open(site, key):
    site.configure(ASKS)
    screen = Screen(site, "--run-id", "x")
    screen.until("Answer yes")
    screen.type(key)
    assert "--run-id x" in screen.finish()
    assert (screen.process.returncode, site.request("x")["question"]) == (3, "Which?")


def test_a_daemon_on_a_terminal_does_not_ask_but_shows_what_its_runs_wait_for(site):
    site.configure(
        chain("asks", {"kind": "human", "question": "Which?"}), chain("naps", {"kind": "sleep", "duration": "1h"})
    )
    screen = Screen(site)
    screen.until("ready")
    asks, naps = site.start("asks"), site.start("naps")
    screen.until("(and 1 other run)")
    site.runs("cancel", naps)
    screen.until("naps cancelled")
    screen.until("waiting for a person")
    site.runs("answer", site.request(asks)["id"], "yes")
    screen.until("asks completed")
    assert "Answer yes" not in screen.until("idle")
