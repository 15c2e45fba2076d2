"""Where the audit trail is kept: in the journal's state, latest first, for as long as runs are."""

import time

from agentd.base.values import Json
from agentd.runtime.runs.manager import Runs

PREFIX = "audit/"
_END_OF_TIME = 10**19
"""Keys count down to it, so that the latest comes first."""


def add_entry(runs: Runs, entry: dict[str, Json]) -> None:
    runs.journal.put_dated(f"{PREFIX}{_END_OF_TIME - time.time_ns()}", entry | {"at": runs.now})
