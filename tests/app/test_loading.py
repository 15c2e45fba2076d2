import json
import os
import shlex
from functools import reduce

import pytest

from agentd.app.short_flags import SHORT_FLAGS
from agentd.app.sources import SETTINGS
from agentd.base.errors import ConfigError
from tests.support.settings import JOB, URL, loaded, loader, problem, problems, settings, write
from tests.support.settings import scratch_folder as scratch_folder


def at(found, path):
    return reduce(getattr, path.split("."), found)


def test_the_defaults_are_those_documented():
    found = settings(*JOB)
    defaults = {
        "agent.tools.allow": ("*",),
        "agent.tools.read_only": False,
        "intelligence.timeout": 600,
        "mcp.default_timeout": 60,
        "limits.run.steps": 500,
        "limits.run.tokens": None,
        "limits.run.deadline": 3600,
        "limits.kill_grace": 5,
        "limits.tool_result_bytes": 65536,
        "lifecycle.run_until": "auto",
        "lifecycle.drain_timeout": 25,
        "lifecycle.exit_code_map": {},
        "security.allow_trifecta": False,
        "observability.log_level": "info",
        "observability.log_content": False,
    }
    assert {path: at(found, path) for path in defaults} == defaults


def test_each_layer_wins_over_the_last_key_by_key():
    write(
        "a.yaml",
        "limits: {run: {steps: 1, tokens: 1, deadline: 1}, kill_grace: 1}\nagent: {tools: {deny: ['*a', '*b']}}",
    )
    write("b.json", '{"limits": {"run": {"steps": 2, "tokens": 2, "deadline": 2}}, "agent": {"tools": {"deny": "*c"}}}')
    write("c.yaml", "limits:\n  # all commented out")
    found = settings(
        *JOB,
        "--max-steps",
        4,
        "-c",
        "a.yaml",
        "--config",
        "b.json",
        "-c",
        "c.yaml",
        AGENTD_LIMITS_RUN_STEPS="3",
        AGENTD_LIMITS_RUN_TOKENS="3",
        AGENTD_LIMITS_RUN_DEADLINE="",
    )
    run = found.limits.run
    assert (found.limits.kill_grace, run.deadline, run.tokens, run.steps) == (1, 2, 3, 4)
    assert found.agent.tools.deny == ("*c",)


SAMPLES = {
    "config_version": "2",
    "agent.instruction": "Other.",
    "agent.name": "n",
    "agent.tools.allow": ["*a"],
    "agent.tools.deny": ["*a", "*b"],
    "agent.tools.internal": ["sleep"],
    "agent.tools.read_only": True,
    "intelligence.endpoints": [{"url": URL, "model": "m"}],
    "intelligence.token": "{{secret:KEY}}",
    "intelligence.token_file": "key",
    "intelligence.model": "m",
    "intelligence.headers": {"X-A": "b"},
    "intelligence.params": {"temperature": 0.5},
    "intelligence.timeout": "1m",
    "mcp.servers": [{"name": "s", "endpoint": URL}],
    "mcp.default_timeout": "1s",
    "mcp.connect_timeout": "1s",
    "limits.run.steps": 7,
    "limits.run.tokens": 7,
    "limits.run.deadline": "7m",
    "limits.kill_grace": "0",
    "limits.tool_result_bytes": "1MB",
    "lifecycle.run_until": "idle",
    "lifecycle.drain_timeout": "1s",
    "lifecycle.run_id": "r",
    "lifecycle.exit_code_map": {"partial": 0},
    "security.allow_trifecta": True,
    "observability.log_level": "warn",
    "observability.log_format": "text",
    "observability.log_content": True,
}


@pytest.mark.parametrize("path", SAMPLES)
def test_a_setting_means_the_same_in_a_file_a_variable_and_a_flag(path):
    write("key", "a-key")
    base = "-c", write("base.yaml", f"agent: {{instruction: Do it.}}\nintelligence: {{endpoints: {URL}}}")
    value = SAMPLES[path]
    text = value if isinstance(value, str) else json.dumps(value)
    nested = reduce(lambda inner, key: {key: inner}, reversed(path.split(".")), value)
    expected = settings(*base, "-c", write("a.json", json.dumps(nested)), KEY="k")
    assert at(expected, path) != at(settings(*base), path)
    assert settings(*base, KEY="k", **{"AGENTD_" + path.upper().replace(".", "_"): text}) == expected
    for flag in [f"--{path}", *(flag for flag, short in SHORT_FLAGS.items() if short.path == path)]:
        assert settings(*base, *([flag] if value is True else [flag, text]), KEY="k") == expected


def test_no_two_settings_share_a_variable():
    assert len({setting.variable for setting in SETTINGS.values()}) == len(SETTINGS)


def test_the_short_variables_give_a_whole_job_with_its_failover_order():
    found = settings(INSTRUCTION="Do it.", AGENTD_INTELLIGENCE=f"{URL}?a=1,2, http://localhost:1/v1,")
    assert found.agent.instruction.text == "Do it."
    assert [each.url.value for each in found.intelligence.endpoints] == [f"{URL}?a=1,2", "http://localhost:1/v1"]


def test_a_later_token_replaces_an_earlier_token_file():
    found = settings(*JOB, "-c", write("a.yaml", "intelligence: {token_file: gone}"), "--intelligence-token", "t")
    assert (found.intelligence.token.value, found.intelligence.token_file) == ("t", None)


def test_server_flags_add_to_the_declared_servers():
    write("a.yaml", "mcp: {servers: {name: a, command: x, tags: {'*': sensitive}}}")
    write("m.json", '{"mcpServers": {"b": {"command": "y"}}}')
    a, b, c, d = settings(
        *JOB,
        "-c",
        "a.yaml",
        "--mcp-config",
        "m.json",
        "--mcp",
        f"c={URL}?x=1",
        "--mcp-command",
        "d=run 'two words' $HOME",
        "--mcp-tags",
        "a=egress, untrusted_input",
    ).mcp.servers
    assert a.tags == {"*": ("sensitive", "egress", "untrusted_input")}
    assert (b.command, c.endpoint.value, d.command, d.args) == ("y", f"{URL}?x=1", "run", ("two words", "$HOME"))


def test_paths_in_a_file_are_relative_to_it(tmp_path):
    write("sub/task.md", "Near.")
    write("task.md", "Far.")
    write("sub/a.yaml", "agent: {instruction: task.md}\nmcp: {servers: {name: s, command: bin/s}}")
    found = settings("-c", "sub/a.yaml", "--intelligence", URL)
    [server] = found.mcp.servers
    assert (found.agent.instruction.text, server.command, server.cwd) == (
        "Near.",
        f"{tmp_path}/sub/bin/s",
        tmp_path / "sub",
    )


def test_paths_in_a_piped_config_are_relative_to_the_current_folder():
    write("task.md", "Here.")
    reader, writer = os.pipe()
    os.write(writer, b"agent: {instruction: task.md}")
    os.close(writer)
    with os.fdopen(reader):
        assert settings("-c", f"/dev/fd/{reader}", "--intelligence", URL).agent.instruction.text == "Here."


@pytest.mark.parametrize("version", ["1", "2", "'1'", '"2"'])
def test_config_version_may_be_quoted_or_not(version):
    assert settings(*JOB, "-c", write("a.yaml", f"config_version: {version}")).config_version == version.strip("'\"")


def test_the_default_name_follows_the_absolute_path_of_every_file(tmp_path):
    def name(*files):
        return loaded(*JOB, *(part for file in files for part in ("-c", file))).name

    here, there = write("a.yaml", ""), write("sub/a.yaml", "")
    assert name(here) == name(tmp_path / here) == name("sub/../a.yaml")
    assert len({name(here), name(there), name(here, there), name(there, here)}) == 4
    assert name() == "default"


def test_every_problem_is_listed_at_once_with_its_place_and_nearest_key():
    write(
        "a.yaml",
        "limits:\n  run:\n    stpes: 5\n    deadline: soon\n"
        "mcp:\n  servers:\n    - name: a\n      comand: x\n    - command: y\ninteligence: {}\n",
    )
    assert problems("-c", "a.yaml", "--intelligence", URL, "--max-tokens", "0", AGENTD_LIMITS_KILL_GRAC="1") == [
        "--max-tokens: limits.run.tokens: must be greater than 0.",
        "a.yaml:3: limits.run.stpes: unknown key. Did you mean 'steps'?",
        "a.yaml:4: limits.run.deadline: 'soon' is not a duration. Write it like 250ms, 30s, 5m, 1h30m or 2d.",
        "a.yaml:8: mcp.servers[0].comand: unknown key. Did you mean 'command'?",
        "a.yaml:9: mcp.servers[1]: name is required.",
        "a.yaml:10: inteligence: unknown key. Did you mean 'intelligence'?",
        *problems("--intelligence", URL),
        "AGENTD_LIMITS_KILL_GRAC is not a setting. Did you mean AGENTD_LIMITS_KILL_GRACE?",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-tokens 50.000", "in digits alone"),
        ("--config_version 3", "config_version: must be"),
        ("--agent.tools.deny '*a' --agent.tools.deny '*b'", "is given twice"),
        ("--max-steps 1 --limits.run.steps 2", "another flag"),
        ("--intelligence.params '{a'", "is not valid JSON"),
        ("--mcp https://a.example/?a=b", "NAME=URL"),
        ("--mcp-command 'a=\"x'", "No closing quotation"),
        ("--mcp a=http://a.example", "off loopback"),
        (f"--mcp a={URL} --mcp-command a=x", "already named"),
        (f"--mcp files={URL} --mcp-tags file=egress", "Did you mean 'files'"),
        (f"--mcp a={URL} --mcp-tags a=egres", "'egress'"),
        ("--agent.tools.deny gone.tool", "for any server"),
        ("--tls-ca /dev/null", "no PEM certificate"),
        ("--model \udcff", "is not UTF-8"),
    ],
)
def test_a_bad_flag_says_what_is_wrong(flags, message):
    assert message in problem(*JOB, *shlex.split(flags))


@pytest.mark.parametrize("count", ["50.000", "true"])
def test_a_count_in_a_file_is_never_guessed(count):
    assert "in digits alone" in problem(*JOB, "-c", write("a.yaml", f"limits: {{run: {{tokens: {count}}}}}"))


@pytest.mark.parametrize(
    "value", [None, True, -1, 0.5, "", "\0", "~nobody-here/x", [], [None], [[]], {"a": None}, [{"a": {}}]], ids=repr
)
def test_any_value_under_any_key_is_taken_or_refused_with_its_place(value):
    paths = {path.rsplit(".", depth)[0] for path in SETTINGS for depth in range(3)}
    documents = [reduce(lambda inner, key: {key: inner}, reversed(path.split(".")), value) for path in sorted(paths)]
    keys = "name", "endpoint", "headers", "command", "args", "env", "cwd", "timeout", "tags", "annotations"
    documents += [{"mcp": {"servers": {"name": "s", "command": "x", key: value}}} for key in keys]
    load = loader(*JOB, "-c", "a.json")
    for document in documents:
        write("a.json", json.dumps(document))
        try:
            load()
        except ConfigError as error:
            assert any(each.startswith("a.json:1: ") for each in error.problems), document


def test_a_cgroup_with_no_memory_is_refused():
    assert "must be more than 0" in problem(*JOB, "--security.cgroup.memory_max", "0")


def test_an_ipv6_address_is_not_taken_for_a_list():
    assert settings(*JOB, "--observability.metrics_addr", "[::1]:9090").observability.metrics_addr == ("::1", 9090)


def test_approve_is_not_a_switch():
    assert "Write none, destructive, all" in problem(*JOB, "-c", write("a.yaml", "agent: {approve: true}"))


def test_a_command_may_hold_a_space_only_in_the_name_of_a_program(tmp_path):
    flags = *JOB, "-c", write("a.yaml", "mcp: {servers: {name: s, command: ./serve it}}")
    assert "put arguments in args" in problem(*flags)
    (tmp_path / "serve it").touch(0o700)
    assert settings(*flags).mcp.servers[0].command == str(tmp_path / "serve it")
