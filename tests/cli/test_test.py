"""`agentd test` and `agentd runs export`, as a user meets them."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from agentd.base.errors import ConfigError
from agentd.cli.test import command
from tests.support.settings import scratch_folder, write  # noqa: F401

CONFIG = """
store: { kind: file, file: { path: .agentd } }
workflows:
  - name: greet
    steps:
      start: { kind: manual }
      done: { kind: finish, depends_on: start, output: "Hello, {{inputs.nmae}}." }
"""


@pytest.mark.slow
def test_a_failed_run_is_exported_and_its_case_fails_until_the_config_is_fixed(agentd):
    write("agentd.yaml", CONFIG)
    assert agentd.run("run", "greet", "--input", "name=Ada", "--run-id", "first").code == 1
    write("tests/greet.yaml", agentd.run("runs", "export", "first").stdout)
    failing = agentd.run("test")
    assert (failing.code, "inputs.nmae" in failing.stdout) == (1, True)
    write("agentd.yaml", CONFIG.replace("nmae", "name"))
    passing = agentd.run("test")
    assert (passing.code, passing.stdout) == (0, "ok    tests/greet.yaml\n\n1 passed, 0 failed.\n")


def test_a_case_that_cannot_be_read_fails_alone_and_junit_has_each(capsys):
    write("agentd.yaml", CONFIG)
    write("tests/a.yaml", "inputs: { nmae: Ada }")
    write("tests/b.yaml", "inputs: {}\nexpct: []")
    write("tests/deep/c.yaml", 'inputs: { nmae: "<&\\e[31m\\uffff" }\nexpect: { output: Hello. }')
    assert command.main(["--junit", "out/report.xml"], standalone_mode=False) == 1
    printed = capsys.readouterr().out
    assert "tests/b.yaml:2: expct: unknown key" in printed
    assert "\x1b" not in printed
    failures = {each.get("name"): len(each) for each in ElementTree.parse("out/report.xml").iter("testcase")}
    assert failures == {"tests/a.yaml": 0, "tests/b.yaml": 1, "tests/deep/c.yaml": 1}


def test_finding_no_case_is_no_pass():
    write("agentd.yaml", CONFIG)
    Path("tests").mkdir()
    with pytest.raises(ConfigError, match="there is no case at tests"):
        command.main([], standalone_mode=False)
