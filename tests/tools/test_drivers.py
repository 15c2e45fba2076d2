"""Programs that are started and then dialled, and the breaker on any program that keeps dying."""

import asyncio
import sys
from functools import partial

import psutil
import pytest
from pydantic import ValidationError

from agentd.base.outcomes import ToolOutput
from agentd.process.restart_policy import RestartPolicy
from agentd.tools.settings import Server
from tests.support.gate import connected, soon

pytestmark = pytest.mark.anyio


def driver(server, **settings):
    return server.entry(command=server.argv[0], args=server.argv[1:], env={"PORT": str(server.port)}, **settings)


def pids(server):
    return [entry["pid"] for entry in server.ledger if entry["method"] == "(start)"]


@pytest.fixture
def stub(servers):
    return servers.stub("http", start=False)


async def test_a_driver_is_started_dialled_once_it_listens_and_stopped_at_the_end(stub):
    async with connected(driver(stub)) as rig:
        assert await rig.call("stub.echo", text="hi") == ToolOutput("hi")
        assert not rig.events("mcp.disconnect")
    assert not psutil.pid_exists(*pids(stub))


async def test_a_lost_session_leaves_the_driver_running(stub):
    async with connected(driver(stub)) as rig:
        (await rig.connections["stub"].session())._lose("the server forgot the session")
        assert await rig.call("stub.write", text="x") == ToolOutput("wrote x")
        assert [event["error"] for event in rig.events("mcp.disconnect")] == ["the server forgot the session"]
    assert (len(pids(stub)), len(stub.received("initialize"))) == (1, 2)


async def test_an_idle_drivers_death_is_noticed_and_it_is_started_again(stub):
    async with connected(driver(stub)) as rig:
        psutil.Process(*pids(stub)).kill()
        await soon(lambda: len(rig.events("mcp.connect")) == 2)
        (loss,) = rig.events("mcp.disconnect")
    assert loss["error"].startswith("the program was ended by signal 9")


async def test_a_call_after_a_crash_waits_for_the_restarted_driver(stub):
    async with connected(driver(stub, timeout="1h")) as rig:
        assert (await rig.call("stub.crash")).error == "unknown"
        await soon(lambda: not psutil.pid_exists(pids(stub)[0]))  # Until then, its socket may still take a call.
        assert await rig.call("stub.write", text="x") == ToolOutput("wrote x")
    assert stub.called == ["crash", "write"]


async def test_a_driver_that_exits_before_it_listens_is_not_waited_for(stub):
    stub.behave(exit="no such device")
    async with connected(driver(stub), connect_timeout="1h") as rig:
        assert rig.events("mcp.disconnect")[0]["error"].endswith("code 3; its last output: no such device")


async def test_a_driver_that_never_listens_is_given_up_at_the_connect_timeout(stub):
    deaf = stub.entry(command=sys.executable, args=["-IS", "-c", "import signal; signal.pause()"])
    async with connected(deaf, connect_timeout="200ms") as rig:
        assert rig.events("mcp.disconnect")[0]["error"] == "no answer within 200ms"


async def test_a_driver_that_refuses_the_pinned_transport_is_down(stub):
    async with connected(driver(stub, protocol="sse")) as rig:
        assert rig.events("mcp.disconnect")[0]["error"].startswith("HTTP 405")


async def test_a_flood_on_stdout_does_not_block_a_driver(stub):
    async with connected(driver(stub)) as rig:
        assert await rig.call("stub.chatter", text="x" * 2**20) == ToolOutput("chattered")


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_program_that_keeps_crashing_trips_its_breaker_until_it_recovers(servers, monkeypatch, transport):
    delays, ceiling_passed = [], asyncio.Event()

    async def back_off(connection, delay):
        delays.append(delay)
        if delay == RestartPolicy.ceiling:
            await ceiling_passed.wait()
            assert not connection._wanted.is_set()

    monkeypatch.setattr("agentd.tools.connection.Connection._back_off", back_off)
    server = servers.stub(transport, start=False, resources={"sensor://range": "1"})
    entry = driver(server) if transport == "http" else server.entry()
    async with connected(entry | {"protocol": "legacy"}) as rig:
        await soon(lambda: rig.connections["stub"]._resources)
        server.behave(exit="no such device")
        await rig.call("stub.crash")
        await soon(lambda: rig.events("mcp.breaker"))
        refused = await rig.call("stub.echo", text="hi")
        assert refused.status == "mcp_unavailable" and "failed 5 times in a row" in refused.message
        assert (delays, len(pids(server))) == ([0, 0.25, 0.5, 1, 30], 5)

        server.behave()
        ceiling_passed.set()
        await soon(lambda: len(rig.events("mcp.connect")) == 2)
        assert await rig.call("stub.echo", text="back") == ToolOutput("back")
    (event,) = rig.events("mcp.breaker")
    assert (event["level"], event["server"], event["resources"]) == ("error", "stub", ["sensor://range"])
    assert "echo" in event["tools"] and "no such device" in event["error"]


async def test_a_server_that_agentd_does_not_run_has_no_breaker(stub, monkeypatch):
    monkeypatch.setattr("agentd.tools.connection.RestartPolicy", partial(RestartPolicy, limit=1))
    async with connected(stub.entry()) as rig:
        await soon(lambda: len(rig.events("mcp.disconnect")) > 1)
        assert not rig.events("mcp.breaker")


def test_a_server_needs_some_way_to_be_reached():
    with pytest.raises(ValidationError, match="needs an endpoint, a command or both"):
        Server.model_validate({"name": "stub"})
