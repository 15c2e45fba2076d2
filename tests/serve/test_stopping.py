"""A server's descriptors, and how it stops."""

import asyncio
import signal

import httpx2
import pytest

from tests.support.command import DIRECT, PATIENCE, eventually
from tests.support.gate import soon
from tests.support.mcp_clients import (
    ERAS,
    HANDSHAKE,
    STALL,
    answers,
    call,
    connect,
    held_open,
    ledger,
    lines,
    listening,
    text_of,
)


@pytest.mark.slow
def test_piped_requests_are_all_answered_whatever_the_code_prints_or_the_input_holds(agentd):
    cancelled = call(5, "hold", until="never"), {"method": "notifications/cancelled", "params": {"requestId": 5}}
    stdin = lines(*HANDSHAKE, call(1, "chatter"), call(2, "shout"), *cancelled).encode() + b"\xff nonsense\n"
    server = agentd.run("serve", "mcp", STALL, stdin=stdin + lines(call(3, "add", a=3, b=4)).encode())
    results = {id: each.get("result", {}).get("structuredContent") for id, each in answers(server.stdout).items()}
    assert (server.code, [results[id] for id in (1, 2, 3)]) == (0, [{"result": ""}, {"result": None}, {"result": 7}])
    assert all(f"said {how}" in server.stderr for how in ("on import", "by print", "by a child", "on descriptor 1"))
    assert "unanswered" not in server.stderr and "Traceback" not in server.stderr


@pytest.mark.slow
def test_a_result_that_is_not_unicode_costs_only_its_own_call(agentd):
    server = agentd.run("serve", "mcp", STALL, stdin=lines(*HANDSHAKE, call(1, "garble"), call(2, "add", a=3, b=4)))
    said = answers(server.stdout)
    assert (server.code, said[2]["result"]["structuredContent"]) == (0, {"result": 7})
    assert said[1]["result"]["isError"] and "it ran, but" in said[1]["result"]["content"][0]["text"]


def test_on_stdio_a_call_under_way_at_sigterm_is_answered(agentd):
    with held_open(agentd, STALL, call(1, "hold", until="go", times=50_000)) as server:
        eventually(lambda: ledger(agentd.folder))
        server.terminate()
        print(lines({"id": 2, "method": "ping"}), end="", file=server.stdin, flush=True)
        assert list(answers(server.stdout.readline() + server.stdout.readline())) == ["hello", 2]
        (agentd.folder / "go").touch()
        assert answers(server.stdout.read())[1]["result"]["structuredContent"] == {"result": "released" * 50_000}
        assert server.wait(PATIENCE) == 0


@pytest.mark.slow
def test_a_stuck_call_does_not_keep_a_server_whose_stdin_has_ended(agentd):
    server = agentd.run("serve", "mcp", STALL, stdin=lines(*HANDSHAKE, call(1, "hold", until="never")))
    assert (server.code, server.lines[-1]) == (0, "agentd: stopped with 1 call unanswered\n")


@pytest.mark.limit("A request's body")
def test_a_message_over_the_limit_ends_the_server_with_the_reason(agentd):
    server = agentd.run("serve", "mcp", STALL, stdin="x" * (10 * 2**20 + 1))
    assert (server.code, server.lines[-1]) == (2, "agentd: a message on stdin is over the limit of 10 MiB\n")


TIDY = """
import atexit, pathlib, time
from agentd import resource

@resource("shop://stock")
def stock(): ...

@atexit.register
def tidy():
    pathlib.Path("tidied").touch()
    while pathlib.Path("stuck").exists():
        time.sleep(0.01)
"""


def test_a_module_s_exit_handlers_run(agentd):
    (file := agentd.folder / "tidy.py").write_text(TIDY)
    assert agentd.run("serve", "mcp", file, stdin=lines(*HANDSHAKE)).code == 0
    assert (agentd.folder / "tidied").exists()


def test_a_signal_ends_an_exit_handler_that_is_stuck(agentd):
    (file := agentd.folder / "tidy.py").write_text(TIDY)
    (agentd.folder / "stuck").touch()
    server = listening(agentd, "mcp", file, "--transport", "http")
    server.signal(signal.SIGTERM)
    eventually((agentd.folder / "tidied").exists)
    assert server.stop().code == -signal.SIGTERM


def is_stopping(server):
    return httpx2.post(server.url, **DIRECT).status_code == 503


@pytest.mark.slow
@pytest.mark.anyio
async def test_on_http_sigterm_waits_for_calls_of_both_eras_and_not_for_subscribers(agentd):
    server = listening(agentd, "mcp", STALL, "--transport", "http")
    async with (
        connect(server.url, ERAS[0], validate_tool_results=False, keep_open_on_network_error=True) as old,
        connect(server.url, ERAS[1], validate_tool_results=False, keep_open_on_network_error=True) as new,
        new.listen(resource_subscriptions=["stall://board"]),
    ):
        calls = asyncio.gather(*(client.call_tool("hold", {"until": "go"}) for client in (old, new)))
        await soon(lambda: len(ledger(agentd.folder)) == 2)
        server.signal(signal.SIGTERM)
        await soon(lambda: is_stopping(server))
        (agentd.folder / "go").touch()
        assert list(map(text_of, await calls)) == ["released"] * 2
        assert (server.finish().code, server.lines[2:]) == (0, [])


@pytest.mark.anyio
async def test_a_long_answer_is_sent_whole_before_the_server_stops(agentd):
    server = listening(agentd, "http", STALL)
    async with httpx2.AsyncClient(trust_env=False, timeout=PATIENCE) as http:
        answer = asyncio.create_task(http.post(f"{server.url}/function/hold", json={"until": "go", "times": 2**21}))
        await soon(lambda: ledger(agentd.folder))
        server.signal(signal.SIGTERM)
        await soon(lambda: is_stopping(server))
        (agentd.folder / "go").touch()
        assert (len((await answer).json()["value"]), server.finish().code) == (2**24, 0)


@pytest.mark.anyio
async def test_a_second_signal_does_not_wait_for_a_stuck_call(agentd):
    server = listening(agentd, "mcp", STALL, "--transport", "http")
    async with connect(server.url, ERAS[0], keep_open_on_network_error=True) as client:
        stuck = asyncio.create_task(client.call_tool("hold", {"until": "never"}))
        await soon(lambda: ledger(agentd.folder))
        server.signal(signal.SIGINT)
        await soon(lambda: is_stopping(server))
        assert (server.stop().code, server.lines[-1]) == (0, "agentd: stopped with 1 call unanswered\n")
        stuck.cancel()
