import asyncio

import anyio
import pytest

from tests.support.gate import soon

pytest_plugins = "tests.support.modules"


@pytest.mark.anyio
async def test_a_hundred_sync_functions_run_at_once_and_the_next_waits(shop):
    service = shop.serve("@tool\ndef hold(): did('began'), wait_for('go')")
    calls = asyncio.gather(*(service.call("hold", {}) for _ in range(101)))
    threads = anyio.to_thread.current_default_thread_limiter()
    try:
        await soon(lambda: len(shop.done) == 100 and threads.statistics().tasks_waiting == 1)
    finally:
        (shop.folder / "go").touch()
    assert (len(await calls), len(shop.done)) == (101, 101)
