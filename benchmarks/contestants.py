"""Who is measured: each contestant's pinned packages and the virtual environment that holds them."""

import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from benchmarks.errors import BenchmarkError

ROOT = Path(__file__).resolve().parent.parent
VENVS = ROOT / ".venv-bench"
PEER_SCRIPTS = ROOT / "benchmarks" / "peers"


@dataclass(frozen=True)
class Contestant:
    name: str
    requirements: tuple[str, ...] = ()
    """Arguments to `pip install`."""

    @property
    def venv(self) -> Path:
        return VENVS / self.name

    def program(self, name: str) -> str:
        return str(self.venv / "bin" / name)

    def install(self) -> None:
        """Bring the environment up to date. pip compiles bytecode, and always rebuilds a local directory."""
        VENVS.mkdir(exist_ok=True)
        (VENVS / ".gitignore").write_text("*\n")
        # Checking for this interpreter's site-packages also replaces one made by another Python version.
        if not (Path(self.program("pip")).exists() and self._site_packages.exists()):
            self._set_up(sys.executable, "-m", "venv", "--clear", str(self.venv))
        if self.requirements:
            pip = (self.program("python"), "-m", "pip", "--disable-pip-version-check")
            self._set_up(*pip, "install", "--quiet", "--compile", *self.requirements)

    def versions(self) -> dict[str, str]:
        return {each.name: each.version for each in metadata.distributions(path=[str(self._site_packages)])}

    @property
    def _site_packages(self) -> Path:
        return Path(sysconfig.get_path("purelib", "venv", {"base": str(self.venv)}))

    def _set_up(self, *command: str) -> None:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchmarkError(f"could not install {self.name}:\n{done.stdout}{done.stderr}")


# Much of a peer's time is spent in these, so they are pinned with it.
_PEER_LIBRARIES = ("openai==3.76.1", "mcp==2.4.1", "httpx2==2.18.2", "pydantic==2.14.4")

AGENTD = Contestant("agentd", (str(ROOT),))
OPENAI_AGENTS = Contestant("openai-agents", ("openai-agents==0.28.0", *_PEER_LIBRARIES))
PYDANTIC_AI = Contestant(
    "pydantic-ai", ("pydantic-ai-slim[openai,mcp]==2.82.0", "fastmcp-slim==4.2.5", *_PEER_LIBRARIES)
)
LANGGRAPH = Contestant("langgraph", ("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2"))
PYDANTIC_AI_DBOS = Contestant("pydantic-ai-dbos", (*PYDANTIC_AI.requirements, "dbos==3.9.0"))
_LANGCHAIN = "langchain==1.7.1", "langchain-openai==1.8.11", "langchain-mcp-adapters==0.3.2", "openai==3.76.1"
LANGGRAPH_AGENT = Contestant("langgraph-agent", (*LANGGRAPH.requirements, *_LANGCHAIN, "mcp==1.30.0"))
AGENTDOJO = Contestant("agentdojo", ("agentdojo==0.1.35", "psutil"))
BARE_PYTHON = Contestant("python")


@cache
def with_extras() -> Contestant:
    """agentd with Temporal and PostgreSQL, which is installed for the first figure that needs it."""
    contestant = Contestant("agentd-fleet", (f"{ROOT}[temporal,postgres]",))
    contestant.install()
    return contestant


REPORTED_PACKAGES = (
    "agentd-runtime",
    "openai-agents",
    "pydantic-ai-slim",
    "dbos",
    "langgraph",
    "langchain",
    "agentdojo",
    "openai",
    "mcp",
)
