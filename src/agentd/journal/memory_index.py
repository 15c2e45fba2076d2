"""The full-text index of an instance's memory: FTS5 in SQLite, and a `tsvector` in PostgreSQL.

It is derived from the state under `PREFIX`, in the same transaction, so it is never logged or copied. Words are split
and ranked here, and the databases only say which entries have them, so every store gives the same answer.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from agentd.base.values import Json
from agentd.base.words import stems_in
from agentd.journal.store import Database, Query

PREFIX = "memory/"
TABLE = "memory_words"
LONGEST_SEARCHED = 2**15
"""How many characters of an entry are searched."""
MOST_WORDS = 16
"""Of a query."""
_MOST_MATCHES = 200
"""A word that is in more entries says little, so only the latest are ranked, with those that have every word."""
_INDEXED_AT_ONCE = 200
_FILLERS = "a an and are at by did do for from how i in is it my of on or that the to was we what when where which who"

_COLUMNS = (
    "generation INTEGER NOT NULL, key TEXT NOT NULL, size INTEGER NOT NULL, words TEXT NOT NULL, "
    "UNIQUE (generation, key)"
)
_VECTOR = "array_to_tsvector(string_to_array(words, ' '))"
_CREATE = {
    "sqlite": (
        f"CREATE TABLE {TABLE} (id INTEGER PRIMARY KEY, {_COLUMNS})",
        """CREATE VIRTUAL TABLE memory_search USING fts5 (
            words, content = '', columnsize = 0, detail = none, tokenize = ascii
        )""",
        f"""CREATE TRIGGER index_memory AFTER INSERT ON {TABLE} BEGIN
            INSERT INTO memory_search (rowid, words) VALUES (new.id, new.words);
        END""",
        f"""CREATE TRIGGER unindex_memory AFTER DELETE ON {TABLE} BEGIN
            INSERT INTO memory_search (memory_search, rowid, words) VALUES ('delete', old.id, old.words);
        END""",
    ),
    "postgres": (
        f"CREATE TABLE {TABLE} (id BIGSERIAL PRIMARY KEY, {_COLUMNS})",
        f"CREATE INDEX memory_search ON {TABLE} USING gin ({_VECTOR})",
    ),
}
_EXISTS = {
    "sqlite": f"SELECT 1 FROM sqlite_master WHERE name = '{TABLE}'",
    "postgres": f"SELECT 1 WHERE to_regclass('{TABLE}') IS NOT NULL",
}


def exists(db: Database) -> bool:
    return bool(db.select(_EXISTS[db.dialect]))


def create(db: Database) -> None:
    """Makes the index, with all that memory holds by now. The caller makes this one transaction."""
    for statement in _CREATE[db.dialect]:
        db.change(statement, [()])
    page = "SELECT key, value FROM state WHERE generation = ? AND key > ? AND key < ? ORDER BY key LIMIT ?"
    for (generation,) in db.select("SELECT DISTINCT generation FROM state"):
        after = PREFIX
        while rows := db.select(page, generation, after, f"{PREFIX}\U0010ffff", _INDEXED_AT_ONCE):
            update(db, generation, dict(rows))
            after = rows[-1][0]


def update(db: Database, generation: int, entries: Mapping[str, str | None]) -> None:
    """Takes the JSON of each entry that has changed, by its key in the state, or `None` for one that is deleted."""
    db.change(f"DELETE FROM {TABLE} WHERE generation = ? AND key = ?", [(generation, key) for key in entries])
    words = {key: _words_of(key, text) for key, text in entries.items() if text is not None}
    if rows := [(generation, key, len(each), " ".join(each)) for key, each in words.items()]:
        db.change(f"INSERT INTO {TABLE} (generation, key, size, words) VALUES (?, ?, ?, ?)", rows)


def searched_text(value: Json) -> str:
    """The start of a value, as its words are taken from it: the names and values in it, with no escapes."""
    parts, pending, room = [], [value], LONGEST_SEARCHED
    while pending and room > 0:
        match item := pending.pop():
            case dict():
                pending += reversed([part for pair in item.items() for part in pair])
            case list():
                pending += reversed(item)
            case _ if item is not None:
                parts.append(str(item)[:room])
                room -= len(parts[-1]) + 1
    return " ".join(parts)


def words_wanted(query: str) -> list[str]:
    """Words such as `the` count only in a query that has no others."""
    words, fillers = stems_in(query[:LONGEST_SEARCHED]), stems_in(_FILLERS)
    return ([word for word in words if word not in fillers] or words)[:MOST_WORDS]


class _Match(NamedTuple):
    key: str
    size: int
    """How many words the entry has."""
    written: float
    """The later that it was, the larger."""


class SearchMemory(Query[list[str]]):
    """The keys of the entries under a prefix that have any of these words.

    Those with more and rarer words come first, then the shorter, and then the newer.
    """

    def __init__(self, generation: int, prefix: str, words: Sequence[str], unsaved: Mapping[str, str | None]) -> None:
        self._generation = generation
        self._prefix = prefix
        self._words = words
        self._unsaved = unsaved

    def run(self, db: Database) -> list[str]:
        unsaved = {key: _words_of(key, text) for key, text in self._unsaved.items() if text is not None}
        has_all = self._matches(db, self._words, unsaved) if len(self._words) > 1 else set()
        scores = Counter[_Match]()
        for word in self._words:
            matches = self._matches(db, [word], unsaved) | has_all
            scores.update(dict.fromkeys(matches, round(10**6 / math.log2(2 + len(matches)))))
        ranked = sorted(scores, key=lambda each: (-scores[each], each.size.bit_length(), -each.written, each.key))
        return [each.key for each in ranked]

    def _matches(self, db: Database, words: Sequence[str], unsaved: Mapping[str, list[str]]) -> set[_Match]:
        """The latest entries that have all of these words. No word holds a quote, so none is taken for syntax."""
        if db.dialect == "postgres":
            source, order = f"{TABLE} WHERE {_VECTOR} @@ CAST(? AS tsquery)", "id"
            wanted = " & ".join(f"'{word}'" for word in words)
        else:
            source = f"memory_search CROSS JOIN {TABLE} ON id = memory_search.rowid WHERE memory_search MATCH ?"
            order, wanted = "memory_search.rowid", " AND ".join(f'"{word}"' for word in words)
        statement = f"""
            SELECT key, size, id FROM {source} AND generation = ? AND substr(key, 1, ?) = ?
            ORDER BY {order} DESC LIMIT ?
        """
        rows = db.select(statement, wanted, self._generation, len(self._prefix), self._prefix, _MOST_MATCHES)
        saved = {_Match(*row) for row in rows if row[0] not in self._unsaved}
        return saved | {_Match(key, len(has), math.inf) for key, has in unsaved.items() if set(words).issubset(has)}


class _Entry(msgspec.Struct):
    value: Json = None


def _words_of(key: str, text: str) -> list[str]:
    value = None
    with suppress(ValueError):  # Damage is reported when the entry is read, and must not keep the store shut.
        value = msgspec.json.decode(text, type=_Entry).value
    return stems_in(f"{key.removeprefix(PREFIX)} {searched_text(value)}")
