"""The demo: a report, tools over its folder, and a script to stand in for a model."""

import re
from importlib import resources
from pathlib import Path

from agentd.testing import Call, Request, Turn

INSTRUCTION = "Read report.md and write a 3-bullet summary to summary.md"


def prepare(folder: Path) -> list[str]:
    """Puts the report and the tools in the folder, and returns the flags for the job."""
    for name in ("report.md", "files.py"):
        (folder / name).write_bytes((resources.files(__name__) / name).read_bytes())
    return ["--instruction", INSTRUCTION, "--tools", str(folder / "files.py")]


def summary_of(report: str) -> str:
    """No model is at work here: the summary is the first sentence under each heading."""
    sentences = re.findall(r"^## .*\n+([^.]*\.)", report, re.MULTILINE)
    return "".join(f"- {' '.join(sentence.split())}\n" for sentence in sentences)


def _summarise(request: Request) -> Turn:
    return Call("files__write_file", {"name": "summary.md", "text": summary_of(request.results[0])})


SCRIPT: list[Turn] = [Call("files__read_file", {"name": "report.md"}), _summarise, lambda request: request.results[0]]
