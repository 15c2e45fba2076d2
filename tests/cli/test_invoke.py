import json

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from agentd import __version__
from agentd.app.short_flags import SHORT_FLAGS
from tests.support.command import job

CONFIG = """
config_version: 2
agent: {name: 7, instruction: {text: Do it.}, tools: {deny: fs.delete}}
intelligence:
  endpoints: [https://a.example/v1, {url: https://b.example/v1, token: "{{secret:HOME}}"}]
  params: {temperature: 0.2}
mcp:
  servers: {name: fs, command: touch, args: [started, 80], env: {PORT: 80}, tags: {"*": egress}}
limits: {run: {steps: 5, deadline: 90}, tool_result_bytes: 1MB}
lifecycle: {exit_code_map: {partial: 0}}
"""


def test_bad_config_exits_2_with_plain_lines_and_no_side_effect(agentd, model):
    endpoint = model([])
    config = agentd.config('limits:\n  rnu: {}\n"\\e[2J\\nx": 1\n')
    run = agentd.run(*job(endpoint, "-c", config.name, "--mcp-command", "s=touch started"))
    assert (run.code, run.stdout, endpoint.requests) == (2, "", [])
    assert run.lines[0] == "agentd: agentd.yaml:2: limits.rnu: unknown key. Did you mean 'run'?\n"
    assert run.lines[1].startswith("agentd: agentd.yaml:3: \\x1b[2J x: unknown key.") and len(run.lines) == 2
    assert list(agentd.folder.iterdir()) == [config]


def test_validate_config_starts_nothing(agentd):
    config = agentd.config(CONFIG)
    run = agentd.run("-c", config, "--validate-config")
    assert (run.code, run.stdout, list(agentd.folder.iterdir())) == (0, "", [config])
    assert agentd.run("-c", config, "--validate-config", "--max-steps", "x").code == 2


@pytest.mark.slow
def test_the_schema_takes_a_real_config_and_refuses_mistakes(agentd):
    schema = json.loads(agentd.run("--config-schema").stdout)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    validator.validate(YAML().load(CONFIG))
    for mistake in ({"limit": {}}, {"limits": {"run": {"steps": 0}}}, {"mcp": {"servers": [{"command": "x"}]}}):
        assert not validator.is_valid(mistake), mistake


def test_help_lists_every_short_flag(agentd):
    run = agentd.run("--help-all")
    others = "--mcp", "--mcp-command", "--mcp-config", "--mcp-tags", "--env", "--config", "--instruction.file"
    assert run.code == 0
    assert {*SHORT_FLAGS, *others, "demo"} <= set(run.stdout.replace(",", " ").split())


@pytest.mark.parametrize("flags", [["--version"], ["--read-only", "--version"]])
def test_version_goes_to_stdout(agentd, flags):
    run = agentd.run(*flags)
    assert (run.code, run.stdout) == (0, f"agentd {__version__}\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "nothing to do"), (["--max-step", "1"], "--max-steps"), (["--read-only=false"], "does not take a value")],
)
def test_a_wrong_command_line_exits_2_and_points_to_help(agentd, flags, message):
    run = agentd.run(*flags)
    assert (run.code, run.stdout) == (2, "")
    assert run.stderr.startswith("agentd: ") and message in run.stderr and "--help" in run.stderr


SIGNALLING = """
import os, signal, sys

class Signal:
    def __del__(self):  # As with the import system's own callbacks, an exception here is only printed.
        os.kill(os.getpid(), signal.SIGTERM)
        for _ in range(1000): pass

sys.addaudithook(lambda event, arguments: event == "import" and arguments[0] == os.environ["AT"] and Signal())
"""


@pytest.mark.parametrize("module", ["agentd.app.loading", "agentd.app.launch"])
def test_a_signal_in_the_middle_of_an_import_is_not_lost(agentd, model, module):
    agentd.config(SIGNALLING, "sitecustomize.py")
    run = agentd.run(*job(model(["Done."])), env={"PYTHONPATH": ".", "AT": module})
    assert (run.code, run.stdout, run.stderr.strip()) == (3, "", "agentd: interrupted")
