"""A run that is exported passes as a case, and holds no secret."""

import json

import pytest

from agentd.app.cases.export import Exported, as_yaml, export
from agentd.base import outcomes
from agentd.base.messages import Assistant, ToolCall
from agentd.config.origin import Origin, plain
from agentd.config.parsing import parse_document
from agentd.runtime.access import Denied
from agentd.testing import run_workflow
from tests.support.flows import HANG, Flow, chain, tool, value, wait

AGENT = {"kind": "agent", "instruction": "Work."}
CALLING = Assistant("", (ToolCall("1", "box__read", "{}"), ToolCall("2", "box__send", '{"n": 1}')))


def exported(flow):
    return export(flow.id, lambda run: flow.supervisor.result(flow.supervisor.journal.read(run)))


@pytest.fixture(name="rerun")
def rerun_fixture(tmp_path):
    def rerun(flow, **settings):
        workflows = [each.source for each in flow.settings.workflows]
        config = {"workflows": workflows, "mcp": {"servers": [{"name": "box", "command": "unused"}]}} | settings
        (tmp_path / "agentd.json").write_text(json.dumps(config))
        (tmp_path / "case.yaml").write_text(as_yaml(exported(flow)))
        return run_workflow(config=tmp_path / "agentd.json", case=tmp_path / "case.yaml")

    return rerun


def test_an_agent_s_run_carries_its_turns_approvals_schemas_and_hints(rerun):
    agent = {"approve": "destructive"}
    flow = Flow(chain(AGENT), replies=[CALLING, "seen", {"id": 7}, "Done."], agent=agent).decide().go()
    assert exported(flow).case["tools"]["box.read"] == {
        "description": "",
        "read_only": True,
        "schema": {"type": "object"},
    }
    result = rerun(flow, agent=agent)
    assert (result.output, [each.call for each in result.asked], result.turns) == ("Done.", ["box.send"], 2)
    with pytest.raises(AssertionError, match="Nobody was asked"):
        rerun(flow)


def test_a_run_carries_its_signals_and_the_runs_that_it_started(rerun):
    parent = chain(wait(), {"kind": "workflow", "name": "child"}, value("{{steps.s1.output}} {{run.id}}"))
    flow = Flow(parent, chain(tool(), name="child"), replies=["sent"]).signal("now").go()
    result = rerun(flow)
    assert (result.output, [each.name for each in result.calls]) == (flow.output, ["box.send"])


def test_a_call_that_timed_out_does_so_again(rerun):
    flow = Flow(chain(tool("read", timeout="5s", on_error="continue"), value("{{steps.s1.status}}")), replies=[HANG])
    assert rerun(flow.after(6)).output == flow.output != "completed"


def test_a_call_that_was_repeated_after_a_crash_is_listed_once(rerun):
    flow = Flow(chain(tool("put")), replies=[HANG, "ok"]).crash().go()
    assert len(rerun(flow).calls) == 1


def test_a_run_that_was_compacted_passes_without_its_summary(rerun):
    long = Assistant("Working. " * 400, CALLING.calls[:1])
    flow = Flow(chain(AGENT), replies=[long, "a", long, "b", outcomes.Overflow(1000, 100, True), "So far.", "Done."])
    assert (rerun(flow).output, flow.ended.steps) == ("Done.", 4)


def test_no_secret_and_no_credential_is_exported(rerun):
    headers = {"set-cookie": "session=abcdef123456"}
    response = outcomes.ToolOutput('{"access_token": "tok-987654321"}', {"status": 200, "headers": headers})
    steps = {"kind": "http", "url": "https://a.example/"}, tool(args={"text": "{{steps.s1.output.json.access_token}}"})
    flow = Flow(chain(*steps), replies=[response, "it is hunter2-hunter2"], secrets=[("KEY", "hunter2-hunter2")])
    text = as_yaml(exported(flow))
    assert not [each for each in ("abcdef123456", "tok-987654321", "hunter2") if each in text]
    assert rerun(flow).output == "it is [redacted:KEY]"


def test_a_credential_that_is_the_key_of_a_map_is_not_exported():
    flow = Flow(chain(tool()), replies=[outcomes.ToolOutput("", {"ghp_abc123def456abc123def456abc123": "active"})])
    text = as_yaml(exported(flow))
    assert "active" in text and "abc123def456" not in text


def test_a_run_that_has_not_ended_is_refused():
    with pytest.raises(Denied, match="has not ended"):
        exported(Flow(chain(wait())))


def test_every_value_reads_back_as_it_was():
    texts = (
        "",
        " a ",
        "true",
        "null",
        "No",
        "1e3",
        "007",
        "a: b #c",
        "a\nb",
        "a\n\n",
        "a \nb",
        "\x1b\x85\u2028é😀",
        "“q”",
    )
    data = {"texts": list(texts), "numbers": [1, 1.0, 1e-7, 1e22, -0.5, True, None], "keys": dict.fromkeys(texts, [])}  # noqa: RUF024
    text = as_yaml(Exported("r", data, ["two\nlines"]))
    assert repr(plain(parse_document(text, Origin("case", 1)))) == repr(data)


@pytest.mark.parametrize(
    "said",
    [
        "access_token=abc123def456&scope=repo",
        "Connect to postgres://app:abc123def456@db.example/shop",
        "Your new key is ghp_abc123def456abc123def456abc123",
        "-----BEGIN PRIVATE KEY-----\nabc123def456\n-----END PRIVATE KEY-----",
        '\n{"api_key": ["abc123def456"]}',
    ],
)
def test_a_credential_within_text_is_not_exported(rerun, said):
    flow = Flow(chain(tool()), replies=[said])
    assert "abc123def456" not in as_yaml(exported(flow))
    assert rerun(flow).passed


def test_a_run_carries_what_it_found_in_memory_and_the_artifacts_of_other_runs(rerun):
    create = {"kind": "artifact.create", "name": "a.md", "content": "old"}
    earlier = chain({"kind": "memory.set", "key": "k", "value": "tea"}, create, name="earlier")
    steps = {"kind": "artifact.get", "id": "{{inputs.id}}"}, {"kind": "memory.search", "query": "tea"}, create
    parts = "{{steps.s1.output}} {{steps.s2.output.0.text}} {{steps.s3.output.id}}"
    flow = Flow(earlier, chain(*steps, value(parts)))
    flow.id = flow.supervisor.start("main", {"id": flow.output["id"]})
    assert rerun(flow.go()).output == flow.output
