"""`--json` has an object to print when a command fails."""

import json

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["status", "-c", "a.yaml"], 3),
        (["start", "-c", "missing.yaml"], 2),
        (["memory", "get"], 2),
        (["memory", "get", "k"], 1),
        (["tools", "-c", "missing.yaml"], 2),
        (["logs", "-c", "a.yaml"], 1),
        (["new", "b", "--template", "none"], 2),
    ],
)
def test_a_failure_is_printed_as_json(agentd, words, code):
    (agentd.folder / "a.yaml").write_text("agent: { name: a }")
    run = agentd.run(*words, "--json")
    printed = json.loads(run.stdout)
    assert (run.code, printed["exit_code"], printed["error"][:20] in run.stderr) == (code, code, True)
