import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.outcomes import ToolOutput
from agentd.base.text import well_formed
from agentd.tools.surrogates import well_formed_body, well_formed_json
from tests.support.gate import connected

pytestmark = pytest.mark.anyio
WIRES = [
    {"transport": "stdio"},
    {"transport": "http"},
    {"transport": "http", "sse": True},
    {"transport": "http", "sse": True, "gzip": True},
    {"transport": "http", "old_sse": 405},
]


@pytest.mark.parametrize("raw", [[], [[rb'\ud83d"'.hex(), b'\xf0\x9f"'.hex()]]], ids=["utf-16", "utf-8"])
@pytest.mark.parametrize("wire", WIRES, ids=str)
async def test_a_result_that_was_cut_inside_an_emoji_is_kept(servers, wire, raw):
    async with connected(servers.stub(**wire, raw=raw).entry()) as rig:
        assert await rig.call("stub.halve", padding=20_000) == ToolOutput("😀" * 20_000 + "price 12 \ufffd")


async def test_a_description_that_was_cut_does_not_cost_the_server(servers):
    cut = {"name": "cut", "description": "Sells \ud83d", "inputSchema": {"type": "object"}}
    async with connected(servers.stub(tools=[cut]).entry()) as rig:
        assert rig.connections["stub"].tools["cut"].description == "Sells \ufffd"


@given(st.lists(st.sampled_from(["\\", "u", "ud83d", "\ud83d", "\ude00", "😀", "é", '"', "\n"])).map("".join))
def test_only_stray_halves_change(text):
    assert json.loads(well_formed_json(json.dumps(text).encode())) == well_formed(text)


async def test_a_body_may_be_split_anywhere():
    body = 'data: "é\\uD83D\\uDE00 \\uD83D"\r\n\r\ndata: "\\udc00"'.encode()

    async def bytewise():
        for byte in body:
            yield bytes([byte])

    mended = b"".join([chunk async for chunk in well_formed_body(bytewise(), 100)])
    assert mended.decode() == 'data: "é\\uD83D\\uDE00 \\ufffd"\r\n\r\ndata: "\\ufffd"'
