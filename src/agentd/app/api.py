"""`agentd.run` and `agentd.arun`. The supervisor is a process apart, since a host has its own signals."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict, TypeVar, Unpack, overload

from agentd.app.library.blocking import CallBack, call_here, wait_for
from agentd.app.library.channel import Order
from agentd.app.library.client import AsyncClient, Client, aconnect, connect
from agentd.app.library.decisions import Answer, Approve, Decision, OnRequest, Reject
from agentd.app.library.host import HostCode, supervise
from agentd.app.library.results import Event, Incomplete, Result
from agentd.app.library.typed import FilePath, OutputType, paths_of
from agentd.base.errors import ConfigError
from agentd.base.messages import Usage
from agentd.runtime.access import Denied, Unreachable
from agentd.runtime.runs.views import Request, RunInfo

__all__ = [
    "Answer",
    "Approve",
    "AsyncClient",
    "Client",
    "ConfigError",
    "Decision",
    "Denied",
    "Event",
    "Incomplete",
    "Reject",
    "Request",
    "Result",
    "RunInfo",
    "Unreachable",
    "Usage",
    "aconnect",
    "arun",
    "connect",
    "run",
]

T = TypeVar("T")


class Options(TypedDict, total=False):
    """The keyword arguments of `run` and `arun`, beside `output_type`."""

    intelligence: str | Sequence[str]
    """The model endpoint's URL, or several in failover order."""
    model: str
    token: str
    mcp: Mapping[str, str | Sequence[FilePath]]
    """Servers by name: a URL, or a program and its arguments as a list."""
    config: FilePath | Sequence[FilePath]
    settings: Mapping[str, Any]
    """Any other settings, nested or by path: `{"limits.run.steps": 5}`."""
    run_id: str
    """Makes the run durable. A later call with the same id goes on with it, or gives its result."""
    workflow: str
    """The one workflow of the config to run, whatever its start."""
    inputs: Mapping[str, object]
    attachments: Sequence[FilePath] | Mapping[str, bytes]
    """Images, PDFs and text for the model: paths, or the contents of each by its name."""
    tools: Sequence[Callable[..., Any]]
    """Functions that run in this process. They are the tools of the server `local`."""
    on_event: Callable[[Event], object]
    on_request: OnRequest


@overload
def run(instruction: FilePath | None = None, *, output_type: type[T], **options: Unpack[Options]) -> Result[T]: ...
@overload
def run(
    instruction: FilePath | None = None, *, output_type: object = None, **options: Unpack[Options]
) -> Result[Any]: ...
def run(instruction: FilePath | None = None, *, output_type: object = None, **options: Unpack[Options]) -> Result[Any]:
    """Runs an agent to its end. A `str` instruction is always the text itself, and a `Path` is a file.

    Raises `ConfigError` if the settings are wrong, and whatever a callback raises. Telemetry goes to stderr.
    """
    return wait_for(partial(_run, instruction, output_type, options))


@overload
async def arun(
    instruction: FilePath | None = None, *, output_type: type[T], **options: Unpack[Options]
) -> Result[T]: ...
@overload
async def arun(
    instruction: FilePath | None = None, *, output_type: object = None, **options: Unpack[Options]
) -> Result[Any]: ...
async def arun(
    instruction: FilePath | None = None, *, output_type: object = None, **options: Unpack[Options]
) -> Result[Any]:
    """`run`, for asyncio. Cancelling it kills the agent and all that it started."""
    return await _run(instruction, output_type, options, call_here)


async def _run(
    instruction: FilePath | None, output_type: object, options: Options, call_back: CallBack[Any]
) -> Result[Any]:
    _check(options)
    tools = None
    if functions := options.get("tools"):
        from agentd.app.library.functions import LocalTools

        tools = LocalTools(functions)
    wanted = None if output_type is None else OutputType(output_type)
    host_code = HostCode(tools, options.get("on_event"), options.get("on_request"), call_back)
    order = Order(
        files=paths_of(options.get("config") or ()),
        settings=_settings(instruction, options),
        servers=[_server(name, target) for name, target in options.get("mcp", {}).items()],
        workflow=options.get("workflow"),
        inputs=dict(options.get("inputs") or {}),
        attachments=_attachments(options.get("attachments") or ()),
        output_schema=wanted.schema if wanted else None,
        tools=tools.offers if tools else [],
        wants_events=host_code.on_event is not None,
        decides=host_code.on_request is not None,
    )
    result = await supervise(order, host_code)
    return wanted.applied_to(result) if wanted else result


def _check(options: Options) -> None:
    """Raises `TypeError` for the slips that would otherwise show only late in a run, or obscurely."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name in ("on_event", "on_request"):
        if (callback := options.get(name)) is not None and not callable(callback):
            raise TypeError(f"{name} must be a function")
    for name in ("tools", "attachments"):
        if callable(given := options.get(name)) or isinstance(given, str | bytes | os.PathLike):
            raise TypeError(f"{name} must be a list")


def _settings(instruction: FilePath | None, options: Options) -> dict[str, Any]:
    named = {
        "agent.instruction": instruction and {"text" if isinstance(instruction, str) else "file": instruction},
        "intelligence.endpoints": options.get("intelligence"),
        "intelligence.model": options.get("model"),
        "intelligence.token": options.get("token"),
        "lifecycle.run_id": options.get("run_id"),
    }
    return {**options.get("settings", {}), **{path: value for path, value in named.items() if value is not None}}


def _server(name: str, target: str | Sequence[FilePath]) -> dict[str, object]:
    if isinstance(target, str):
        return {"name": name, "endpoint": target}
    return {"name": name, "command": target[0] if target else None, "args": target[1:]}


def _attachments(given: Sequence[FilePath] | Mapping[str, bytes]) -> dict[str, bytes | None]:
    return dict(given) if isinstance(given, Mapping) else dict.fromkeys(paths_of(given))
