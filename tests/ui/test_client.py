from contextlib import aclosing

import pytest

from agentd.ui.client import Address, Client
from tests.support.durable import chain

pytest_plugins = ["tests.support.listening"]
pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_the_feed_goes_on_past_an_event_of_over_a_megabyte(agent):
    agent.configure(chain("job"))
    agent.daemon()
    inputs = {"rows": [[["x" * 1000] * 10] * 20] * 6}
    async with aclosing(Client(Address(agent.url))) as client, aclosing(client.feed()) as feed:
        assert (await anext(feed))["type"] == "reset"
        await client.command("workflow.run", name="job", inputs=inputs)
        async for event in feed:
            assert event["type"] not in ("offline", "reset"), event
            if event["type"] == "event" and event["event"]["type"] == "run.started":
                break
        assert event["event"]["inputs"] == inputs
