"""The folder that marks a project."""

from pathlib import Path

from agentd.stack.problems import StackError

PROJECT_FILE = Path(".tdk/project.json")


def find_root(start: str) -> Path:
    for folder in (Path(start), *Path(start).parents):
        if (folder / PROJECT_FILE).is_file():
            return folder
    raise StackError.of(
        "COMMAND_FAILED",
        f"There is no {PROJECT_FILE} in {start}, or above it.",
        "Work in the project's directory: for an MCP server, that is its cwd.",
        "Or run `agentd stack init`, to start a project here.",
    )
