from contextlib import aclosing

import pytest

from agentd.runtime.control import ops
from agentd.runtime.runs.views import Recorded, Reset
from agentd.ui.client import Address, Client, Offline
from tests.support.durable import chain

pytest_plugins = ["tests.support.listening"]
pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_the_feed_goes_on_past_an_event_of_over_a_megabyte(agent):
    agent.configure(chain("job"))
    agent.daemon()
    inputs = {"rows": [[["x" * 1000] * 10] * 20] * 6}
    async with aclosing(Client(Address(agent.url))) as client, aclosing(client.feed()) as feed:
        assert isinstance(await anext(feed), Reset)
        await client.command(ops.StartTask("job", inputs))
        async for event in feed:
            assert not isinstance(event, Offline | Reset), event
            if isinstance(event, Recorded) and event.event["type"] == "run.started":
                break
        assert event.event["inputs"] == inputs


async def test_a_client_that_signs_out_is_let_in_no_more(agent):
    agent.with_principals()
    agent.configure(chain("job"), interface={"pairing": {"enabled": True}})
    agent.daemon()
    async with aclosing(Client(Address(agent.url))) as client:
        signed_in = await client.pair(agent.caller("operator").command("pair")["code"])
        await client.sign_out()
    assert agent.caller(token=signed_in.token).post("session").status_code == 401
