"""An outage: a time during which something that runs depend on cannot be used. Its fields are stored in journals."""

from typing import Literal

from msgspec.structs import replace

from agentd.base.status import Status
from agentd.base.values import Value

MODEL = "model"
"""The dependency that stands for all the default model's endpoints together, since a call fails over between them."""
INSTRUCTION = "instruction"
_SERVER = "mcp:"
_NAMED_MODEL = "model:"

TroubleKind = Literal[
    "busy",  # It says that it is overloaded, or limits the rate.
    "erratic",  # It broke down over this request, which may be the request's fault.
    "unreachable",
    "account",  # It refuses the key, or the credit is spent. Only a person can mend that.
]


class Trouble(Value, frozen=True):
    """Why a request failed, if the same one may succeed later. It was told to wait `retry_after` seconds."""

    kind: TroubleKind
    retry_after: float = 0


UNREACHABLE = Trouble("unreachable")


class Outage(Value, frozen=True):
    """What is down, why and since when. Nothing is sent to it before `retry_at`, which it asked for itself."""

    dependency: str
    cause: str
    since: float
    retry_at: float = 0
    asked_by: str = ""
    """A digest of the endpoints that asked for that wait, which does not bind any that replace them."""

    def moved_by(self, seconds: float) -> "Outage":
        """The same outage, by a clock that has been set."""
        return replace(self, since=self.since + seconds, retry_at=self.retry_at + seconds if self.retry_at else 0)

    @property
    def status(self) -> Status:
        """How a step ends that can wait no longer."""
        return "intelligence_unavailable" if is_model(self.dependency) else "mcp_unavailable"


def model_dependency(name: str) -> str:
    return _NAMED_MODEL + name if name else MODEL


def is_model(dependency: str) -> bool:
    return dependency == MODEL or dependency.startswith(_NAMED_MODEL)


def model_of(dependency: str) -> str:
    """Its name, which is empty for the default."""
    return dependency.partition(":")[2]


def server_dependency(server: str) -> str:
    return _SERVER + server


def server_of(dependency: str) -> str | None:
    return dependency.removeprefix(_SERVER) if dependency.startswith(_SERVER) else None


def in_words(dependency: str) -> str:
    server = server_of(dependency)
    return f"the MCP server {server}" if server else f"the {dependency.replace(':', ' ')}"
