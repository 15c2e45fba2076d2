"""Help fits a screen, and a shell completes what it offers."""

import json

import pytest
from click.testing import CliRunner

from tests.surface import commands

COMMANDS = {" ".join(["agentd", *words]): command for words, command in commands()}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_a_screen(name):
    lines = CliRunner().invoke(COMMANDS[name], ["--help"], prog_name=name, terminal_width=78).stdout.splitlines()
    assert len(lines) <= 30
    assert [line for line in lines if len(line) > 80 or (line.endswith("...") and "OPTIONS" not in line)] == []
    if len(name.split()) <= 2:
        assert any(line.startswith("    ") and name in line for line in lines), "it has an example"


def test_rare_flags_are_one_step_away(agentd):
    short, whole = agentd.run("-h").stdout, agentd.run("--help-all").stdout
    assert ("--max-steps" in short, "--max-steps" in whole, "--help-all" in short) == (False, True, True)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", ["serve", "service", "stack", "start", "status", "stop", "store"]),
        ("memory g", ["get"]),
        ("new x --template n", ["nightly"]),
        ("runs re", ["reject", "reload", "replay", "resume", "retry"]),
        ("--max-s", ["--max-steps"]),
        ("--limits.run.d", ["--limits.run.deadline"]),
        ("serve mcp --transport h", ["http"]),
    ],
)
def test_bash_completes(bash, typed, offered):
    script = f"""
        eval "$(agentd completion bash)"
        COMP_WORDS=(agentd {typed}) COMP_CWORD={len(typed.split())}
        _agentd_completion agentd
        echo "${{COMPREPLY[@]}}"
    """
    run = bash(script)
    assert (run.returncode, sorted(run.stdout.split())) == (0, offered)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("stak up", "Did you mean 'stack'?"),
        ("run agent.yaml", "agentd -c FILE"),
        ("agent.yaml", "a file after -c"),
        ("-c agent.yaml runs", "put the command first"),
        ("completion", "Choose from: bash, zsh, fish. See agentd completion --help."),
    ],
)
def test_a_wrong_word_is_answered_with_the_right_one(agentd, typed, said):
    run = agentd.run(*typed.split())
    assert (run.code, said in run.stderr) == (2, True), run


def test_the_help_of_runs_names_all_its_commands_within_24_lines():
    runs = COMMANDS["agentd runs"]
    shown = CliRunner().invoke(runs, ["--help"]).stdout
    assert set(runs.commands) <= set(shown.partition("Commands")[2].replace(",", " ").split())
    assert len(shown.splitlines()) <= 24


@pytest.mark.slow
@pytest.mark.parametrize("typed", ["--json --no-such-flag", "--json stray", "run one two --json", "--json --model"])
def test_flags_that_cannot_be_parsed_still_give_a_json_object(agentd, typed):
    run = agentd.run(*typed.split())
    printed = json.loads(run.stdout)
    assert (run.code, printed["status"], printed["error"][:20] in run.stderr) == (2, "invalid_config", True)


@pytest.mark.slow
def test_the_status_of_a_project_that_never_started_is_not_running(agentd):
    (agentd.folder / "agentd.yaml").write_text("store: { file: { path: state } }")
    assert agentd.run("status").code == 3
