import pytest

from agentd.base.outcomes import ToolOutput
from agentd.tools import large_messages
from tests.support.gate import connected

pytestmark = pytest.mark.anyio
WIRES = [
    {"transport": "stdio"},
    {"transport": "http"},
    {"transport": "http", "sse": True},
    {"transport": "http", "old_sse": 405},
]


@pytest.mark.parametrize("wire", WIRES, ids=str)
async def test_only_a_large_result_is_parsed_beside_the_loop(servers, wire, monkeypatch):
    parse, lengths = large_messages._parse, []
    monkeypatch.setattr(large_messages, "_parse", lambda line: lengths.append(len(line)) or parse(line))
    async with connected(servers.stub(**wire).entry()) as rig:
        assert await rig.call("stub.echo", text="word ", times=3) == ToolOutput("word " * 3)
        assert await rig.call("stub.echo", text="word ", times=300_000) == ToolOutput("word " * 300_000)
    assert len(lengths) == 1 and lengths[0] > 1_500_000
