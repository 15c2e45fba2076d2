import asyncio
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from agentd.journal.reports import ListRuns
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.access import Principal
from agentd.runtime.control.commands import Commands
from tests.support.clockwork import Bench
from tests.support.durable import chain, wait

pytestmark = pytest.mark.anyio


async def test_status_answers_while_a_page_of_runs_is_still_being_read(tmp_path, monkeypatch):
    began, may_end, read_page = threading.Event(), threading.Event(), ListRuns.run

    def read_when_allowed(query, db):
        began.set()
        assert may_end.wait(60)
        return read_page(query, db)

    with closing(SqliteStore(tmp_path / "journal.db")) as store:
        await (bench := Bench(store)).boot(chain("w", wait("go"), start="once"))
        commands = Commands(bench.instance, None, SimpleNamespace(unreadiness=lambda: None))
        monkeypatch.setattr(ListRuns, "run", read_when_allowed)
        page = asyncio.create_task(commands.execute("run.list", {}, Principal("operator")))
        await asyncio.to_thread(began.wait, 60)

        status = await commands.execute("status", {}, Principal("operator"))
        assert status["ready"] and not page.done()
        may_end.set()
        assert [run["workflow"] for run in await page] == ["w"]
