"""Searching memory gives the same answers on every store."""

import pytest

from agentd.journal import memory_index
from agentd.journal.copying import copy_instance
from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import Query
from tests.support.stores import count

pytest_plugins = "tests.support.stores"
pytestmark = pytest.mark.anyio

ENTRIES = {
    "ops/vault": "The code of the vault is 7421.",
    "ops/deploys": {"last": ["deployed on Friday\nat noon"], "city": "Zürich"},
    "people/kenji": "東京に住んでいる",
    "people/addresses": "a\0b 1e5 o'clock",
}
QUERIES = {
    "what is the VAULT code?": ["ops/vault"],
    "deploying": ["ops/deploys"],
    "noon zurich vault": ["ops/deploys", "ops/vault"],
    "東京": ["people/kenji"],
    "address": ["people/addresses"],
    "1e5": ["people/addresses"],
    "7421": ["ops/vault"],
    "the": ["ops/vault"],
    "vault\" OR * NEAR(' & !:* \\": ["ops/vault"],
    "expires provenance value": [],
    "?!": [],
}


def remember(journal, entries):
    for key, value in entries.items():
        journal.put(f"memory/{key}", None if value is None else {"value": value, "expires": None, "provenance": None})


async def search(journal, query, prefix=""):
    return await journal.search_memory(memory_index.words_wanted(query), prefix)


async def answers(journal):
    return {query: await search(journal, query) for query in QUERIES}


async def test_entries_are_found_by_their_words_before_a_commit_and_after_a_restart(reopen):
    journal = await Journal.open(await reopen())
    remember(journal, ENTRIES)
    assert await answers(journal) == QUERIES
    await journal.commit()
    journal = await Journal.open(await reopen())
    assert await answers(journal) == QUERIES
    assert await search(journal, "vault 東", "people/") == ["people/kenji"]


async def test_an_entry_is_no_longer_found_by_what_it_no_longer_says(reopen):
    journal = await Journal.open(store := await reopen())
    remember(journal, {"a": "apple", "b": "apple"})
    await journal.commit()
    remember(journal, {"a": "pear", "b": None})
    for _ in ("staged", "saved"):
        assert (await search(journal, "apple"), await search(journal, "pear")) == ([], ["a"])
        await journal.commit()
    assert await count(store, memory_index.TABLE) == 1
    assert await search(await Journal.open(store, fresh=True), "pear") == []


async def test_an_old_entry_with_a_rare_word_or_with_every_word_beats_hundreds_of_newer_ones(reopen):
    journal = await Journal.open(await reopen())
    remember(journal, {"rare": "vault", "both": "invoice paid"})
    remember(journal, {f"n{number}": ("invoice", "paid")[number % 2] for number in range(500)})
    await journal.commit()
    assert (await search(journal, "invoice vault"))[0] == "rare"
    assert (await search(journal, "paid invoices"))[0] == "both"


@pytest.mark.limit("Searching memory")
async def test_only_the_start_of_an_entry_and_of_a_query_is_searched():
    journal = await Journal.open(SqliteStore())
    remember(journal, {"long": "first " + "x " * memory_index.LONGEST_SEARCHED + "last"})
    await journal.commit()
    assert (await search(journal, "first"), await search(journal, "last")) == (["long"], [])
    assert await search(journal, " ".join(f"w{number}" for number in range(memory_index.MOST_WORDS)) + " first") == []


class DropIndex(Query):
    def run(self, db):
        db.change(f"DROP TABLE {memory_index.TABLE}", [()])
        db.change("DROP TABLE IF EXISTS memory_search", [()])


@pytest.mark.parametrize("reopen", ["file", "postgres"], indirect=True)
async def test_the_memory_of_a_store_that_has_no_index_is_indexed_as_it_opens(reopen):
    journal = await Journal.open(store := await reopen())
    remember(journal, ENTRIES | {f"n{number}": "filler" for number in range(450)})
    await journal.commit()
    await store.read(DropIndex())
    assert await answers(await Journal.open(await reopen())) == QUERIES


async def test_a_copy_can_be_searched(reopen):
    journal = await Journal.open(source := SqliteStore())
    remember(journal, ENTRIES)
    await journal.commit()
    await copy_instance(source, await reopen())
    assert await answers(await Journal.open(await reopen())) == QUERIES
