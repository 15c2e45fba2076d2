"""Receipts: what a change gave, kept so that a repeat of its request gets the same answer and changes nothing."""

from collections.abc import Awaitable, Callable

from agentd.base.values import Json
from agentd.runtime.access import Conflict
from agentd.runtime.runs.conversations import digest
from agentd.runtime.runs.manager import Runs


def receipt_key(*name: str) -> str:
    return f"receipt/{digest(*name)}"


async def once(runs: Runs, key: str, fingerprint: str, change: Callable[[], Awaitable[Json]], conflict: str) -> Json:
    """The result of `change`, which is made only the first time. Its receipt is saved in the same write.

    Raises `Conflict`, with that message, if the key was used for a request with another `fingerprint`.
    """
    if (receipt := await runs.journal.get(key)) is None:
        receipt = {"result": await change(), "fingerprint": fingerprint, "at": runs.now}
        runs.journal.put_dated(key, receipt)
    elif receipt.get("fingerprint", fingerprint) != fingerprint:
        raise Conflict(conflict)
    return receipt["result"]
