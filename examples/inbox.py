"""An inbox: the text files in `./inbox`, as a resource that wakes its subscribers. See `inbox.yaml`."""

import threading
import time
from pathlib import Path

from agentd import resource, tool

INBOX = Path("inbox")
DONE = Path("done")


@resource("inbox://messages")
def messages() -> dict[str, str]:
    """The text of each waiting message, by its file's name."""
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(INBOX.glob("*.txt"))}


@tool(idempotent=True, destructive=False)
def archive(name: str) -> str:
    """Move a message to ./done.

    Args:
        name: The message's name, as the inbox lists it.
    """
    DONE.mkdir(exist_ok=True)
    if name in messages():
        (INBOX / name).rename(DONE / name)
    return f"{name} is no longer in the inbox."


def _watch(known: set[Path]) -> None:
    while True:
        time.sleep(0.2)
        if (present := set(INBOX.glob("*.txt"))) - known:
            messages.changed()
        known = present


INBOX.mkdir(exist_ok=True)
threading.Thread(target=_watch, args=[set(INBOX.glob("*.txt"))], daemon=True).start()
