"""Reading a run's records for a view, without the bulk that the view would not show."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from agentd.journal.changes import Chunk
from agentd.journal.packing import DATA_FIELDS, REFERENCE
from agentd.journal.queries import Records
from agentd.journal.store import Database

_REFERENCES = re.compile(rf'(?:"(?P<field>\w+)":)?(?P<row>(?:{REFERENCE})+)')
_ABRIDGED_FIELDS = {*DATA_FIELDS, "arguments"}
_FILE = re.compile(r'"media_type":"[\w/]+",\Z')
"""What comes before the content of an attachment."""
_EARLIER_TURNS = '{"role":"assistant","text":"…"}'
_LONGEST_ESCAPE = 12


class AbridgedRecords(Records):
    """A run's records, without the earlier turns of its conversation.

    With `longest`, a value whose JSON is longer than that becomes the text of its beginning, ending in `…`.
    Without it, as for a chat, only the content of attached files is left out.
    """

    def __init__(
        self, generation: int, run_id: str, unsaved: Sequence[Chunk], blobs: Mapping[str, str], longest: int | None
    ) -> None:
        super().__init__(generation, run_id, unsaved, blobs)
        self.longest = longest

    def shortened(self, db: Database, text: str) -> str:
        def shorten(found: re.Match[str]) -> str:
            first, *others = re.findall(REFERENCE, found["row"])
            if (
                self.longest is None
                and found["field"] == "data"
                and _FILE.search(text, max(0, found.start() - 60), found.start())
            ):
                return '"data":""'
            if not others and (self.longest is None or found["field"] not in _ABRIDGED_FIELDS):
                return found[0]
            beginning = self._beginning(db, first, (self.longest or len(_EARLIER_TURNS)) + 1)
            if beginning.startswith('{"role":') and text[found.start() - 1] == "," and not found["field"]:
                return _EARLIER_TURNS
            if self.longest is None or len(beginning) <= self.longest:
                return found[0]
            cut = _as_text(beginning) + "…"
            stand_in = msgspec.json.encode({"…": cut} if found["field"] == "arguments" else cut).decode()
            return found[0].removesuffix(found["row"]) + stand_in

        return _REFERENCES.sub(shorten, text)

    def _beginning(self, db: Database, digest: str, length: int) -> str:
        if digest in self.unsaved_blobs:
            return self.unsaved_blobs[digest][:length]
        statement = "SELECT substr(value, 1, CAST(? AS INTEGER)) FROM blobs WHERE generation = ? AND digest = ?"
        rows = db.select(statement, length, self.generation, digest)
        return str(rows[0][0]) if rows else ""


def _as_text(beginning: str) -> str:
    """The beginning of a value's JSON, as it would be shown. That of a string may end within an escape."""
    for cut in range(_LONGEST_ESCAPE if beginning.startswith('"') else 0):
        with suppress(ValueError):
            return msgspec.json.decode(beginning[: len(beginning) - cut] + '"', type=str)
    return beginning
