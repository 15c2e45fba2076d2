"""The private APIs of `mcp` and pydantic that agentd uses. These must pass before either's version cap is raised."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import mcp_types as types
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server
from pydantic import TypeAdapter

import agentd
from agentd.tools.sdk_private import PerRequestError, number_requests_after

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("private", "file"),
    [
        (r"\b(mcp|mcp_types|pydantic|pydantic_core)(\.\w+)*\._[a-z]", "tools/sdk_private.py"),
        (r"\._dispatcher\b", "tools/sdk_private.py"),
        (r"session\._connection\b", "serve/mcp/resources.py"),
        (r"\b_defer_build\b", "tools/sdk_import.py"),
    ],
)
def test_each_private_api_is_used_in_one_file(private, file):
    source = Path(agentd.__file__).parent
    assert [path for path in source.rglob("*.py") if re.search(private, path.read_text())] == [source / file]


async def test_a_per_request_error_reaches_its_caller_and_leaves_the_session_open(servers):
    async def refuse_calls(request):
        if b"tools/call" in request.content:
            raise PerRequestError("refused")

    url = servers.stub("http").entry()["endpoint"]
    async with (
        httpx2.AsyncClient(event_hooks={"request": [refuse_calls]}, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        with pytest.raises(PerRequestError, match="refused"):
            await client.call_tool("echo", {})
        assert (await client.list_tools()).tools


async def test_the_dispatcher_numbers_requests_on_from_its_next_id():
    ids = []

    async def list_tools(context, params):
        ids.append(context.request_id)
        return types.ListToolsResult(tools=[])

    async with Client(Server("ids", on_list_tools=list_tools), mode="legacy") as client:
        number_requests_after(client, 5000)
        await client.list_tools()
    assert ids == [5001]


async def test_the_exit_stack_of_a_server_sessions_connection_unwinds_when_the_session_ends():
    ended = asyncio.Event()

    async def list_tools(context, params):
        context.session._connection.exit_stack.callback(ended.set)
        return types.ListToolsResult(tools=[])

    async with Client(Server("ends", on_list_tools=list_tools), mode="legacy") as client:
        await client.list_tools()
        assert not ended.is_set()
    await asyncio.wait_for(ended.wait(), 30)


def test_defer_build_puts_off_building_a_type_adapter_until_its_first_use(monkeypatch):
    monkeypatch.setattr(TypeAdapter, "_defer_build", True)
    adapter = TypeAdapter(list[int])
    assert not adapter.pydantic_complete
    monkeypatch.undo()
    assert adapter.validate_python(["1"]) == [1]


AFTER_IMPORTING_THE_CLIENT = """
import asyncio, sys
import pydantic
before = vars(pydantic.BaseModel)["model_rebuild"]
from agentd.tools import sdk_import
{setup}
sdk_import.import_client()
import mcp, mcp_types as types

assert vars(pydantic.BaseModel)["model_rebuild"] is before and "defer_build" not in pydantic.BaseModel.model_config
assert not types.CallToolRequestParams.__pydantic_complete__
print("mcp.server" in sys.modules)

from mcp.server import MCPServer

server = MCPServer("here")
server.tool("double")(lambda n: n * 2)
server.resource("note://one", name="one")(lambda: "text")

async def use(mode):
    async with mcp.Client(server, mode=mode) as client:
        print((await client.call_tool("double", {{"n": "ab"}})).content[0].text)
        print((await client.read_resource("note://one")).contents[0].text)

asyncio.run(use("auto"))
asyncio.run(use("legacy"))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "has_server"),
    [("", False), ("sdk_import._SERVER_MODULES = ('mcp.server',)", True)],
    ids=["as it is", "if the client needs more of the server"],
)
def test_the_client_is_imported_without_the_server_and_can_still_be_given_one(setup, has_server):
    program = AFTER_IMPORTING_THE_CLIENT.format(setup=setup)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300, check=False)
    assert done.stdout.split() == [str(has_server), *["abab", "text"] * 2], done.stderr
