"""The agent's tools, which read, change and test the code in `project/`."""

import subprocess
import sys
from pathlib import Path

from agentd import tool

PROJECT = Path(__file__).resolve().with_name("project")


def _path(name: str) -> Path:
    if not (path := (PROJECT / name).resolve()).is_relative_to(PROJECT):
        raise ValueError("Give a path inside the project.")
    return path


@tool(read_only=True)
def list_files() -> list[str]:
    """List the project's Python files."""
    return sorted(str(path.relative_to(PROJECT)) for path in PROJECT.rglob("*.py"))


@tool(read_only=True)
def read_file(name: str) -> str:
    """Read a file of the project."""
    return _path(name).read_text(encoding="utf-8")


@tool(idempotent=True)
def write_file(name: str, text: str) -> str:
    """Write the whole of a file of the project."""
    _path(name).write_text(text, encoding="utf-8")
    return f"Wrote {name}."


@tool(idempotent=True)
def run_tests() -> dict[str, bool | str]:
    """Run the project's tests."""
    command = [sys.executable, "-B", "-m", "unittest"]
    ran = subprocess.run(command, cwd=PROJECT, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240)
    return {"passed": ran.returncode == 0, "output": ran.stdout + ran.stderr}
