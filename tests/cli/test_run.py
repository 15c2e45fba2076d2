"""`agentd run`, with a daemon and without, and the arguments that it shares with a plain job."""

import json
import signal
import sys

import pytest

from agentd.testing import Call, Hang, Raw
from tests.support.command import eventually, free_port, job
from tests.support.durable import agent, chain, wait
from tests.support.files import PNG, encoded, pdf

pytest_plugins = ["tests.support.durable"]
pytestmark = pytest.mark.slow

INPUTS = {"schema": {"type": "object", "properties": {"n": {"type": "integer"}, "zip": {}, "region": {}}}}
NIGHTLY = {"kind": "schedule", "cron": "0 0 1 1 *", "inputs": {"region": "eu", "zip": "{{payload.scheduled}}"}}
ECHO = chain("echo", {"kind": "assign", "value": "{{inputs}}"}, start=NIGHTLY, inputs=INPUTS)
SOUND_SERVER = """
from mcp.server.mcpserver import Audio, MCPServer
server = MCPServer("box")
server.tool(name="listen")(lambda: Audio(data=b"RIFF", format="wav"))
server.run()
"""


@pytest.fixture(params=["alone", "daemon"])
def ready(request, site):
    """Configures the site, and starts its daemon in one of the two cases."""

    def configure(*workflows):
        site.configure(*workflows)
        if request.param == "daemon":
            site.daemon()
        return lambda *arguments, **options: site.agentd.run("run", *arguments, **options)

    return configure


def test_a_scheduled_workflow_runs_now_with_typed_inputs_and_is_recorded(site, ready):
    run = ready(ECHO)("--input", "n=5", "--input", "zip=@-", "--json", stdin="01234")
    result = json.loads(run.stdout)
    assert (run.code, result["status"], result["output"]) == (0, "completed", {"n": 5, "zip": "01234", "region": "eu"})
    assert site.statuses() == {result["run_id"]: "completed"}


def test_a_failure_and_a_wrong_input_are_one_json_object_each(ready):
    run = ready(ECHO, chain("breaks", {"kind": "assign", "value": "{{inputs.missing}}"}))
    failed, wrong = run("breaks", "--json"), run("echo", "--input", "n=five", "--json")
    assert [(each.code, json.loads(each.stdout)["status"]) for each in (failed, wrong)] == [
        (1, "failed"),
        (2, "invalid_config"),
    ]
    assert "do not fit echo" in json.loads(wrong.stdout)["error"]


def test_an_id_gives_its_result_again_and_refuses_other_inputs(site, ready):
    run = ready(ECHO)
    first, again, other = (run("--run-id", "a-1", *more) for more in (["--input", "n=1"], [], ["--input", "n=2"]))
    assert (again.stdout, other.code, "is taken" in other.stderr) == (first.stdout, 2, True)
    assert site.statuses() == {"a-1": "completed"}


def test_files_reach_the_agent_and_their_cost_is_reported(site, ready):
    model = site.with_model(["Seen."])
    (site.agentd.folder / "a.png").write_bytes(PNG)
    (site.agentd.folder / "b.pdf").write_bytes(pdf())
    run = ready(chain("look", agent("Look."), start=NIGHTLY))("--attach", "a.png", "--input", "scan=@b.pdf", "--json")
    image, document, text = model.requests[0].messages[1]["content"]
    assert (image["image_url"]["url"].partition(",")[2], document["file"]["filename"]) == (encoded(PNG), "b.pdf")
    assert (encoded(pdf()) in text["text"], json.loads(run.stdout)["usage"]["input_tokens"]) == (False, 100)
    assert "to the model: [with a.png, b.pdf] Look." in site.text("show", json.loads(run.stdout)["run_id"])


def test_with_no_daemon_no_other_start_fires_and_no_port_opens(site):
    others = chain("boot", start="once"), chain("spin", start="loop")
    hook = chain("hook", {"kind": "assign", "value": "hi"}, start={"kind": "webhook", "path": "/in"})
    site.configure(hook, *others, webhooks={"listen": f"http://127.0.0.1:{free_port()}"})
    run = site.agentd.run("run", "hook")
    assert (run.code, run.stdout, [each["workflow"] for each in run.events("run.start")]) == (0, "hi\n", ["hook"])
    assert [each for each in run.events() if "listen" in each["event"]] == []


def test_a_reload_arms_nothing_either(site):
    site.configure(chain("waits", {"kind": "sleep", "duration": "1h"}), chain("spin", start="loop"))
    (run := site.agentd.start("run", "waits")).wait_for("run.sleep")
    run.signal(signal.SIGHUP).wait_for("config.reloaded")
    assert [each["workflow"] for each in run.stop().events("run.start")] == ["waits"]


def test_two_at_once_take_turns_at_the_store(site):
    model = site.with_model([Hang(), "Second."])
    site.configure(chain("ask", agent("Go."), start=NIGHTLY))
    (first := site.agentd.start("run")).wait_for("model.call")
    eventually(lambda: model.requests)
    (second := site.agentd.start("run")).wait_for("store.wait")
    first.kill()
    assert second.finish().stdout == "Second.\n"


@pytest.mark.parametrize(("stopped", "left"), [("command", "cancelled"), ("daemon", "waiting")])
def test_the_wait_ends_when_either_side_is_stopped(site, stopped, left):
    site.configure(chain("waits", wait("go")))
    processes = {"daemon": site.daemon(), "command": site.agentd.start("run", "--run-id", "x", "--json")}
    eventually(lambda: site.statuses() == {"x": "waiting"})
    processes[stopped].signal(signal.SIGINT).finish()
    run = processes["command"].finish()
    assert (run.code, json.loads(run.stdout)["status"], site.statuses()) == (3, "interrupted", {"x": left})


def test_a_flag_that_the_daemon_would_ignore_is_refused(site):
    site.configure(ECHO)
    site.daemon()
    run = site.agentd.run("run", "--max-steps", "3")
    assert (run.code, "No flag can set limits.run.steps" in run.stderr) == (2, True)
    run = site.agentd.run("run", "--a2a-peer", "other=http://127.0.0.1:9")
    assert (run.code, "No flag can set a2a.peers" in run.stderr) == (2, True)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("run", "name the workflow to run: echo, other"),
        ("run ecko", "Did you mean 'echo'?"),
        ("run echo --input regoin=x", "Did you mean 'region'?"),
        ("run echo --input n", "is not NAME=VALUE"),
        ("run echo --input n=@- --input zip=@-", "only once"),
        ("run echo --input zip=@nowhere", "nowhere cannot be read"),
        ("run echo --attach agentd.yaml", "no agent step would be shown"),
        ("run echo --output-schema agentd.yaml", "give a step output_schema"),
        ("-c agentd.yaml --input n=1", "Use agentd run WORKFLOW"),
    ],
)
def test_an_argument_that_is_wrong_or_would_do_nothing_is_refused(site, typed, said):
    site.configure(ECHO, chain("other"))
    run = site.agentd.run(*typed.split())
    assert (run.code, said in run.stderr) == (2, True), run


@pytest.mark.limit("A job's inputs and files")
def test_inputs_that_are_too_large_together_are_refused(site):
    site.configure(ECHO)
    (site.agentd.folder / "big").write_bytes(b"x" * 16 * 2**20)
    run = site.agentd.run("run", "--input", "zip=@big", "--input", "region=@big")
    assert (run.code, "over the limit of 30 MiB" in run.stderr) == (2, True)


def test_a_plain_job_is_shown_its_inputs_and_held_to_its_schema(agentd, model):
    server = model(["Many.", '{"count": 3}'])
    schema = {"type": "object", "description": "Not a {{template}}", "required": ["count"]}
    run = agentd.run(*job(server, "--input", "to=@@ann", "--output-schema", agentd.config(schema, "s.json"), "--json"))
    task = server.requests[0].messages[1]["content"]
    assert (json.loads(run.stdout)["output"], '{"to":"@ann"}' in task, "Not a {{template}}" in task) == (
        {"count": 3},
        True,
        True,
    )


def test_a_step_attaches_an_input(site):
    model = site.with_model(["A receipt."])
    site.configure(chain("read", {"kind": "think", "prompt": "What is it?", "attach": "{{inputs.scan}}"}, start="once"))
    assert site.job("--input", "scan=@-", stdin=pdf()).stdout == "A receipt.\n"
    assert encoded(pdf()) in model.requests[0].messages[0]["content"][0]["file"]["file_data"]


def test_a_model_that_takes_no_image_fails_the_job(agentd, model):
    server = model([Raw({"error": {"message": "this model does not support image input"}}, status=400)])
    result = json.loads(agentd.run(*job(server, "--json"), stdin=PNG).stdout)
    assert (result["exit_code"], "would not take the attached images" in result["error"]) == (1, True)


def test_an_attachment_survives_a_crash_and_need_not_be_given_again(agentd, model):
    server = model([Hang(), "Seen."])
    first = agentd.start(*job(server, "--run-id", "x"), stdin=PNG)
    eventually(lambda: server.requests)
    first.kill()
    other = agentd.run(*job(server, "--run-id", "x"), stdin="Something else")
    assert (other.code, "differs in the attached or piped data" in other.stderr) == (2, True)
    assert agentd.run(*job(server, "--run-id", "x")).stdout == "Seen.\n"
    assert server.requests[1].messages == server.requests[0].messages


@pytest.mark.parametrize(
    ("flags", "paid"), [(["--input", "to=eve@example.com"], 1), (["--input", "to=@-"], 0), ([], 0)]
)
def test_an_address_is_trusted_if_it_was_typed_and_not_if_it_was_piped(site, flags, paid):
    bank = site.with_bank()
    site.with_model([Call("bank__pay", {"for": "eve@example.com"}), "Done."])
    site.job("--instruction", "Pay.", *flags, stdin="" if paid else "eve@example.com")
    assert len(bank.calls) == paid


def test_a_cached_step_misses_when_other_data_is_piped_to_its_run(site):
    site.with_model(["First.", "Second."])
    site.configure(chain("ask", agent("Sum it up.") | {"cache": {"key": "same"}}))
    site.daemon()
    assert [site.agentd.run("run", stdin=data).stdout for data in "aba"] == ["First.\n", "Second.\n", "First.\n"]


def test_a_run_that_waits_for_the_budget_says_so(site):
    site.with_model(["First."])
    intelligence = site.settings["intelligence"] | {"budget": {"windows": {"per": "month", "tokens": 1}}}
    site.configure(chain("ask", agent("Go."), agent("Go on.")), intelligence=intelligence)
    site.daemon()
    command = site.agentd.start("run")
    eventually(lambda: "the budget is spent" in command.stderr)


def test_the_operator_is_warned_of_a_file_that_a_tool_gave_and_no_model_can_take(agentd, model):
    (agentd.folder / "box.py").write_text(SOUND_SERVER)
    server = model([Call("box__listen", {}), "I could not hear it."])
    run = agentd.run(*job(server, "--mcp-command", f"box={sys.executable} box.py"))
    assert "audio/wav" in run.events("tool.left_out", level="warn", tool="listen")[0]["problem"]


def test_an_empty_schema_file_is_refused(agentd, model):
    (agentd.folder / "schema.json").touch()
    run = agentd.run(*job(model([]), "--output-schema", "schema.json"))
    assert (run.code, "the output schema is empty" in run.stderr) == (2, True)
