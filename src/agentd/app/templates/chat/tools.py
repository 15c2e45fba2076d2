"""The agent's tools. Each function under `@tool` is one, and its docstring tells the model how to use it."""

from pathlib import Path

from agentd import tool

NOTES = Path(__file__).resolve().with_name("notes.md")


@tool(read_only=True)
def read() -> str:
    """Read all of the notes."""
    return NOTES.read_text(encoding="utf-8") if NOTES.exists() else "There are no notes yet."


@tool(idempotent=True, destructive=False)
def add(text: str) -> str:
    """Add a note, unless it is there already."""
    if f"\n- {text}\n" not in f"\n{read()}":
        with NOTES.open("a", encoding="utf-8") as notes:
            notes.write(f"- {text}\n")
    return "Noted."
