"""The Rust agentd's flags and variables."""

import json

import click
import pytest
from jsonschema import Draft202012Validator

from agentd.app.capabilities import capabilities_of
from agentd.app.loading import load
from agentd.app.rust.flags import REFUSED_FLAGS
from agentd.app.schema import workflow_schema
from agentd.app.sources import Sources
from agentd.base.errors import ConfigError
from agentd.runtime.effects.endpoints import endpoints_of
from agentd.testing import Call
from tests.support.command import job, text_of
from tests.support.settings import JOB, URL, loaded, problem, settings, write
from tests.support.settings import scratch_folder as scratch_folder

THEIRS = 'config_version: "2"\n'
WORKFLOW = {"steps": {"s": {"kind": "once"}, "end": {"kind": "finish", "depends_on": "s"}}}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (["--limits-run-steps", "5"], ["--max-steps", "5"]),
        (["--limits.max-runs=5"], ["--limits.max_runs", "5"]),
        (["--context.model_window", "9000"], ["--intelligence.context_window", "9000"]),
        (["--max-depth", "2", "--model-swap", "finish-on-old"], []),
        (["--serve-mcp", "http://127.0.0.1:1"], ["--listen", "http://127.0.0.1:1"]),
        (["--budget-exit-code", "0"], ["--lifecycle.exit_code_map", '{"3": 0, "7": 0}']),
        (["--a2a-peer", f"b={URL}"], ["--a2a.peers", json.dumps([{"name": "b", "endpoint": URL}])]),
    ],
)
def test_their_flag_means_what_ours_does(theirs, ours):
    assert repr(settings(*JOB, *theirs)) == repr(settings(*JOB, *ours))


def test_the_instruction_can_come_from_a_file():
    assert settings("--instruction-file", write("task", "Go."), "--intelligence", URL).agent.instruction.text == "Go."


def test_workflow_flags_add_to_those_of_a_file():
    base = write("a.json", json.dumps({"workflows": [WORKFLOW | {"name": "own"}]}))
    flags = [word for name in ("b.json", "c.yaml") for word in ("--workflow", write(name, json.dumps(WORKFLOW)))]
    assert [each.name for each in settings("-c", base, *flags).workflows] == ["own", "b", "c"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model-swap", "restart-turn"], "--model-swap: intelligence.swap_policy: can only be finish-on-old."),
        (["--aauth-provider", URL], "--aauth-provider: security.aauth: is not supported."),
        (["--a2a-peer", URL], "write it as NAME=URL"),
        (["--prompt", " "], "not empty"),
        (["--prompt-file", "missing"], "missing: cannot be read"),
    ],
)
def test_a_flag_that_cannot_hold_is_named(flags, words):
    assert words in problem(*JOB, *flags)


@pytest.mark.parametrize("flag", REFUSED_FLAGS)
def test_a_refused_flag_says_what_to_use(flag):
    with pytest.raises(click.UsageError, match=f"{flag} is not supported"):
        settings(*JOB, flag, "mcp:crm")


def test_their_prefix_is_read_beside_their_endpoint_variable_and_ours_wins():
    found = settings(INSTRUCTION="Go.", AGENT_INTELLIGENCE=URL, AGENT_DEADLINE="9s", AGENT_MODEL="a", AGENTD_MODEL="b")
    assert (found.limits.run.deadline, found.intelligence.model) == (9, "b")


def test_their_prefix_is_read_over_a_config_of_their_version_and_errors_name_the_variable():
    base = *JOB, "-c", write("a.yaml", f"{THEIRS}limits: {{run: {{steps: 1}}}}")
    assert settings(*base, AGENT_MAX_STEPS="2").limits.run.steps == 2
    assert problem(*base, AGENT_MAX_STEPS="many") == "AGENT_MAX_STEPS: limits.run.steps: must be a whole number."


def test_otherwise_a_variable_with_their_prefix_is_only_warned_of():
    found = loaded(*JOB, AGENT_RUN_ID="build-7")
    assert found.settings.lifecycle.run_id is None
    assert [each.split(",")[0] for each in found.warnings] == ["AGENT_RUN_ID is not read"]


@pytest.mark.parametrize("file", ["{}", THEIRS])
def test_the_variables_of_a_ci_agent_are_let_be(file):
    ci = {"AGENT_NAME": "pool 3", "AGENT_ID": "7", "AGENT_OS": "Linux", "AGENT_VERSION": "4", "AGENT_MODE": "x"}
    found = loaded(*JOB, "-c", write("a.yaml", file), **ci)
    assert (found.settings.agent.name, found.warnings) == (None, ())


@pytest.mark.parametrize("name", ["AGENT_CONFIG", "AGENTD_CONFIG"])
def test_a_variable_lists_files_that_go_below_those_of_the_flags(name):
    write("a.yaml", f"{THEIRS}limits: {{run: {{steps: 1, tokens: 1}}}}")
    write("b.yaml", "limits: {run: {steps: 2, tokens: 2}}")
    run = settings(*JOB, "-c", write("c.yaml", "limits: {run: {steps: 3}}"), **{name: "a.yaml:b.yaml"}).limits.run
    assert (run.steps, run.tokens) == (3, 2)


def test_the_config_of_another_program_is_not_read():
    [warning] = loaded(*JOB, AGENT_CONFIG=write("other.yaml", "pool: 3")).warnings
    assert warning.startswith("AGENT_CONFIG is not read")


def test_their_dotfile_is_pointed_out_and_not_read():
    write(".agentd.yml", "agent: {instruction: Go.}")
    assert problem("--intelligence", URL).endswith(".agentd.yml is read only with -c .agentd.yml.")


@pytest.mark.parametrize(
    ("more", "keys"),
    [
        ({}, ["Bearer first-key", None, None]),
        ({"AGENT_INTELLIGENCE_TOKEN_3_FILE": "key"}, ["Bearer first-key", None, "Bearer from-a-file"]),
        ({"AGENTD_INTELLIGENCE_TOKEN_2": "second-key"}, ["Bearer first-key", "Bearer second-key", None]),
    ],
)
def test_their_token_variables_each_go_to_one_endpoint(more, keys):
    write("key", "from-a-file\n")
    urls = ",".join(f"https://{host}.example/v1" for host in "abc")
    found = loaded(INSTRUCTION="Go.", AGENT_INTELLIGENCE=urls, AGENT_INTELLIGENCE_TOKEN="first-key", **more)
    assert [each.headers.get("authorization") for each in endpoints_of(found.settings)] == keys
    assert (found.redactor.with_stars("first-key"), found.warnings) == ("***", ())


def test_a_token_for_an_endpoint_that_is_not_there_is_an_error():
    assert "has only 1" in problem(*JOB, AGENTD_INTELLIGENCE_TOKEN_2="second-key")


def test_a_layer_of_their_version_is_valid_with_a_warning_and_does_not_start(tmp_path):
    sources = Sources(files=[tmp_path / write("a.yaml", THEIRS)])
    assert "cannot start as it is: nothing to do" in load(sources, to_start=False).warnings[0]
    for refused, to_start in ((sources, True), (Sources(files=[tmp_path / write("b.yaml", "{}")]), False)):
        with pytest.raises(ConfigError, match="nothing to do"):
            load(refused, to_start=to_start)


def test_the_capabilities_need_no_secret_and_show_no_endpoint(tmp_path):
    raw = {"intelligence": {"endpoints": URL, "token": "{{secret:UNSET}}"}, "workflows": [WORKFLOW | {"name": "w"}]}
    raw |= {"a2a": {"listen": "http://127.0.0.1:1", "bearer": "{{secret:UNSET}}"}}
    found = capabilities_of(Sources(files=[tmp_path / write("a.json", json.dumps(raw))]))
    assert (found["store"], found["lifecycle"]["daemon"], found["a2a"]["bearer"]) == ("file", True, True)
    assert found["workflows"] == [{"name": "w", "starts": ["once"]}]
    assert "model.example" not in json.dumps(found)


def test_the_workflow_schema_takes_a_definition_and_refuses_a_mistake():
    validator = Draft202012Validator(workflow_schema())
    assert validator.is_valid(WORKFLOW)
    assert not validator.is_valid({"steps": {"s": {"kind": "once", "every": "1s"}}})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "words"), [("-V", "agentd "), ("--config-schema=2", '"agent"'), ("--capabilities", '"a2a": null')]
)
def test_their_probes_need_no_settings(agentd, flag, words):
    run = agentd.run(flag)
    assert (run.code, words in run.stdout) == (0, True)


@pytest.mark.slow
def test_a_prompt_is_the_task_and_the_instruction_its_policy(agentd, model):
    server = model(["Done."])
    run = agentd.run(*job(server), "--prompt", "Say {{this}}.")
    system, task = server.requests[0].messages
    assert (run.stdout, "Do the task." in system["content"]) == ("Done.\n", True)
    assert text_of(task).startswith("Say {{this}}.")


@pytest.mark.slow
def test_exec_gives_an_agent_its_commands_with_only_the_variables_named(agentd, model):
    server = model([Call("exec__exec", {"cmd": "env"}), "Done."])
    file = agentd.config({"security": {"exec": {"enabled": True, "workdir": ".", "allow": "env", "env": ["SHOWN"]}}})
    run = agentd.run(*job(server), "-c", file, env={"SHOWN": "yes", "HIDDEN": "no"})
    assert run.code == 0
    assert json.loads(server.requests[1].results[0])["stdout"] == "SHOWN=yes\n"


@pytest.mark.slow
@pytest.mark.parametrize(("fallback", "store", "can_ask"), [("fail", "file", False), ("wait", None, True)])
def test_ask_human_fallback_decides_whether_an_unwatched_job_may_ask(agentd, model, fallback, store, can_ask):
    server = model(["Done."])
    file = agentd.config({"agent": {"ask_human_fallback": fallback}, "store": {"kind": store}})
    assert agentd.run(*job(server), "-c", file).code == 0
    assert ("ask_human" in server.requests[0].tools) == can_ask


def test_a_job_with_a_memory_store_cannot_be_told_to_wait():
    assert "cannot wait" in problem(*JOB, "--agent.ask_human_fallback", "wait", "--store.kind", "memory")


def test_a_bad_traceparent_is_only_warned_of():
    found = loaded(*JOB, "--traceparent", f"00-{'0' * 32}-{'b' * 16}-01")
    assert (found.settings.observability.traceparent, len(found.warnings)) == (None, 1)
