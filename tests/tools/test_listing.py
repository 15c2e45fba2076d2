"""The gate's catalogue follows a server's tools."""

import pytest

from agentd.base.effects import ToolOutput
from tests.support.gate import connected, soon

pytestmark = pytest.mark.anyio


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
