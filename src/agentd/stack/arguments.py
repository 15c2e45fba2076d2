"""What each command takes, as a tool. A model chooses by these descriptions."""

from typing import Annotated

from msgspec import Meta

from agentd.base.toolset import Arguments
from agentd.stack.plan import MAX_NAME, NAME

TAIL = 200
MAX_TAIL = 10_000

_Name = Annotated[str, Meta(pattern=NAME, max_length=MAX_NAME)]


class Doctor(Arguments, frozen=True):
    """Check that this project's stack can start here: its manifests, dependencies, secrets, programs and ports.

    Call it first. If `data.host.canUp` is false, trying again will not help: report the failed checks and their fixes.
    """


class Up(Arguments, frozen=True, rename="camel"):
    """Start the project's services, each once its dependencies are healthy. They go on after this session.

    It may return before they are ready. Then poll `status` until `data.tilt.readiness` is ready or has failures.
    On a running stack, it applies changed manifests and tries failed services again.
    """

    stack: Annotated[_Name, Meta(description="Only this stack's services.")] | None = None
    only: Annotated[tuple[_Name, ...], Meta(description="Only these services, and their dependencies.")] = ()
    force: Annotated[bool, Meta(description="Stop what is running first. `only` needs it on a running stack.")] = False
    wait_seconds: Annotated[float, Meta(ge=0, le=3600, description="The longest to wait for readiness.")] = 15


class Down(Arguments, frozen=True):
    """Stop all of the project's services, and discard their logs. Call it when the work is done."""


class Status(Arguments, frozen=True):
    """Ask each service whether it is healthy now, and give its state and URLs.

    `data.tilt.readiness` is null if the stack is down. Otherwise only `ready: true` means success. For each of its
    `failures`, read `logs`. A service restarts when its watched files change. After a change to service.json or .env,
    call `up` again.
    """


class Logs(Arguments, frozen=True):
    """Read the most recent lines that the running stack's services printed, merged in order, with secrets masked."""

    services: Annotated[tuple[_Name, ...], Meta(description="Only these. By default, all.")] = ()
    tail: Annotated[int, Meta(ge=1, le=MAX_TAIL, description="The last so many lines.")] = TAIL
    since: Annotated[str, Meta(max_length=100, description="Only from then on: 5m, or an RFC 3339 time.")] | None = None


class ResourceList(Arguments, frozen=True):
    """List the services that the project declares, with their types and folders. It needs no running stack."""

    stack: Annotated[_Name, Meta(description="Only this stack's services.")] | None = None
