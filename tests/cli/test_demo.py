import shlex

import pytest

from agentd.testing import Call


@pytest.fixture
def demo(agentd):
    return lambda *flags, **env: agentd.run("demo", *flags, env={"TMPDIR": str(agentd.folder), **env})


def test_with_no_endpoint_a_script_stands_in_and_says_so(agentd, demo):
    (agentd.folder / "mcp.py").write_text("raise SystemExit('a file of the user was imported')")
    run = demo()
    assert (run.code, run.stdout) == (0, "Wrote summary.md (3 lines).\n")
    [summary] = agentd.folder.glob("agentd-demo-*/summary.md")
    assert summary.read_text().startswith("- The tomato harvest rose")
    assert "no real model is called" in run.stderr and summary.read_text() in run.stderr


@pytest.mark.slow
def test_a_users_endpoint_is_used_and_the_printed_command_does_the_same(agentd, demo, model):
    writes = [Call("files__write_file", {"name": name, "text": "Mine."}) for name in ("../out.md", "summary.md")]
    endpoint = model([writes, "Done."] * 2)
    run = demo("--intelligence", endpoint.url, "--model", "mine", AGENTD_INTELLIGENCE_TOKEN="sk-0123456789")
    first = endpoint.requests[0]
    assert (run.code, first.body["model"], first.headers["authorization"]) == (0, "mine", "Bearer sk-0123456789")
    assert "stands in" not in run.stderr and "sk-0123456789" not in run.stderr
    assert not (agentd.folder / "out.md").exists()
    printed = run.stderr.partition("$ agentd ")[2].partition("\n\n")[0].replace("\\\n", "")
    assert agentd.run(*shlex.split(printed)).stdout == run.stdout == "Done.\n"


@pytest.mark.slow
def test_a_model_that_writes_no_summary_fails_the_demo(demo, model):
    run = demo(AGENTD_INTELLIGENCE=model(["Done."]).url)
    assert run.code == 1 and "wrote no summary.md" in run.stderr
