"""What one commit changes in a store. The `mcp` store logs these as JSON, so never rename or reorder a field."""

from collections.abc import Sequence

import msgspec

from agentd.base.events import Record, Resolved
from agentd.base.outcomes import Reply
from agentd.journal.summary import RunSummary

_LONGEST_MODEL_NAME = 200


class RunRow(msgspec.Struct, array_like=True):
    """A run's row, and through its summary, the rows of its waits."""

    summary: RunSummary
    words: str
    """What a search finds it by."""
    is_pruned: bool = False


class Chunk(msgspec.Struct, array_like=True):
    """Some records of a run, packed. `position` is the place of the first in the run."""

    run: str
    position: int
    records: str


class StateRow(msgspec.Struct, array_like=True):
    """A value of the instance's state, as JSON. With a date, it is pruned as a run that ended then is."""

    value: str
    dated_at: float | None = None


class UsageRow(msgspec.Struct, array_like=True):
    """What one model call spent. `position` is the place of its reply in the run."""

    at: float
    run: str
    position: int
    workflow: str
    model: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None


class Pruned(msgspec.Struct, array_like=True):
    """A run whose records go, with each of its blobs that no other run uses."""

    digests: list[str]
    keeps_summary: bool


class Changes(msgspec.Struct, omit_defaults=True):
    """Changes to one generation. Applying them twice leaves the same as applying them once."""

    generation: int
    latest_generation: int | None = None
    empties_store: bool = False
    pruned: dict[str, Pruned] = {}
    usage_pruned_before: float | None = None
    usage_pruned_from: float = 0
    runs: dict[str, RunRow] = {}
    chunks: list[Chunk] = []
    blobs: dict[str, str] = {}
    blob_uses: list[tuple[str, str]] = []
    """Each is a blob's digest, and a run that refers to it."""
    state: dict[str, StateRow | None] = {}
    """`None` deletes."""
    usage: list[UsageRow] = []

    @property
    def is_empty(self) -> bool:
        return self == Changes(self.generation)


def usage_rows(run_id: str, workflow: str, position: int, records: Sequence[Record]) -> list[UsageRow]:
    """A row for each model's reply among records that start at that place in a run."""
    rows = []
    for place, record in enumerate(records, position):
        if isinstance(record.event, Resolved) and isinstance(reply := record.event.outcome, Reply):
            model = reply.model[:_LONGEST_MODEL_NAME].replace("\0", "")  # PostgreSQL's text cannot hold a NUL.
            usage = reply.usage
            tokens = usage.input_tokens, usage.output_tokens, usage.cached_tokens
            rows.append(UsageRow(record.at, run_id, place, workflow, model, *tokens, usage.cost))
    return rows
