from contextlib import ExitStack, closing, suppress

import pytest

from agentd.journal.changes import Changes, StateRow
from agentd.journal.queries import StateValues
from agentd.journal.remote import McpStore
from agentd.journal.state_server import StateClient
from agentd.journal.store import StoreUnavailable, StoreUnusable
from tests.support.state import StateServer

pytestmark = pytest.mark.anyio
BEFORE = {"a": "1" * 300_000, "b": "1", "c": "1"}
CHANGES = {"a": "2" * 300_000, "b": None, "d": "2"}
AFTER = {"a": "2" * 300_000, "c": "1", "d": "2"}


@pytest.fixture
def opened():
    async def take_over(server, name="agent"):
        await (store := stack.enter_context(closing(McpStore(server, name)))).open()
        return store

    with ExitStack() as stack:
        yield take_over


async def put(store, values):
    await store.write(Changes(1, state={key: value and StateRow(value) for key, value in values.items()}))


async def state_of(store):
    return await store.read(StateValues(1, ""))


async def test_a_newer_supervisor_fences_the_older_but_not_one_of_another_name(opened):
    older, other = await opened(server := StateServer()), await opened(server, "agent2")
    await put(older, {"a": "older"})
    newer = await opened(server)
    for _ in range(3):
        with pytest.raises(StoreUnusable, match="a newer supervisor has taken over"):
            await put(older, {"a": "late"})
    await put(other, {"a": "other"})
    assert await state_of(newer) == await state_of(await opened(server)) == {"a": "older"}


@pytest.fixture(params=["sealing", "compacting"])
def tidying(request, monkeypatch):
    """What the second large write does to the log."""
    if request.param == "compacting":
        monkeypatch.setattr("agentd.journal.remote._SMALLEST_COMPACTED", 1)


@pytest.mark.parametrize("answer_lost", [True, False])
@pytest.mark.parametrize("goes_on", [True, False])
async def test_a_write_is_all_or_nothing_wherever_it_fails(opened, tidying, answer_lost, goes_on):
    for call in range(1, 22):
        await put(store := await opened(server := StateServer()), BEFORE)
        server.fail_at(call, answer_lost=answer_lost)
        is_written = False
        with suppress(StoreUnavailable):
            await put(store, CHANGES)
            is_written = True
        server.before = server.after = lambda: None
        if goes_on:
            await put(store, {"d": "2"} if is_written else CHANGES)
        assert await state_of(await opened(server)) in ([AFTER] if goes_on or is_written else [BEFORE, AFTER])


async def test_an_older_supervisor_that_wakes_in_the_middle_of_a_write_harms_nothing(opened, tidying):
    async def frozen(tool, arguments):
        nonlocal calls_left
        calls_left -= 1
        if calls_left == 0:
            newer = await opened(server)
            for digit in "345":
                await put(newer, {"a": digit * 300_000, "b": None, "d": "newer"})
        return await server(tool, arguments)

    for call in range(1, 10):
        server, calls_left = StateServer(), -1
        await put(older := await opened(frozen), BEFORE)
        calls_left = call
        with suppress(StoreUnusable):
            await put(older, CHANGES)
        expected = AFTER if calls_left > 0 else {"a": "5" * 300_000, "c": "1", "d": "newer"}
        assert await state_of(await opened(server)) == expected


async def test_replaced_values_do_not_pile_up_on_the_server(opened):
    store = await opened(server := StateServer())
    for number in range(30):
        await put(store, {"a": f"{number:03}" * 100_000})
    assert len(repr(server.entries)) < 2_000_000
    assert await state_of(await opened(server)) == {"a": "029" * 100_000}


async def test_a_missing_segment_is_refused(opened):
    await put(store := await opened(server := StateServer()), BEFORE)
    await put(store, {"b": "2"})
    del server.entries["agentd/agent/segment/000000000000"]
    with pytest.raises(StoreUnusable, match="damaged"):
        await opened(server)
    with closing(McpStore(server, "agent")) as reader, pytest.raises(StoreUnusable, match="damaged"):
        await reader.peek()


async def test_a_value_that_is_replaced_while_its_parts_are_read_is_not_taken_for_damaged():
    await (writer := StateClient(server := StateServer(), "agent")).put("a", BEFORE["a"], 1)
    writes = [AFTER["a"]]

    async def overtaken(tool, arguments):
        if "/parts/" in arguments["key"] and writes:
            await writer.put("a", writes.pop(), 2)
            await writer.delete_parts(lambda key, seq: seq < 2)
        return await server(tool, arguments)

    assert await StateClient(overtaken, "agent").get("a") == AFTER["a"]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"text": '{"format": 3, "changes": []}'}, "has format 3.*Upgrade"),
        ({"text": "{"}, "damaged"),
        ({"parts": ["gone"]}, "damaged"),
        ("someone else's", "not written by agentd"),
    ],
)
async def test_a_newer_or_damaged_store_is_refused_untouched(opened, state, words):
    (server := StateServer()).entries["agentd/agent/log"] = 5, state
    with pytest.raises(StoreUnusable, match=words):
        await opened(server)
    assert server.entries == {"agentd/agent/log": (5, state)}


async def test_a_reader_that_peeks_again_sees_each_write_and_fetches_only_what_is_new(opened, tidying):
    writer = await opened(server := StateServer())
    with closing(McpStore(server, "agent")) as reader:
        for values in BEFORE, {"e": "1"}, CHANGES, {"e": None}, {"a": "3" * 300_000}, {"b": "3"}:
            await put(writer, values)
            await reader.peek()
            assert await state_of(reader) == await state_of(writer)
        await put(writer, {"b": "4"})
        before = server.calls
        await reader.peek()
        assert (server.calls - before, await state_of(reader)) == (1, await state_of(writer))
