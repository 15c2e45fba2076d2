import asyncio
import time

import pytest

from agentd.serve.service import CallFailed, Returned
from tests.support.modules import approving

pytest_plugins = "tests.support.modules"
pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("mark", "after_restart"), [("tool", []), ("node", []), ("tool(idempotent=True)", ["1"])])
async def test_a_repeated_key_gives_the_first_result(shop, mark, after_restart):
    service = shop.serve(f"@{mark}\ndef pay(amount: int): return did(amount), os.urandom(8).hex()")
    first, *repeats = await asyncio.gather(*(service.call("pay", {"amount": 1}, "a") for _ in range(4)))
    assert (repeats, shop.done) == ([first] * 3, ["1"])
    await service.call("pay", {"amount": 2}, "a")
    await service.call("pay", {"amount": 1}, "b")
    await shop.serve().call("pay", {"amount": 1}, "a")
    assert shop.done == ["1", "2", "1", *after_restart]


async def test_a_tool_that_raised_runs_again(shop):
    service = shop.serve("tries = [1, 0]\n@tool\ndef pay(): return 1 // tries.pop()")
    with pytest.raises(CallFailed, match="ZeroDivisionError"):
        await service.call("pay", {}, "a")
    assert await service.call("pay", {}, "a") == Returned(1)


async def test_a_tool_that_ran_does_not_run_again_because_its_result_could_not_be_sent(shop):
    service = shop.serve("@tool\ndef pay() -> int: return did('paid')")
    for _ in range(2):
        with pytest.raises(CallFailed, match="it ran, but its result does not fit"):
            await service.call("pay", {}, "a")
    assert shop.done == ["paid"]


async def test_a_repeated_key_does_not_ask_a_person_what_can_no_longer_be_resumed(shop, monkeypatch):
    service = shop.serve("@node\ndef main(): return interrupt('mail::send', 'Send it?')", ttl=60)
    await service.call("main", {}, "a")
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(CallFailed, match="mail::send has expired"):
        await service.call("main", {}, "a")


async def test_results_kept_in_memory_give_way_to_newer_ones_past_32_mebibytes(shop):
    service = shop.serve("@tool(read_only=True)\ndef read(name: str, mib: int): return did(name) * mib * 2**20")
    for name, mib in ("a", 15), ("b", 15), ("a", 15), ("c", 15), ("b", 15), ("d", 33), ("d", 33):
        await service.call("read", {"name": name, "mib": mib}, "key")
    assert shop.done == ["a", "b", "c", "b", "d", "d"]


async def test_a_repeated_key_gives_the_same_pause_and_then_the_result(shop):
    service = shop.serve("@node\ndef main(): return step(did, 1), interrupt('a', 'b')")
    paused = await service.call("main", {}, "a")
    assert await service.call("main", {}, "a") == paused
    assert await service.resume(approving(paused)) == await service.call("main", {}, "a") == Returned([1, True])
    assert shop.done == ["1"]


async def test_a_keyed_tool_does_not_run_if_its_result_could_not_be_kept(shop):
    service = shop.serve("@tool\ndef pay(): did(1)")
    shop.store.touch()
    with pytest.raises(CallFailed, match="--store"):
        await service.call("pay", {}, "a")
    assert shop.done == []
