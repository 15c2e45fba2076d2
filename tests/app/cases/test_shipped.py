"""Each template and each example has a case, and it passes."""

import shlex
from pathlib import Path

import pytest

from agentd.app.scaffold import TEMPLATES, write_project
from agentd.cli.test import command

ROOT = Path(__file__).parents[3]
CASES = sorted(ROOT.glob("examples/**/tests/*.yaml"))


def command_in(case):
    """A case's first line is the command that runs it."""
    return shlex.split(case.read_text().partition("\n")[0].removeprefix("# agentd test "))


def passes(arguments, capsys):
    code = command.main(arguments, standalone_mode=False)
    printed = capsys.readouterr().out
    assert (code, printed.splitlines()[-1]) == (0, "1 passed, 0 failed."), printed


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_new_project_passes_its_case_under_crashes_with_no_secret(template, tmp_path, monkeypatch, capsys):
    write_project(tmp_path, template)
    (tmp_path / ".env").unlink()
    monkeypatch.chdir(tmp_path)
    passes(["--crashes"], capsys)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_an_example_passes_its_case(case, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    passes(command_in(case), capsys)


def test_every_example_has_a_case():
    configs = {path for path in ROOT.glob("examples/**/*.yaml") if path.parent.name != "tests"}
    assert {ROOT / command_in(case)[1] for case in CASES} == configs
