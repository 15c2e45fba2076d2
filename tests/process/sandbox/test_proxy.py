import asyncio
import socket
from contextlib import asynccontextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.process.sandbox.policy import Host
from agentd.process.sandbox.proxy import MAX_CONNECTIONS, MAX_HEAD, Proxy, _read_request, _Refusal
from tests.support import fuzzing
from tests.support.sandboxes import web_decoy

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def proxy(*hosts, **env):
    """Gives `send(text)`, which opens a connection with that text, and returns its reader."""
    listener, writers = socket.create_server(("127.0.0.1", 0)), []
    serving = asyncio.create_task(Proxy([*map(Host.parse, hosts)], env).serve(listener))

    async def send(text):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writers.append(writer)
        writer.write(text.encode())
        return reader

    yield send
    for writer in writers:
        writer.close()
    serving.cancel()


def tunnel(authority):
    return f"CONNECT {authority} HTTP/1.1\r\n\r\n"


@pytest.mark.parametrize(
    ("host", "name", "port", "is_admitted"),
    [
        ("Example.com.", "example.com", 443, True),
        ("example.com", "example.com", 22, False),
        ("example.com:22", "example.com", 22, True),
        ("example.com:22", "example.com", 443, False),
        ("example.com", "a.example.com", 443, False),
        ("*.example.com", "a.b.example.com", 80, True),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "badexample.com", 443, False),
        ("[0::1]", "localhost", 5432, True),
        ("localhost", "127.0.0.2", 80, False),
    ],
)
def test_a_host_admits_only_its_own_names_and_ports(host, name, port, is_admitted):
    assert Host.parse(host).admits(name, port) == is_admitted


async def test_a_tunnel_carries_both_ways():
    with web_decoy("127.0.0.2") as decoy:
        async with proxy(host := decoy.url.removeprefix("http://")) as send:
            answer = await (await send(tunnel(host) + "GET / HTTP/1.0\r\n\r\n")).read()
    assert answer.startswith(b"HTTP/1.1 200 OK\r\n\r\nHTTP/1.0 200") and answer.endswith(b"decoy")


async def test_a_plain_request_is_sent_on_under_the_name_that_was_checked():
    with web_decoy("127.0.0.2") as decoy:
        async with proxy(host := decoy.url.removeprefix("http://")) as send:
            await (await send(f"GET {decoy.url}?a=1 HTTP/1.1\r\nHost: other\r\nAccept: */*\r\n\r\n")).read()
    assert decoy.requests == [("GET /?a=1 HTTP/1.1", {"Host": host, "Connection": "close", "Accept": "*/*"})]


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (tunnel("127.0.0.3:1"), 403),
        (tunnel("127.0.0.2:2"), 403),
        (tunnel("127.2:1"), 403),  # It is listed, but is a name that leads to this machine.
        (tunnel("127.0.0.2:1"), 502),
        ("GET http://127.0.0.2:1@127.0.0.3:1/ HTTP/1.1\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\n\r\n", 400),
    ],
)
async def test_a_refusal_is_told_to_the_program_and_on_its_stderr(capfd, head, status):
    async with proxy("127.0.0.2:1", "127.2:1") as send:
        answer = (await (await send(head)).read()).decode()
    assert answer.startswith(f"HTTP/1.1 {status}")
    assert answer.partition("\r\n\r\n")[2] == capfd.readouterr().err != ""


async def test_the_environments_proxy_is_asked_for_a_listed_host_with_its_login():
    heads = []

    async def upstream(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\nfar")
        writer.close()

    async with await asyncio.start_server(upstream, "127.0.0.1", 0) as server:
        url = f"http://user:decoy@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with proxy("127.0.0.2:1", HTTPS_PROXY=url) as send:
            assert (await (await send(tunnel("127.0.0.2:1"))).read()).endswith(b"far")
    assert heads == [
        b"CONNECT 127.0.0.2:1 HTTP/1.1\r\nHost: 127.0.0.2:1\r\nProxy-Authorization: Basic dXNlcjpkZWNveQ==\r\n\r\n"
    ]


@pytest.mark.limit("A sandbox's proxy")
async def test_a_head_or_a_connection_too_many_is_refused():
    most = MAX_CONNECTIONS
    with socket.create_server(("127.0.0.2", 0), backlog=most) as far:
        async with proxy(host := f"127.0.0.2:{far.getsockname()[1]}") as send:
            assert b" 400 " in await (await send("x" * (MAX_HEAD + 10))).readline()
            lines = [await (await send(tunnel(host))).readline() for _ in range(most + 1)]
    assert [line.split()[1] for line in lines] == [b"200"] * most + [b"503"]


@given(
    st.sampled_from(["CONNECT ", "GET http://", "GET "]),
    fuzzing.texts("a.example", "*.", "[", "::1", "]", ":", "443", "@", "/", "?", "."),
    fuzzing.texts("\r\nHost: b.example", "\r\nProxy-Authorization: x", "\r\nAccept: */*"),
)
def test_any_head_is_refused_or_names_one_host(method, target, headers):
    async def read():
        reader = asyncio.StreamReader()
        reader.feed_data(f"{method}{target} HTTP/1.1{headers}\r\n\r\n".encode())
        return await _read_request(reader)

    with suppress(_Refusal):
        request = asyncio.run(read())
        assert Host.parse(request.authority) == (request.name, request.port)
        assert b"\r\nHost: b.example" not in request.head
