"""The gate's catalogue follows a server's tools."""

import json
import time
from types import SimpleNamespace

import pytest

from agentd.base.outcomes import ToolOutput
from agentd.testing import Call
from tests.support.command import job
from tests.support.durable import chain
from tests.support.gate import connected, soon

pytestmark = pytest.mark.anyio
pytest_plugins = ["tests.support.durable"]


def listed(*names, **schema):
    return [{"name": name, "inputSchema": {"type": "object", **schema}} for name in names]


async def test_a_call_that_changes_the_tools_returns_once_the_catalogue_has_them(servers):
    async with connected(servers.stub(tools=listed("old", "kept")).entry()) as rig:
        await rig.call("stub.restock", tools=listed("new") + listed("kept", required=["a"]))
        assert await rig.call("stub.new") == ToolOutput("{}")
        assert "no tool named 'old'" in (await rig.call("stub.old")).text
        assert "do not fit" in (await rig.call("stub.kept")).text
        (change,) = rig.events("mcp.tools_changed")
    assert (change["added"], change["removed"]) == (["new"], ["old"])


async def test_a_new_tool_is_under_the_same_policy_and_corrections(servers):
    entry = servers.stub().entry(annotations={"get_*": {"readOnlyHint": True}})
    async with connected(entry, policy={"deny": "stub.drop_*"}) as rig:
        await rig.call("stub.restock", tools=listed("get_rows", "drop_rows"))
        assert rig.connections["stub"].tools["get_rows"].read_only
        assert (await rig.call("stub.drop_rows")).error == "refused"


async def test_a_flood_of_announcements_costs_few_readings(servers):
    server = servers.stub()
    async with connected(server.entry()) as rig:
        await rig.call("stub.restock", tools=listed("new"), times=500)
        assert "stub.new" in rig.tools
    assert len(server.received("tools/list")) < 20


async def test_a_list_that_cannot_be_read_leaves_the_old_one_and_is_tried_again(servers, monkeypatch):
    monkeypatch.setattr("agentd.tools.listing.MAX_PAGES", 2)
    monkeypatch.setattr("agentd.tools.listing._LONGEST_CATCH_UP", 0)
    async with connected(servers.stub().entry()) as rig:
        await rig.call("stub.misbehave", endless=True)
        await rig.call("stub.restock", tools=listed("new"))
        await soon(lambda: rig.events("mcp.tools_stale"))
        await rig.call("stub.misbehave", endless=False)
        await soon(lambda: "stub.new" in rig.tools)


async def test_a_change_while_an_older_servers_stream_was_closed_is_found(servers):
    server = servers.feed("http")
    async with connected(server.entry()) as rig:
        server.put("late", "more")
        server.put("10", "hang_up")
        await soon(lambda: "feed.late" in rig.tools)
        assert not rig.events("mcp.disconnect")


@pytest.mark.slow
async def test_a_newer_servers_changes_are_followed_even_across_its_restart(servers):
    server = servers.feed("http", sdk=True)
    async with connected(server.entry()) as rig:
        assert rig.events("mcp.connect")[0]["protocol"] == "2026-07-28"
        for name in ("first", "second"):
            await rig.call("feed.grow", name=name)
            await soon(lambda name=name: f"feed.{name}" in rig.tools)
        server.restart()
        await soon(lambda: "feed.first" not in rig.tools)
        await rig.call("feed.grow", name="third")
        await soon(lambda: "feed.third" in rig.tools)


async def test_a_server_that_announces_nothing_is_listed_once(servers):
    server = servers.feed()
    async with connected(server.entry()) as rig:
        await rig.call("feed.state.list")
    assert len(server.received("tools/list")) == 1


@pytest.mark.parametrize(
    ("cursors", "warned"),
    [
        ({"start": [0, "a"], "a": [50, "a"]}, True),
        ({"start": [0, "a"], "a": [50, "b"], "b": [0, "a"]}, True),
        ({"start": [0, ""], "": [50, None]}, False),
        ({"start": [0, "a"], "a": [50, ""], "": [0, "a"]}, False),
        ({"start": [0, "a"], "a": [50, ""]}, False),
    ],
    ids=["the same", "a circle", "empty", "empty starts again", "empty is refused"],
)
async def test_odd_cursors_lose_no_item_and_repeat_none(servers, cursors, warned):
    names = [f"n{number}" for number in range(60)]
    server = servers.stub(tools=listed(*names), resources=dict.fromkeys(names, ""), page=50, cursors=cursors)
    async with connected(server.entry()) as rig:
        assert rig.tools[-60:] == [f"stub.{name}" for name in names]
        assert [each["uri"] for each in json.loads((await rig.read("stub", None)).text)] == names
        assert len(rig.events("mcp.cursor_repeated")) == warned


async def test_a_page_that_is_refused_is_not_taken_for_the_end(servers):
    async with connected(servers.stub(cursors={"start": [0, "a"]}).entry()) as rig:
        assert "Invalid cursor" in rig.events("mcp.disconnect")[0]["error"]


@pytest.fixture
def clock(monkeypatch):
    """Lists are older by its `ahead` seconds."""
    clock = SimpleNamespace(ahead=0, monotonic=lambda: time.monotonic() + clock.ahead)
    monkeypatch.setattr("agentd.tools.listing.time", clock)
    return clock


@pytest.mark.parametrize(
    ("quirks", "later", "is_read"),
    [({"ttl": 600_000}, 300, False), ({"ttl": 600_000}, 600, True), ({"ttl": 0}, 1, True), ({}, 10**6, False)],
)
async def test_a_list_is_read_again_when_it_is_needed_after_its_ttl(servers, clock, quirks, later, is_read):
    server = servers.stub(**quirks)
    async with connected(server.entry()) as rig:
        await rig.call("stub.misbehave", tools=listed("new"))
        clock.ahead = later
        assert (await rig.gate.renew_tools(), "stub.new" in rig.tools) == (is_read, is_read)
    assert len(server.received("tools/list")) == 1 + is_read


async def test_a_stale_list_that_cannot_be_read_stays_and_is_asked_for_once(servers, clock, monkeypatch):
    monkeypatch.setattr("agentd.tools.listing._LONGEST_CATCH_UP", 0.01)
    server = servers.stub(ttl=1000)
    async with connected(server.entry()) as rig:
        await rig.call("stub.misbehave", broken={"tools/list": "silence"})
        clock.ahead = 1
        assert [await rig.gate.renew_tools() for _ in range(3)] == [False] * 3
        assert await rig.call("stub.echo", text="hi") == ToolOutput("hi")
    assert len(server.received("tools/list")) == 2


@pytest.mark.slow
async def test_a_ttl_of_0_costs_no_readings_while_changes_are_announced(servers, clock):
    async with connected(servers.feed("http", sdk=True).entry()) as rig:
        await rig.call("feed.grow", name="first")
        await soon(lambda: "feed.first" in rig.tools)
        clock.ahead = 3600
        assert not rig.gate.have_tools_expired("feed")


@pytest.mark.slow
def test_an_agent_is_offered_a_tool_that_was_added_unannounced(agentd, model, servers):
    llm = model([Call("stub__misbehave", {"tools": listed("new")}), Call("stub__new"), "Done."])
    run = agentd.run(*job(llm, *servers.stub(ttl=1).flags))
    assert (run.code, ["stub__new" in each.tools for each in llm.requests]) == (0, [False, True, True])


@pytest.mark.slow
def test_a_steps_call_is_checked_against_a_fresh_list(site, servers):
    def call(tool, args):
        return {"kind": "mcp.tool", "server": "stub", "tool": tool, "args": args}

    def change(**schema):
        return call("misbehave", {"tools": listed("find", **schema)})

    find, nap = call("find", {"by": "{{inputs.by}}"}), {"kind": "sleep", "duration": "5ms"}
    server = servers.stub(ttl=1, tools=listed("find", required=["old"]))
    workflows = chain("loosened", change(), nap, find), chain("tightened", change(required=["new"]), nap, find)
    site.configure(*workflows, mcp={"servers": [server.entry()]})
    daemon = site.daemon()
    assert site.ending(site.start("loosened", by="x"))["output"] == {"by": "x"}
    assert "'new' is a required property" in site.ending(site.start("tightened", by="x"))["error"]
    assert server.called.count("find") == 1 and daemon.wait_for("tool.refused")["tool"] == "find"
