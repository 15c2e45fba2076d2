"""The agent's tools. Each function under `@tool` is one, and its docstring tells the model how to use it."""

from hashlib import sha256
from pathlib import Path

from agentd import tool

FOLDER = Path(__file__).resolve().parent


@tool(read_only=True)
def read_file(name: str) -> str:
    """Read a Markdown file of this folder, such as report.md."""
    path = (FOLDER / name).resolve()
    if path.parent != FOLDER or path.suffix != ".md":
        raise ValueError("Give the name of a Markdown file in the folder, such as report.md.")
    return path.read_text(encoding="utf-8")


@tool(idempotent=True, destructive=False)
def save_summary(text: str) -> str:
    """Save a summary, in a file that is named after its content."""
    path = FOLDER / "summaries" / f"{sha256(text.encode()).hexdigest()[:12]}.md"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return f"Saved the summary as {path.relative_to(FOLDER)}."
