import pytest

from agentd.base.outcomes import Tool
from agentd.testing import Call
from agentd.workflow.agent.search import ranked
from tests.support.command import job

TOOLS = {
    f"{server}__{name}": Tool(server, name, description, {"properties": dict.fromkeys(fields.split())})
    for server, name, description, fields in [
        ("gh", "list_issues", "Lists the issues of a repository.", "repo"),
        ("gh", "createIssue", "Opens a new one in a repository.", "repo title"),
        ("gh", "search", "Searches issues, code and repositories, by a query that lists issues.", ""),
        ("mail", "send", "Sends a message.", "recipient"),
        ("tenki", "get", "明日の天気を調べる", ""),
        ("docs", "find", "Ищет документы", ""),
    ]
}


def listed(*names):
    return [{"name": name, "inputSchema": {"type": "object"}} for name in names]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("creating an issue", "gh__createIssue"),
        ("LIST ISSUES", "gh__list_issues"),
        ("list issues with gh.search", "gh__search"),
        ("recipient", "mail__send"),
        ("天気", "tenki__get"),
        ("ДОКУМЕНТЫ", "docs__find"),
    ],
)
def test_the_best_match_comes_first(query, best):
    assert ranked(TOOLS, query)[0] == best


@pytest.mark.parametrize("query", ["", "zebra", "(*", "x" * 10**6], ids=len)
def test_what_matches_nothing_finds_nothing(query):
    assert ranked(TOOLS, query) == []


def test_past_the_threshold_tools_are_found_on_demand_and_the_list_stays_as_it_is(agentd, model, servers):
    server = servers.stub(tools=listed("forecast_weather", "drop_weather", *(f"t{n}" for n in range(200))))
    search = [Call("tool_search", {"query": query}) for query in ("zebra", "weather")]
    found = Call("tool_run", {"name": "stub__forecast_weather", "arguments": {}})
    llm = model([*search, found, Call("stub__t7"), "Done."])
    assert agentd.run(*job(llm, *server.flags, "--agent.tools.deny", "stub.drop_*")).code == 0
    assert llm.requests[0].tools[-2:] == ["tool_search", "tool_run"]
    assert all(each.body["tools"] == llm.requests[0].body["tools"] for each in llm.requests)
    assert [name in llm.requests[2].results[0] for name in ("forecast_weather", "drop_weather")] == [True, False]
    assert ("Nothing matches" in llm.requests[1].results[0], server.called) == (True, ["forecast_weather", "t7"])


def test_without_tool_search_all_are_offered(agentd, model, servers):
    server, llm = servers.stub(tools=listed(*(f"t{n}" for n in range(70)))), model(["Done."])
    assert agentd.run(*job(llm, *server.flags, "--agent.tools.internal", "finish")).code == 0
    assert len(llm.requests[0].tools) > 70


@pytest.mark.slow
def test_a_running_agent_sees_a_changed_list_with_new_tools_last(agentd, model, servers):
    server = servers.stub(tools=listed("old", "kept"))
    changes = [Call("stub__restock", {"tools": listed(*names)}) for names in (["new", "old", "kept"], ["new", "kept"])]
    llm = model([changes[0], Call("stub__new"), changes[1], Call("stub__old"), "Done."])
    run = agentd.run(*job(llm, *server.flags, "--max-steps", 5))
    first, second, _, fourth, last = llm.requests
    assert (run.code, second.tools) == (0, [*first.tools, "stub__new"])
    assert (fourth.tools, "Gone: stub__old." in fourth.messages[-1]["content"]) == (second.tools, True)
    assert ("no tool named" in last.results[0], server.called) == (True, ["restock", "new", "restock"])


@pytest.mark.slow
def test_a_large_catalogue_changes_with_no_change_to_the_list(agentd, model, servers):
    server = servers.stub(tools=listed("old", "kept"))
    llm = model([Call("stub__restock", {"tools": listed("new", "kept")}), Call("stub__new"), "Done."])
    run = agentd.run(*job(llm, *server.flags, "--agent.tools.search_threshold", 1))
    first, second, _ = llm.requests
    assert (run.code, second.body["tools"], server.called) == (0, first.body["tools"], ["restock", "new"])
    assert "Gone: stub__old.\nNew, for tool_search to find: stub__new." in second.messages[-1]["content"]
