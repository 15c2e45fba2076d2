"""Services, and the plan for starting some of them: what a command sends to the daemon."""

import re
import zlib
from typing import Literal

import msgspec

NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
MAX_NAME = 100

Type = Literal["backend", "frontend", "worker", "mcp", "bring-your-own", "migrator", "sdk", "library"]
Restart = Literal["no", "on-failure", "always", "unless-stopped"]


class _Part(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of all that a plan is made of."""


class Service(_Part, frozen=True, kw_only=True):
    """A `service.json`, with its defaults filled in and its paths made absolute."""

    name: str
    stack: str
    type: Type
    folder: str
    file: str
    """From the project's root, for messages."""
    port: int | None
    depends_on: tuple[str, ...]
    health_path: str | None
    params: dict[str, str]
    required_secrets: tuple[str, ...]
    optional_secrets: tuple[str, ...]
    command: str | None
    watch: tuple[str, ...]
    image: str | None
    dockerfile: str | None
    context: str | None
    restart: Restart
    route: tuple[Literal["api", "app"], str] | None
    """The first label of its host on the ingress, and its path there."""

    @property
    def runs(self) -> bool:
        return self.type not in ("sdk", "library")

    @property
    def listens(self) -> bool:
        return self.runs and self.type not in ("worker", "migrator")

    def resource(self) -> dict[str, object]:
        return {"name": self.name, "stack": self.stack, "type": self.type, "port": self.port}


class Launch(_Part, frozen=True, kw_only=True):
    """How one service is started: by `argv`, or as a container of the program `runtime`."""

    service: Service
    needs: tuple[str, ...]
    secrets: dict[str, str]
    argv: tuple[str, ...] = ()
    runtime: str | None = None


class Plan(_Part, frozen=True, kw_only=True):
    """All that the daemon needs to bring a project's stack up."""

    root: str
    name: str
    services: tuple[Service, ...]
    """All of the project's."""
    launches: tuple[Launch, ...]
    """Those that were asked for and what they need, each after its dependencies."""
    dotenv: dict[str, str]
    timeout: float


def is_name(text: str) -> bool:
    return len(text) <= MAX_NAME and re.fullmatch(NAME, text) is not None


def slug(name: str) -> str:
    """A name as it can stand in a host, an image or a container."""
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()[:60])) or "project"


def container_label(root: str) -> str:
    return f"agentd.stack={zlib.crc32(root.encode(errors='surrogateescape')):08x}"
