"""The demo's tools: they read and write the files beside this one."""

from pathlib import Path

from agentd import tool

FOLDER = Path(__file__).resolve().parent


def _path(name: str) -> Path:
    path = (FOLDER / name).resolve()
    if path.parent != FOLDER or path.suffix != ".md":
        raise ValueError("Give the name of a Markdown file in the folder, such as report.md.")
    return path


@tool(read_only=True)
def read_file(name: str) -> str:
    """Read a Markdown file."""
    return _path(name).read_text(encoding="utf-8")


@tool(idempotent=True)
def write_file(name: str, text: str) -> str:
    """Write a Markdown file."""
    _path(name).write_text(text, encoding="utf-8")
    return f"Wrote {name} ({len(text.splitlines())} lines)."
