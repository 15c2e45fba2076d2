import pytest

from agentd.base.effects import Tool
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


def test_past_the_threshold_tools_are_found_on_demand_and_join_the_end_of_the_list(agentd, model, servers):
    server = servers.stub(tools=listed("forecast_weather", "drop_weather", *(f"t{n}" for n in range(200))))
    search = [Call("tool_search", {"query": query}) for query in ("zebra", "weather")]
    llm = model([*search, Call("stub__forecast_weather"), Call("stub__t7"), "Done."])
    assert agentd.run(*job(llm, *server.flags, "--agent.tools.deny", "stub.drop_*")).code == 0
    usual = ["finish", "sleep", "subagent_run", "tool_search"]
    loaded = [[], [], *[["stub__forecast_weather"]] * 2, ["stub__forecast_weather", "stub__t7"]]
    assert [each.tools for each in llm.requests] == [usual + each for each in loaded]
    assert all(each.body["tools"][:4] == llm.requests[0].body["tools"] for each in llm.requests)
    assert ("Nothing matches" in llm.requests[1].results[0], server.called) == (True, ["forecast_weather", "t7"])


@pytest.mark.slow
def test_no_more_than_the_threshold_are_ever_loaded(agentd, model, servers):
    server = servers.stub(tools=listed(*(f"t{n}" for n in range(30))))
    llm = model([*(Call(f"stub__t{n}") for n in range(12)), "Done."])
    assert agentd.run(*job(llm, *server.flags, "--agent.tools.search_threshold", 5)).code == 0
    loaded = [[name for name in each.tools if name.startswith("stub")] for each in llm.requests]
    assert (max(map(len, loaded)), loaded[-1][-1], len(server.calls)) == (5, "stub__t11", 12)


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
    assert fourth.tools == [name for name in second.tools if name != "stub__old"]
    assert ("no tool named" in last.results[0], server.called) == (True, ["restock", "new", "restock"])
