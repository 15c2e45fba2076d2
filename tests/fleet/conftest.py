"""Replicas in this process, on one loop, whose work stays in the test's hands."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from agentd.journal.summary import Lineage
from tests.support.command import PATIENCE
from tests.support.fleet import ScriptedReplica, fleet_settings
from tests.support.postgres import shared_postgres
from tests.support.temporal import shared_server
from tests.support.world import checked_settings


class Fleet(AsyncExitStack):
    def __init__(self, temporal, postgres):
        super().__init__()
        self.temporal, self.postgres = temporal, postgres
        self.replicas, self.settings = [], None

    async def of(self, count, *workflows, engine=(), **settings):
        checked = checked_settings(workflows=list(workflows), **settings)
        self.settings = fleet_settings(checked, self.temporal.address, **dict(engine))
        return [await self.join() for _ in range(count)]

    async def join(self, settings=None):
        self.replicas.append(replica := await ScriptedReplica().join(settings or self.settings, self.postgres.url))
        replica.start()
        self.push_async_callback(replica.stop)
        await self.until(lambda: replica.logged("fleet.join"))
        return replica

    async def start(self, replica, workflow="main", **inputs):
        return await replica.change(lambda: replica.runs.start_by_hand(workflow, inputs, "test", Lineage()))

    async def until(self, condition):
        async with asyncio.timeout(PATIENCE):
            while not (result := condition()):
                for replica in self.replicas:
                    replica.check()
                await asyncio.sleep(0.005)
        return result

    async def holder_of(self, run):
        """Waits for a call of the run to be in flight. Gives its replica, another, and the call's future."""

        def found():
            return [(each, call) for each in self.replicas for (of, _), call in each.held.items() if of == run]

        [(holder, call), *_] = await self.until(found)
        return holder, next((each for each in self.replicas if each is not holder), None), call

    async def ending(self, run):
        async with asyncio.timeout(PATIENCE):
            while (ended := await self.replicas[-1].runs.outcome_of(run)) is None:
                for replica in self.replicas:
                    replica.check()
                await asyncio.sleep(0.01)
        return ended

    def sql(self, statement):
        return self.postgres.sql(statement.format(f"agentd_{self.settings.agent.name}"))


@pytest.fixture
async def fleet(request):
    async with Fleet(shared_server(request), shared_postgres(request)) as made:
        yield made
