import asyncio
import json
from contextlib import suppress
from unittest.mock import MagicMock

import psutil
import pytest

from agentd.base.outcomes import Failure, ToolOutput
from agentd.tools.connection import Connection
from agentd.tools.errors import MAX_MESSAGE, Disconnected
from tests.support.gate import connected, soon
from tests.support.servers import TRANSPORTS

pytestmark = pytest.mark.anyio
WIRES = [{"transport": "stdio"}, {"transport": "http"}, {"transport": "http", "sse": True}]


def is_gone(pid):
    return not psutil.pid_exists(pid)


@pytest.mark.parametrize("status", [404, 400])
async def test_calls_to_a_forgotten_session_run_once_each_on_one_new_session(servers, status):
    server = servers.stub("http", forgotten=status)
    async with connected(server.entry()) as rig:
        server.restart()
        outputs = await asyncio.gather(*(rig.call("stub.write", text=str(n)) for n in range(5)))
    assert outputs == [ToolOutput(f"wrote {n}") for n in range(5)]
    assert sorted(call["arguments"]["text"] for call in server.calls) == list("01234")
    assert {call["_meta"]["agent/idempotency_key"] for call in server.calls} == {"key"}
    assert len(server.received("initialize")) == 2


@pytest.mark.parametrize("wire", WIRES, ids=str)
async def test_a_call_whose_server_dies_is_unknown_and_not_repeated(servers, wire):
    server = servers.stub(**wire)
    async with connected(server.entry(timeout="1h")) as rig:
        assert (await rig.call("stub.crash")).error == "unknown"
    assert server.called == ["crash"]


async def test_a_stream_that_ends_without_a_response_fails_only_that_call(servers):
    server = servers.stub("http", sse=True)
    async with connected(server.entry(timeout="1h")) as rig:
        assert (await rig.call("stub.drop")).error == "unknown"
        assert await rig.call("stub.echo", text="hi") == ToolOutput("hi")
    assert server.called == ["drop", "echo"]


async def test_the_call_straight_after_a_crash_goes_to_the_restarted_program(servers):
    async with connected(servers.stub().entry()) as rig:
        await rig.call("stub.crash")
        assert await rig.call("stub.write", text="x") == ToolOutput("wrote x")
        assert rig.events("mcp.disconnect")[0]["error"] == "the program exited with code 9"


async def test_a_crash_is_noticed_while_a_detached_descendant_holds_stdout(servers):
    async with connected(servers.stub().entry(timeout="1h")) as rig:
        pid = int((await rig.call("stub.spawn", detached=True)).text)
        assert (await rig.call("stub.crash")).error == "unknown"
        assert await rig.call("stub.echo", text="back") == ToolOutput("back")
    assert is_gone(pid)


async def test_a_program_that_keeps_dying_is_restarted_ever_more_slowly(servers, monkeypatch):
    delays = []

    async def note(_, delay):
        delays.append(delay)

    monkeypatch.setattr("agentd.tools.connection.Connection._back_off", note)
    server = servers.stub(exit="no licence")
    async with connected(server.entry(protocol="legacy")) as rig:
        await soon(lambda: len(delays) >= 4)
        server.behave()
        await soon(lambda: rig.events("mcp.connect"))
        assert await rig.call("stub.echo", text="up") == ToolOutput("up")
    assert delays[:4] == [0, 0.25, 0.5, 1]
    assert rig.events("mcp.disconnect")[0]["error"].endswith("code 3; its last output: no licence")


async def test_a_server_that_comes_back_is_used_again(servers):
    server = servers.stub("http")
    async with connected(server.entry()) as rig:
        server.kill()
        down = await rig.call("stub.write", text="lost")
        assert isinstance(down, Failure) and down.status == "mcp_unavailable"
        server.start()
        await soon(lambda: len(rig.events("mcp.connect")) == 2)
        assert await rig.call("stub.write", text="kept") == ToolOutput("wrote kept")
    assert server.called == ["write"]


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_call_that_times_out_is_cancelled_at_the_server(servers, transport):
    server = servers.stub(transport)
    async with connected(server.entry(timeout="500ms")) as rig:
        output = await rig.call("stub.flag", await_="never")
        await soon(lambda: server.received("notifications/cancelled"))
        assert not rig.events("mcp.disconnect")
    assert output == ToolOutput("it timed out after 500ms", error="unknown")


async def test_the_timeout_for_calls_does_not_apply_to_connecting(servers):
    async with connected(servers.stub(slow=0.1).entry(timeout="1ms")) as rig:
        assert "stub.echo" in rig.tools


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_mute_server_is_given_up_at_the_connect_timeout(servers, transport):
    async with connected(servers.stub(transport, mute=True).entry(), connect_timeout="200ms") as rig:
        assert rig.events("mcp.disconnect")[0]["error"] == "no answer within 200ms"


async def test_a_flood_on_stderr_does_not_block_the_program(servers):
    async with connected(servers.stub().entry()) as rig:
        assert await rig.call("stub.complain", text="x" * 500, times=2000) == ToolOutput("complained")
        assert rig.events("mcp.stderr")[0]["line"] == "x" * 500


async def test_stopping_a_stubborn_program_kills_its_whole_group(servers):
    server = servers.stub(stubborn=True)
    async with connected(server.entry()) as rig:
        grandchild = int((await rig.call("stub.spawn")).text)
    assert is_gone(grandchild) and is_gone(server.ledger[0]["pid"])


async def test_a_dead_programs_group_does_not_outlive_it(servers):
    async with connected(servers.stub().entry()) as rig:
        grandchild = int((await rig.call("stub.spawn")).text)
        await rig.call("stub.crash")
        await soon(lambda: is_gone(grandchild))


@pytest.mark.parametrize("wire", [*WIRES, {"transport": "http", "gzip": True}], ids=str)
@pytest.mark.limit("A server's message")
async def test_a_message_over_the_limit_fails_only_its_own_call(servers, wire):
    server = servers.stub(**wire)
    async with connected(server.entry()) as rig:
        bystander = asyncio.create_task(rig.call("stub.flag", await_="go"))
        huge = await rig.call("stub.echo", text="x", times=MAX_MESSAGE)
        large = await rig.call("stub.echo", text="x", times=2**21)
        await rig.call("stub.flag", wave="go")
        assert (await bystander).error is None
        assert not rig.events("mcp.disconnect")
    assert huge.error == "unknown" and ("64 MiB" in huge.text or str(MAX_MESSAGE) in huge.text)
    assert (large.error, len(large.text)) == (None, 2**21)


async def test_stray_lines_on_stdout_are_skipped(servers):
    async with connected(servers.stub().entry()) as rig:
        for text in ("Listening...", "", "[1]", '{"level": "info"}'):
            assert await rig.call("stub.chatter", text=text) == ToolOutput("chattered")
        assert len(rig.events("mcp.bad_message")) == 3


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_malformed_result_fails_only_its_own_call(servers, transport):
    deep = json.loads("[" * 120 + "]" * 120)
    async with connected(servers.stub(transport).entry()) as rig:
        for result in (
            {"content": "text"},
            {"content": [], "structuredContent": {"a": deep}},
        ):
            assert (await rig.call("stub.reply", **result)).error == "unknown"
        assert await rig.call("stub.echo", text="fine") == ToolOutput("fine")


async def test_results_become_text_and_binary_data_is_left_out(servers):
    image = {"type": "image", "mimeType": "image/png", "data": "QUJD" * 1000}
    link = {"type": "resource_link", "name": "n", "uri": "a://b"}
    async with connected(servers.stub().entry()) as rig:
        mixed = await rig.call("stub.reply", content=[image, link], structuredContent={"copy": image["data"]})
        structured = await rig.call("stub.reply", content=[], structuredContent={"a": 1})
        failed = await rig.call("stub.reply", content=[{"type": "text", "text": "no"}], isError=True)
    assert not mixed.attachments and "image/png" in mixed.text and "a://b" in mixed.text and "QUJD" not in mixed.text
    assert structured == ToolOutput('{"a":1}', {"a": 1})
    assert failed == ToolOutput("no", error="failed")


@pytest.mark.parametrize("status", [404, 405])
async def test_a_redirect_within_the_origin_is_followed_and_a_refused_get_is_harmless(servers, status):
    async with connected(servers.stub("http", redirect="/mcp/", get=status).entry()) as rig:
        assert await rig.call("stub.echo", text="hi") == ToolOutput("hi")


async def test_a_redirect_to_another_origin_is_refused_by_name(servers):
    other = servers.stub("http", "other")
    async with connected(servers.stub("http", redirect=other.url).entry()) as rig:
        assert other.url in rig.events("mcp.disconnect")[0]["error"]
    assert [entry["method"] for entry in other.ledger] == ["(start)"]


@pytest.mark.parametrize(
    ("transport", "probe"),
    [
        ("stdio", "exit"),
        ("stdio", "silence"),
        ("stdio", {"code": -32602, "message": "Unsupported protocol version"}),
        ("http", "silence"),
        ("http", {"code": -32601, "message": "Method not found"}),
        ("http", {"code": -32000, "message": "Server not initialized"}),
        ("http", 400),
        ("http", 401),
        ("http", 500),
    ],
)
async def test_any_other_answer_to_the_probe_leads_to_the_handshake(servers, monkeypatch, transport, probe):
    if probe == "silence":
        monkeypatch.setattr("agentd.tools.opening._LONGEST_PROBE", 0.05)
    async with connected(servers.stub(transport, probe=probe).entry()) as rig:
        assert await rig.call("stub.echo", text="hi") == ToolOutput("hi")
        assert not rig.events("mcp.disconnect")


async def test_a_probe_that_wanted_a_login_is_what_is_reported_if_the_handshake_fails_too(servers):
    async with connected(servers.stub("http", probe=401, handshake=False).entry()) as rig:
        assert "agentd login stub" in rig.events("mcp.disconnect")[0]["error"]


async def test_a_pinned_protocol_is_the_only_one_tried_for_all_the_time_to_connect(servers, monkeypatch):
    monkeypatch.setattr("agentd.tools.opening._LONGEST_PROBE", 0.001)
    monkeypatch.setattr("mcp.client.session.DISCOVER_TIMEOUT_SECONDS", 0.3)
    old, new, unfit = servers.stub(name="old"), servers.sdk(), servers.stub(name="unfit")
    modern = {"protocol": "2026-07-28"}
    async with connected(old.entry(protocol="legacy"), new.entry(**modern), unfit.entry(**modern)) as rig:
        protocols = {event["server"]: event["protocol"] for event in rig.events("mcp.connect")}
        assert (await rig.call("sdk.add", a=1, b=2)).text == "3"
    assert protocols == {"old": "2025-11-25", "sdk": "2026-07-28"}
    assert not old.received("server/discover") and not unfit.received("initialize")


async def test_a_newer_server_sees_no_id_again_in_a_later_session(servers):
    server = servers.sdk("http")
    for _ in range(2):
        async with connected(server.entry(protocol="2026-07-28")) as rig:
            await rig.call("sdk.add", a=1, b=2)
    ids = [entry["id"] for entry in server.ledger if entry["method"] in ("tools/list", "tools/call")]
    assert len(set(ids)) == len(ids) >= 4


async def test_no_sampling_roots_or_tasks_capability_is_declared(servers):
    server = servers.stub()
    async with connected(server.entry()):
        assert not server.received("initialize")[0]["capabilities"].keys() & {"sampling", "roots", "tasks"}


async def test_losing_the_first_of_two_servers_leaves_the_second_working(servers):
    first, second = servers.stub(name="first"), servers.stub("http", "second")
    async with connected(first.entry(), second.entry()) as rig:
        first.kill()
        await soon(lambda: len(rig.events("mcp.connect")) == 3)
        assert await rig.call("second.echo", text="hi") == ToolOutput("hi")
        assert [event["server"] for event in rig.events("mcp.disconnect")] == ["first"]


async def test_lists_are_read_to_their_last_page(servers):
    resources = {f"note://{n}": "text" for n in range(5)}
    whole, paged = servers.stub(name="whole"), servers.stub(page=2, resources=resources)
    async with connected(whole.entry(), paged.entry()) as rig:
        assert list(rig.connections["stub"].tools) == list(rig.connections["whole"].tools)
        listing = await rig.read("stub", None)
    assert [each["uri"] for each in json.loads(listing.text)] == list(resources)


async def test_an_endless_list_is_given_up(servers, monkeypatch):
    monkeypatch.setattr("agentd.tools.listing.MAX_PAGES", 10)
    async with connected(servers.stub(page=1, endless=True).entry()) as rig:
        assert "more than 10 pages" in rig.events("mcp.disconnect")[0]["error"]


async def test_a_connection_that_is_closing_ends_even_if_its_cancellation_is_lost(monkeypatch):
    async def live(*_):
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        asyncio.current_task().uncancel()
        raise Disconnected("BrokenResourceError")

    monkeypatch.setattr("agentd.tools.connection.live", live)
    connection = Connection(MagicMock(), MagicMock())
    keeping = asyncio.create_task(connection.keep())
    await asyncio.sleep(0)
    connection.close()
    await asyncio.wait([keeping])
    assert keeping.cancelled()
