"""A subcommand works on the `agentd.yaml` of its folder, and a bare `agentd` never does."""

from pathlib import Path

import pytest

from agentd.cli import project
from agentd.cli.tui import command


@pytest.mark.parametrize(
    ("flags", "files", "env_files"),
    [
        ([], ["agentd.yaml"], [".env"]),
        (["--model", "large"], ["agentd.yaml"], [".env"]),
        (["--env", "other.env"], ["agentd.yaml"], ["other.env"]),
        (["-c", "other.yaml"], ["other.yaml"], []),
        (["--instruction", "Say hello."], [], []),
        (["--instruction.file", "task.md"], [], []),
        (["--agent.name", "other"], [], []),
        (["--store.file.path", "state"], [], []),
    ],
)
def test_the_project_is_used_unless_a_flag_names_another_agent(tmp_path, monkeypatch, flags, files, env_files):
    monkeypatch.chdir(tmp_path)
    Path("agentd.yaml").touch()
    Path(".env").touch()
    sources = project.sources_from(command.make_context("agentd tui", flags).params)
    assert (list(map(str, sources.files)), list(map(str, sources.env_files))) == (files, env_files)


def test_a_bare_agentd_does_not_read_the_project(agentd):
    agentd.config("unknown_key: 1")
    assert agentd.run("--instruction", "Hi.", "--intelligence", "http://127.0.0.1:1", "--validate-config").code == 0


def test_a_subcommand_reads_the_project(agentd):
    agentd.config(
        {
            "workflows": [
                {"name": "here", "steps": {"a": {"kind": "manual"}, "b": {"kind": "finish", "depends_on": "a"}}}
            ]
        }
    )
    assert agentd.run("runs", "graph", "here").stdout.startswith("flowchart")
