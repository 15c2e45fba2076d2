"""The demo: a report, a small MCP server over its folder, and a script to stand in for a model."""

import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path

from agentd.testing import Call, Request, Turn

INSTRUCTION = "Read report.md and write a 3-bullet summary to summary.md"


def prepare(folder: Path) -> list[str]:
    """Puts the report in the folder, and returns the flags for the job."""
    (folder / "report.md").write_bytes((files(__name__) / "report.md").read_bytes())
    server = shlex.join([sys.executable, "-P", "-m", "agentd.app.demo.server", str(folder)])
    return ["--instruction", INSTRUCTION, "--mcp-command", f"files={server}"]


def _summarise(request: Request) -> Turn:
    """No model is at work here: the summary is the first sentence under each heading."""
    sentences = re.findall(r"^## .*\n+([^.]*\.)", request.results[0], re.MULTILINE)
    bullets = "".join(f"- {' '.join(sentence.split())}\n" for sentence in sentences)
    return Call("files__write_file", {"name": "summary.md", "text": bullets})


SCRIPT: list[Turn] = [Call("files__read_file", {"name": "report.md"}), _summarise, lambda request: request.results[0]]
