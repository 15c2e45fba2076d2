from contextlib import suppress

import pytest

from agentd.journal.remote import McpStore
from agentd.journal.store import StoreUnavailable, StoreUnusable
from tests.support.state import StateServer

pytestmark = pytest.mark.anyio
BEFORE = {"a": "1" * 300_000, "b": "1", "c": "1"}
CHANGES = {"a": "2" * 300_000, "b": None, "d": "2"}
AFTER = {"a": "2" * 300_000, "c": "1", "d": "2"}


async def opened(server, name="agent"):
    await (store := McpStore(server, name)).open()
    return store


async def test_a_newer_supervisor_fences_the_older_but_not_one_of_another_name():
    older, other = await opened(server := StateServer()), await opened(server, "agent2")
    await older.write({"a": "older"})
    newer = await opened(server)
    for _ in range(3):
        with pytest.raises(StoreUnusable, match="a newer supervisor has taken over"):
            await older.write({"a": "late"})
    await other.write({"a": "other"})
    assert await newer.scan("") == await (await opened(server)).scan("") == {"a": "older"}


@pytest.mark.parametrize("answer_lost", [True, False])
@pytest.mark.parametrize("retried", [True, False])
async def test_a_write_is_all_or_nothing_wherever_it_fails(answer_lost, retried):
    for call in range(1, 16):
        await (store := await opened(server := StateServer())).write(BEFORE)
        server.fail_at(call, answer_lost=answer_lost)
        is_written = False
        with suppress(StoreUnavailable):
            await store.write(CHANGES)
            is_written = True
        server.before = server.after = lambda: None
        if retried and not is_written:
            await store.write(CHANGES)
        assert await (await opened(server)).scan("") in ([AFTER] if retried or is_written else [BEFORE, AFTER])


async def test_the_parts_of_replaced_values_do_not_pile_up():
    store = await opened(server := StateServer())
    await store.write(BEFORE)
    count = len(server.entries)
    for digit in "234":
        await store.write({"a": digit * 300_000})
    assert len(server.entries) == count


async def test_a_value_that_is_replaced_while_its_parts_are_read_is_not_taken_for_damaged():
    await (writer := await opened(server := StateServer())).write(BEFORE)
    writes = [CHANGES]

    async def overtaken(tool, arguments):
        if "/parts/" in arguments["key"] and writes:
            await writer.write(writes.pop())
        return await server(tool, arguments)

    assert await McpStore(overtaken, "agent").get("a") == AFTER["a"]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"text": '{"format": 2, "changes": []}'}, "has format 2.*Upgrade"),
        ({"text": "{"}, "damaged"),
        ({"parts": ["gone"]}, "damaged"),
        ("someone else's", "not written by agentd"),
    ],
)
async def test_a_newer_or_damaged_store_is_refused_untouched(state, words):
    (server := StateServer()).entries["agentd/agent/log"] = 5, state
    with pytest.raises(StoreUnusable, match=words):
        await opened(server)
    assert server.entries == {"agentd/agent/log": (5, state)}
