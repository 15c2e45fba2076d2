import secrets

import pytest

from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.listener.api.overview.activity_reader import KEPT_FOR, ActivityReader
from tests.support.stores import end

pytestmark = pytest.mark.anyio


async def test_today_is_always_fresh_and_earlier_days_are_counted_again_after_a_while_or_for_another_zone():
    journal, clock = await Journal.open(SqliteStore()), [0]
    reader = ActivityReader(journal, lambda: clock[0])

    async def after_one_more_each_day(midnights=(100, 200, 300)):
        for at in (150, 250):
            end(journal, secrets.token_hex(4), at, "note")
        await journal.commit()
        return [day.endings.total() for day in (await reader.read(list(midnights), [], 260)).spans]

    assert [await after_one_more_each_day(), await after_one_more_each_day()] == [[1, 1], [1, 2]]
    clock[0] += KEPT_FOR
    assert await after_one_more_each_day() == [3, 3]
    assert await after_one_more_each_day((110, 210, 310)) == [4, 4]
