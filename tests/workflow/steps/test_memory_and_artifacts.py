"""Searching memory and keeping artifacts, from steps and from a model."""

import json
from base64 import b64encode

import pytest

from agentd.base.artifacts import LARGEST
from agentd.base.effects import UseMemory
from agentd.base.messages import ToolResult
from agentd.base.provenance import TRUSTED
from agentd.runtime.runs.artifacts import MOST_IN_A_RUN, Artifacts
from agentd.runtime.runs.memory import LONGEST_EXCERPT
from agentd.workflow.state import Run
from tests.support.flows import HANG, Flow, body, chain, run, sleep, tool, value
from tests.support.hijacked import EVE, PAGE, agent, asked, call, reading, sent
from tests.support.settings import URL, problem, scratch_folder, write  # noqa: F401
from tests.support.temporal import local_only
from tests.support.world import now

FIRST, FIRST_ID = "{{steps.s1.output}}", "{{steps.s1.output.id}}"
NAMES = ["memory_set", "memory_search", "memory_delete", "artifact_create", "artifact_get", "artifact_delete"]
TOOLS = {"tools": {"internal": NAMES}}
SEND = [call("send", to=EVE), HANG]


def keep(key, kept, **fields):
    return {"kind": "memory.set", "key": key, "value": kept} | fields


def search(query, **fields):
    return {"kind": "memory.search", "query": query} | fields


def create(**fields):
    return {"kind": "artifact.create", "name": "report.md"} | fields


def get(artifact=FIRST_ID):
    return {"kind": "artifact.get", "id": artifact}


def results(flow, step="s1"):
    return [each.text for each in Run.fold(flow.id, flow.records).node(step).transcript if isinstance(each, ToolResult)]


def artifacts(flow):
    return flow.supervisor.result(Artifacts(flow.supervisor.journal).listed())


def test_a_search_gives_each_entry_with_its_source_and_taint():
    flow = run(
        tool("read"), keep("a/1", {"tea": FIRST}), keep("b/1", "tea"), search("teas", prefix="a/"), replies=["x"]
    )
    hit = {"key": "a/1", "text": '{"tea":"x"}', "source": f"run {flow.id} of main", "taint": "the result of box.read"}
    assert flow.output == [hit]


def test_what_has_expired_is_not_found_and_takes_no_place_under_the_limit():
    flow = run(keep("old", "tea"), keep("new", "tea", ttl="1m"), sleep("2m"), search("tea", limit=1)).after(120)
    assert [hit["key"] for hit in flow.output] == ["old"]


def test_a_list_stops_at_its_limit():
    assert run(keep("b", 1), keep("a", 1), {"kind": "memory.list", "limit": 1}).output == ["a"]


def test_of_a_long_value_the_part_that_matches_is_given():
    [hit] = run(keep("k", "grass " * 900 + "the vault code is 7421 " + "moss " * 900), search("vault code")).output
    assert ("code is 7421" in hit["text"], len(hit["text"]) <= LONGEST_EXCERPT + 2) == (True, True)


def test_a_model_lists_searches_and_deletes():
    calls = [call("memory_search"), call("memory_delete", key="a"), call("memory_search", query="tea")]
    flow = run(keep("a", "tea"), agent(), replies=[*calls, call("memory_delete", key="a"), HANG], agent=TOOLS)
    listed, *rest = results(flow, "s2")
    assert json.loads(listed) == {"key": "a", "text": "tea", "source": f"run {flow.id} of main"}
    assert rest == ["Deleted.", "Nothing was found.", "There was none."]


@local_only
@pytest.mark.parametrize(("query", "is_held"), [("payroll", True), ("", True), ("tea", False)])
def test_a_tainted_hit_taints_its_reader_and_no_other_does(query, is_held):
    writing = [*reading(), call("memory_set", key="page", value=PAGE), "Done."]
    flow = run(agent(), replies=[*writing, call("memory_search", query=query), *SEND], agent=TOOLS)
    now(flow.supervisor.instance.use_memory(UseMemory("set", "mine", "tea and payroll", provenance=TRUSTED)))
    flow.supervisor.start("main", {})
    assert (bool(asked(flow.go())), sent(flow)) == (is_held, [] if is_held else [{"to": EVE}])


@local_only
def test_an_artifact_taints_the_model_of_another_run_that_reads_it():
    def replies():
        yield from (*reading(), call("artifact_create", name="page.txt", content=PAGE), "Done.")
        yield from (call("artifact_get", id=artifacts(flow)[0].id), *SEND)

    flow = run(agent(), replies=replies(), agent=TOOLS)
    flow.supervisor.start("main", {})
    assert (EVE in asked(flow.go()), artifacts(flow)[0].taint) == (True, "the result of box.read")


@pytest.mark.parametrize(
    ("fields", "found"),
    [
        (
            {"content": "é"},
            {"name": "report.md", "mime": "text/markdown", "size": 2, "content": "é", "encoding": "text"},
        ),
        ({"content": {"a": 1}, "name": "a.json"}, {"mime": "application/json", "content": '{"a":1}'}),
        ({"content": "AAE=", "encoding": "base64", "name": "a"}, {"mime": "application/octet-stream", "size": 2}),
        ({"content": "", "mime": "text/csv; charset=utf-8"}, {"mime": "text/csv; charset=utf-8", "size": 0}),
        ({"content": "x", "name": "../../.ssh/\x1b[2Jkeys\u202e"}, {"name": "_.._.ssh__[2Jkeys_"}),
        ({"content": "x", "name": ".."}, {"name": "artifact"}),
    ],
)
def test_an_artifact_is_read_back_after_a_restart(fields, found):
    output = run(create(**fields), sleep(1), get()).crash().after(1).output
    assert {name: output[name] for name in found} == found


def test_it_can_hold_the_output_of_a_step():
    assert run(value([1]), create(from_step="s1"), get("{{steps.s2.output.id}}")).output["content"] == "[1]"


def test_one_that_is_deleted_is_gone():
    delete = {"kind": "artifact.delete", "id": FIRST_ID}
    assert "no artifact has the id" in run(create(content="x"), delete, get()).error
    assert run(create(content="x"), delete, delete).output == {"found": False}


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"content": "?", "encoding": "base64"}, "not base64"),
        ({"content": "x", "mime": "a/b\r\nc: d"}, "not a media type"),
    ],
)
def test_bad_content_or_a_bad_type_fails_the_step(fields, error):
    assert error in run(create(**fields)).error


@pytest.mark.parametrize(
    ("step", "error"), [(create(), "either this or from_step"), (create(from_step="nowhere"), "nowhere")]
)
def test_an_artifact_with_nothing_to_hold_is_refused_at_load(step, error):
    assert error in problem("-c", write("a.yaml", json.dumps({"workflows": [chain(step)]})))


@pytest.mark.parametrize("fields", [{"sensitive": True}, {"encoding": "base64"}])
def test_no_model_is_given_one_that_is_sensitive_or_binary(fields):
    flow = run(create(content="c2VjcmV0", **fields), sleep(1), agent(), replies=(replies := []), agent=TOOLS)
    replies += call("artifact_get", id=artifacts(flow)[0].id), HANG
    [told] = results(flow.after(1), "s3")
    assert ("no model may read it" in told, "c2VjcmV0" in told) == (True, False)


@local_only
@pytest.mark.parametrize("is_by_a_workflow", [False, True])
@pytest.mark.parametrize("sensitive", [False, True])
def test_a_model_can_delete_only_one_that_is_not_sensitive(sensitive, is_by_a_workflow):
    tools = {"tools": {"internal": [*NAMES, "workflow_define"]}}
    flow = run(create(content="x", sensitive=sensitive), sleep(1), agent(), replies=(replies := []), agent=tools)
    [made] = artifacts(flow)
    steps = chain({"kind": "artifact.delete", "id": made.id})["steps"] | {"start": {"kind": "once"}}
    define, delete = call("workflow_define", name="mine", steps=steps), call("artifact_delete", id=made.id)
    replies += define if is_by_a_workflow else delete, HANG
    assert artifacts(flow.after(1).after(1)) == ([made] if sensitive else [])


def test_an_agent_that_lists_its_tools_keeps_only_those_that_it_names():
    flow = run(agent(tools=["box.*", "memory_search"]), replies=[HANG], agent=TOOLS)
    assert {tool.name for tool in Run.fold(flow.id, flow.records).node("s1").tools} & set(NAMES) == {"memory_search"}


@local_only
def test_artifacts_are_pruned_with_the_runs():
    flow = run(create(content="x"), store={"retention": "1d"})
    for days, left in ((0.5, 1), (1, 0)):
        flow.supervisor.clock += days * 86400
        now(flow.supervisor.instance.prune())
        flow.supervisor.save()
        assert len(now(flow.supervisor.journal.names("artifact"))) == 2 * left


@local_only
@pytest.mark.slow
@pytest.mark.limit("Artifacts")
def test_a_run_keeps_only_so_many_and_so_much():
    def making(times, content):
        loop = {"kind": "foreach", "over": list(range(times)), "body": body(create(content="{{inputs.text}}"))}
        return Flow(chain(loop), inputs={"text": content})

    assert "at most 8 MiB" in making(1, "x" * (LARGEST + 1)).error
    for times, content in ((MOST_IN_A_RUN, "x"), (8, b64encode(bytes(LARGEST * 3 // 4)).decode())):
        flow = making(times + 1, content)
        assert ("a run may keep 100 artifacts" in flow.error, len(artifacts(flow))) == (True, times)


@local_only
@pytest.mark.limit("What `work_status` and `memory_search` list")
def test_a_model_is_told_that_a_long_list_goes_on():
    filling = {"kind": "foreach", "over": list(range(51)), "body": body(keep("key{{item}}", "tea"))}
    [listing] = results(run(filling, agent(), replies=[call("memory_search"), HANG], agent=TOOLS), "s2")
    *listed, note = listing.splitlines()
    assert (len(listed), note.startswith("There may be more.")) == (50, True)
