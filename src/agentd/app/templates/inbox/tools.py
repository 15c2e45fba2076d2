"""The inbox: the text files in `inbox/`. Put your mail, tickets or queue in their place."""

import threading
from pathlib import Path

from watchfiles import watch

from agentd import resource, tool

INBOX = Path(__file__).resolve().with_name("inbox")
DONE = INBOX.with_name("done")


@resource("inbox://names")
def names() -> list[str]:
    """The names of the waiting messages."""
    return sorted(path.name for path in INBOX.glob("*.txt"))


@tool(read_only=True)
def waiting() -> dict[str, str]:
    """Read the waiting messages, by name."""
    return {name: (INBOX / name).read_text(encoding="utf-8", errors="replace") for name in names()}


@tool(idempotent=True, destructive=False)
def file_reply(name: str, reply: str) -> str:
    """Take a message out of the inbox, and keep it with the draft of a reply. Nothing is sent."""
    if name not in names():
        return f"{name} is not in the inbox."
    DONE.mkdir(exist_ok=True)
    with (DONE / name).open("a", encoding="utf-8") as done:
        done.write(f"{waiting()[name].strip()}\n\nDraft: {reply}\n\n")
    (INBOX / name).unlink()
    return f"Filed {name} in done/."


def _wake_subscribers() -> None:
    for changes in watch(INBOX):
        if any(Path(path).exists() for _, path in changes):
            names.changed()


INBOX.mkdir(exist_ok=True)
threading.Thread(target=_wake_subscribers, daemon=True).start()
