"""A server, or the gateway before it, that turns calls away with an HTTP status."""

import json

import pytest

from agentd.base.outcomes import ToolOutput
from tests.support.command import eventually
from tests.support.durable import chain, tool
from tests.support.gate import connected
from tests.support.gateway import Gateway

pytestmark = pytest.mark.anyio
pytest_plugins = ["tests.support.durable"]


@pytest.fixture
def stub(servers):
    return servers.stub("http")


@pytest.fixture
def gateway(stub):
    with Gateway(stub.port) as made:
        yield made


@pytest.mark.parametrize(
    ("status", "name", "error", "trouble"),
    [
        (429, "write", "failed", "busy"),
        (503, "write", "unknown", None),
        (503, "echo", "unknown", "busy"),
        (504, "echo", "unknown", "erratic"),
        (500, "echo", "unknown", None),
    ],
)
async def test_a_call_may_wait_only_if_it_never_ran_or_is_safe_to_repeat(stub, gateway, status, name, error, trouble):
    async with connected(stub.entry(endpoint=gateway.url)) as rig:
        gateway.status = status
        output = await rig.call(f"stub.{name}", text="x")
    assert (output.error, output.trouble and output.trouble.kind) == (error, trouble)


async def test_a_servers_own_words_are_kept(stub, gateway):
    error = {"code": -32000, "message": "Slow down", "data": {"quota": 5}}
    async with connected(stub.entry(endpoint=gateway.url)) as rig:
        gateway.status, gateway.body = 429, json.dumps({"jsonrpc": "2.0", "id": None, "error": error}).encode()
        output = await rig.call("stub.write", text="x")
    assert (output.text, output.trouble.kind) == ('Slow down: {"quota":5}', "busy")


async def test_no_run_waits_for_an_optional_server(stub, gateway):
    async with connected(stub.entry(endpoint=gateway.url, required=False)) as rig:
        gateway.status = 429
        assert await rig.call("stub.echo", text="x") == ToolOutput("HTTP 429 Too Many Requests", error="failed")


async def test_after_a_gateways_503_no_further_call_is_risked_until_a_ping_gets_through(stub, gateway):
    async with connected(stub.entry(endpoint=gateway.url)) as rig:
        gateway.status, gateway.acts_first = 503, True
        first, second = [await rig.call("stub.write", text=text) for text in "ab"]
        gateway.status = None
        assert (await rig.call("stub.write", text="c")).error is None
    assert (first.error, second.error, second.trouble.kind) == ("unknown", "failed", "busy")
    assert [call["arguments"]["text"] for call in stub.calls] == ["a", "c"]


@pytest.mark.slow
@pytest.mark.parametrize(("status", "first"), [(429, "completed"), (503, "failed")])
def test_a_daemons_runs_wait_until_the_server_takes_calls_again(site, status, first):
    bank = site.with_bank()
    gateway = site.enter_context(Gateway(bank.port))
    site.configure(chain("pays", tool("pay", "{{run.id}}")), mcp={"servers": [bank.entry(endpoint=gateway.url)]})
    daemon = site.daemon("--lifecycle.run_until", "drained")
    gateway.status = status
    unlucky = site.start("pays")
    eventually(lambda: site.statuses()[unlucky] in ("waiting", "failed"))
    others = [site.start("pays") for _ in range(3)]
    assert str(status) in daemon.wait_for("outage.start", dependency="mcp:bank")["error"]
    site.until("waiting", *others)
    gateway.status = None
    site.until("completed", *others)
    site.until(first, unlucky)
    assert sorted(call["arguments"]["for"] for call in bank.calls) == sorted([unlucky] * (status == 429) + others)
