import pytest

from agentd.base.outcomes import ToolOutput
from tests.support.durable import chain
from tests.support.gate import connected
from tests.tools.test_surrogates import WIRES

pytestmark = pytest.mark.anyio
pytest_plugins = ["tests.support.durable"]


@pytest.mark.parametrize("wire", WIRES, ids=str)
async def test_a_servers_error_is_ordinary_even_with_a_code_that_the_sdk_uses(servers, wire):
    async with connected(servers.stub(**wire).entry()) as rig:
        for code in (-32000, -32001, -32600, -32700):
            assert await rig.call("stub.refuse", code=code, message="Busy") == ToolOutput("Busy", error="failed")


async def test_a_gateway_that_lost_its_server_in_mid_call_leaves_the_outcome_unknown(servers):
    async with connected(servers.stub().entry()) as rig:
        assert (await rig.call("stub.refuse", code=-32000, message="Connection closed")).error == "unknown"


@pytest.mark.parametrize("wire", WIRES[:3], ids=str)
async def test_an_answer_that_is_not_json_leaves_the_outcome_unknown(servers, wire):
    async with connected(servers.stub(**wire, raw=[[b"wrote x".hex(), b'"'.hex()]]).entry()) as rig:
        assert (await rig.call("stub.write", text="x")).error == "unknown"


@pytest.mark.parametrize("status", [200, 202, 502])
async def test_a_page_in_place_of_the_answer_leaves_the_outcome_unknown(servers, status):
    async with connected(servers.stub("http", call=status).entry()) as rig:
        assert (await rig.call("stub.write", text="x")).error == "unknown"


async def test_an_errors_data_is_shown(servers):
    async with connected(servers.stub().entry()) as rig:
        output = await rig.call("stub.refuse", code=-32602, message="Invalid params", data={"missing": "id"})
    assert output.text == 'Invalid params: {"missing":"id"}'


@pytest.mark.slow
def test_retry_goes_on_after_the_error_32000(site, servers):
    server, error = servers.stub(), {"code": -32000, "message": "Busy"}
    step = {
        "kind": "mcp.tool",
        "server": "stub",
        "tool": "refuse",
        "args": error,
        "retry": {"max": 2, "backoff": "1ms"},
    }
    site.configure(chain("w", step, start="once"), mcp={"servers": [server.entry()]})
    run = site.job()
    assert (run.status, server.called, "may have run" in run.stderr) == ("failed", ["refuse"] * 3, False)
