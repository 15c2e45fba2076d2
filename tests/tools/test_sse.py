"""Servers that speak only HTTP+SSE."""

import asyncio

import pytest

from agentd.base.outcomes import Failure, ToolOutput
from tests.support.gate import connected, soon

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("status", [400, 404, 405, 200])
async def test_a_refused_post_or_an_endpoint_event_leads_to_the_old_transport(servers, status):
    async with connected(servers.stub("http", old_sse=status).entry()) as rig:
        assert await rig.call("stub.echo", text="hi") == ToolOutput("hi")
        assert not rig.events("mcp.disconnect")


async def test_the_old_transport_can_be_pinned_and_ruled_out(servers):
    odd, barred = servers.stub("http", "odd", old_sse=500), servers.stub("http", "barred", old_sse=405)
    async with connected(odd.entry(protocol="sse"), barred.entry(protocol="legacy")) as rig:
        assert [event["server"] for event in rig.events("mcp.connect")] == ["odd"]


@pytest.mark.parametrize(
    ("protocol", "reason"), [("auto", "HTTP 404 Not Found"), ("sse", "HTTP 405 Method Not Allowed")]
)
async def test_a_url_that_speaks_neither_is_reported_by_its_status(servers, protocol, reason):
    async with connected(servers.stub("http", old_sse=404, get=405).entry(protocol=protocol)) as rig:
        assert rig.events("mcp.disconnect")[0]["error"] == reason


async def test_calls_run_side_by_side_and_may_be_large(servers):
    async with connected(servers.stub("http", old_sse=405).entry()) as rig:
        waiting = asyncio.create_task(rig.call("stub.flag", await_="go"))
        assert len((await rig.call("stub.echo", text="x", times=2**21)).text) == 2**21
        await rig.call("stub.flag", wave="go")
        assert (await waiting).error is None


@pytest.mark.parametrize("tool", ["drop", "crash"])
async def test_a_call_whose_stream_ends_is_unknown_at_once_and_not_repeated(servers, tool):
    server = servers.stub("http", old_sse=405)
    async with connected(server.entry(timeout="1h")) as rig:
        assert (await rig.call(f"stub.{tool}")).error == "unknown"
        await soon(lambda: rig.events("mcp.disconnect"))
    assert server.called == [tool]


@pytest.mark.parametrize(
    ("status", "error", "runs"), [(404, None, 1), (400, None, 1), (413, "failed", 0), (502, "unknown", 0)]
)
async def test_a_refused_post_fails_only_its_call_or_is_sent_again_if_it_never_ran(servers, status, error, runs):
    server = servers.stub("http", old_sse=405)
    async with connected(server.entry(timeout="1h")) as rig:
        await rig.call("stub.misbehave", next_post=status)
        assert (await rig.call("stub.write", text="x")).error == error
        assert await rig.call("stub.echo", text="on") == ToolOutput("on")
    assert server.called.count("write") == runs


async def test_an_idle_servers_death_is_noticed_and_it_is_used_again(servers):
    server = servers.stub("http", old_sse=405)
    async with connected(server.entry(protocol="sse")) as rig:
        server.kill()
        await soon(lambda: rig.events("mcp.disconnect"))
        down = await rig.call("stub.write", text="lost")
        assert isinstance(down, Failure) and "cannot connect" in down.message
        server.start()
        assert await rig.call("stub.write", text="x") == ToolOutput("wrote x")


@pytest.mark.slow
@pytest.mark.parametrize(("maker", "tool"), [("everything", "get-sum"), ("sdk", "add")])
async def test_the_official_sdks_old_transports_work(servers, maker, tool):
    server = getattr(servers, maker)("http", start=False)
    server.argv = [each for each in server.argv if each != "streamableHttp"] + ["sse"]
    server.start()
    async with connected(server.entry(endpoint=server.url.replace("/mcp", "/sse"))) as rig:
        assert "5" in (await rig.call(f"{maker}.{tool}", a=2, b=3)).text
