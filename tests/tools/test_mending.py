import pytest

from agentd.base.outcomes import ToolOutput
from tests.support.gate import connected

pytestmark = pytest.mark.anyio
OBJECT = {"type": "object"}
NAMED = {"properties": {"a": {"type": "string"}}, "required": ["a"]}


@pytest.mark.parametrize(
    ("listed", "schema"),
    [
        ({"inputSchema": {}}, OBJECT),
        ({"inputSchema": None}, OBJECT),
        ({}, OBJECT),
        ({"inputSchema": NAMED}, OBJECT | NAMED),
        ({"inputSchema": {"type": ["object", "null"]}}, OBJECT),
        ({"inputSchema": OBJECT | {"properties": [], "required": None}}, OBJECT),
        ({"inputSchema": OBJECT, "outputSchema": {"type": "array"}, "icons": "none", "annotations": []}, OBJECT),
    ],
    ids=str,
)
async def test_a_tool_whose_meaning_is_plain_is_offered(servers, listed, schema):
    async with connected(servers.stub(tools=[{"name": "odd", **listed}]).entry()) as rig:
        assert rig.connections["stub"].tools["odd"].schema == schema
        assert await rig.call("stub.odd", a="x") == ToolOutput('{"a": "x"}')


async def test_only_a_bad_tool_is_skipped_and_it_is_named_once(servers):
    schemas = {"list": {"type": "array"}, "text": "none", "bool": {"required": True}, "short": {"properties": {"a": 1}}}
    bad = [*({"name": name, "inputSchema": schema} for name, schema in schemas.items()), 7]
    async with connected(servers.stub(tools=bad).entry()) as rig:
        await rig.call("stub.restock", tools=bad)
        assert "stub.echo" in rig.tools
        assert not rig.connections["stub"].tools.keys() & schemas.keys()
        assert [event.get("tool") for event in rig.events("mcp.tool_skipped")] == [*schemas, None]


async def test_a_title_stands_in_for_a_description(servers):
    async with connected(servers.stub(tools=[{"name": "q", "title": "Query the ledger"}]).entry()) as rig:
        assert rig.connections["stub"].tools["q"].description == "Query the ledger"


@pytest.mark.parametrize("block", [{"type": "hologram"}, {"type": "text"}, {"type": "image"}, {}, None], ids=str)
async def test_a_block_that_cannot_be_read_does_not_cost_the_others(servers, block):
    async with connected(servers.stub().entry()) as rig:
        output = await rig.call("stub.reply", content=[{"type": "text", "text": "Paid."}, block])
    assert output == ToolOutput("Paid.\n[content that is malformed or of an unknown type, not shown]")


@pytest.mark.parametrize("content", [{}, {"content": None}], ids=str)
async def test_a_result_may_have_only_structured_content(servers, content):
    async with connected(servers.stub().entry()) as rig:
        assert await rig.call("stub.reply", **content, structuredContent={"a": 1}) == ToolOutput('{"a":1}', {"a": 1})
