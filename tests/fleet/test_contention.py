"""Replicas that get in each other's way, by a seeded mix of commands, results and cut connections."""

import asyncio
import random
from collections import Counter
from contextlib import suppress
from functools import partial

import pytest

from agentd.base.events import Signalled
from agentd.base.outcomes import ToolOutput
from agentd.journal.summary import Lineage
from agentd.runtime.access import Denied
from agentd.workflow.state import Run
from tests.support.flows import body, chain, sleep, tool, wait
from tests.support.stores import ended_runs

pytestmark = [pytest.mark.slow, pytest.mark.anyio]

MAX_RUNS = 6
CUT_TRANSACTIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name LIKE 'agentd%' AND xact_start IS NOT NULL
"""
CHILD = {"kind": "workflow", "name": "child"}
WORKFLOWS = [
    chain(tool(), {"kind": "foreach", "over": [1, 2, 3], "batch": {"parallel": 3}, "body": body(CHILD, tool())}),
    chain(tool(), sleep("20ms"), tool(), name="child", concurrency={"max_runs": 3}),
    chain(tool(), wait(timeout="200ms", on_error="continue"), tool(), name="keyed", concurrency={"key": "inputs.k"}),
    chain(*[tool()] * 12, name="long"),
]


def view_of(runs):
    """All that a replica mirrors, but for the totals of a running run, which only its holder has."""
    summaries = {each.id: (each.status, each.waits, each.key) for each in runs.live.values()}
    lines = {run: runs.admission.lines.held_by(run) for run in runs.live}
    return summaries, lines, set(runs.admission.executing), runs.admission.queued, runs.holds.holders


@pytest.mark.parametrize("seed", range(2))
async def test_whatever_overtakes_a_pass_each_command_counts_once_no_call_is_sent_twice_and_all_runs_end(fleet, seed):
    chance, started, commands = random.Random(seed), [], []
    replicas = await fleet.of(3, *WORKFLOWS, limits={"max_runs": MAX_RUNS})
    overfull = []
    for replica in replicas:
        slots = replica.runs.admission.executing
        replica.engine.observe(lambda *_, slots=slots: overfull.extend([len(slots)] * (len(slots) > MAX_RUNS)))

    async def start(replica, name, key):
        started.append(await fleet.start(replica, name, k=key))

    async def count(replica):
        journal = replica.runs.journal
        journal.put("count", (await journal.get("count") or 0) + 1)

    async def signal(replica, run):
        with suppress(Denied):
            await replica.engine.instance.triggers.signal(Signalled("go", "test", 1), run, Lineage())

    def answer_some(share):
        for call in [call for each in replicas for call in each.held.values() if not call.done()]:
            if chance.random() < share:
                call.set_result(ToolOutput("done"))

    counted = 0
    for _ in range(300):
        replica, roll = chance.choice(replicas), chance.random()
        busy = chance.choice([*replica.runs.admission.executing, "nobody"])
        if roll < 0.07:
            command = start(replica, chance.choice(["main", "keyed", "keyed", "long"]), chance.choice("ab"))
        elif roll < 0.09:
            command = replica.change(partial(replica.runs.cancel, busy, "test"))
        elif roll < 0.12:
            command = asyncio.to_thread(fleet.sql, CUT_TRANSACTIONS)
        elif roll < 0.5:
            command = replica.change(partial(signal, replica, busy))
        else:
            command, counted = replica.change(partial(count, replica)), counted + 1
        commands.append(asyncio.create_task(command))
        answer_some(0.3)
        await asyncio.sleep(0.01)

    await fleet.until(lambda: answer_some(1) or all(each.done() for each in commands))
    await asyncio.gather(*commands)
    await asyncio.gather(*(each.engine.instance.catch_up() for each in replicas))
    await fleet.until(lambda: answer_some(1) or not any(each.runs.live for each in replicas))

    journal = replicas[0].runs.journal
    assert await journal.get("count") == counted
    assert [view_of(each.runs) for each in replicas] == [({}, {}, set(), 0, {})] * 3
    assert not overfull and not any(each.runs.executing or each.runs.in_flight for each in replicas)
    sent = Counter(effect.idempotency_key for each in replicas for _, _, effect in each.started)
    assert max(sent.values()) == 1
    ended = await ended_runs(journal)
    assert sorted(each.id for each in ended if not each.lineage.depth) == sorted(started)
    assert [each for each in ended if each.status != "completed" and "cancelled" not in each.status + each.error] == []
    for each in ended:
        assert Run.fold(each.id, await journal.read(each.id)).ended.status == each.status
    assert sum(len(each.logged("fleet.overtaken")) for each in replicas) > 0
    assert sum(len(each.logged("run.end")) for each in replicas) == len(ended)
