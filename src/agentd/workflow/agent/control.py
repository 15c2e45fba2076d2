"""The control tools: the only ones that agentd itself offers a model. Every word here costs tokens."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agentd.base.effects import ReadResource, ToolOutput
from agentd.base.messages import ToolSpec
from agentd.base.units import parse_duration, show_duration
from agentd.base.values import Json

if TYPE_CHECKING:
    from agentd.workflow.agent.toolbox import Toolbox

Describer = Callable[["Toolbox"], ToolSpec | None]
"""Gives `None` while the tool can be of no use."""
Handler = Callable[["Toolbox", str, Json], Awaitable[ToolOutput]]
"""Raises `ValueError` to refuse the call."""

_TEXT = {"type": "string"}


def spec(name: str, description: str, required: dict[str, Json], optional: Json = None) -> ToolSpec:
    schema = {"type": "object", "properties": required | (optional or {}), "required": list(required)}
    return ToolSpec(name, description, schema)


@dataclass(frozen=True)
class ControlTool:
    """`handle` takes the toolbox, the call's name in the journal, and the checked arguments."""

    describe: Describer
    handle: Handler
    read_only: bool = False


FINISH_STATUSES = ["completed", "partial", "refused"]
FINISH = spec(
    "finish",
    "End the task, with its result.",
    {"status": {**_TEXT, "enum": FINISH_STATUSES}, "output": _TEXT},
)


def _describe_sleep(toolbox: "Toolbox") -> ToolSpec:
    return spec("sleep", "Wait for a duration, such as 30s or 5m.", {"duration": _TEXT})


async def _sleep(toolbox: "Toolbox", name: str, arguments: Json) -> ToolOutput:
    seconds = parse_duration(arguments["duration"])
    await toolbox.cx.sleep(name, seconds)
    toolbox.repetition.reset()
    return ToolOutput(f"Slept for {show_duration(seconds)}.")


def _describe_result_read(toolbox: "Toolbox") -> ToolSpec | None:
    if not toolbox.shelf:
        return None
    offset = {"type": "integer", "minimum": 0}
    return spec("result_read", "Read more of a result that was cut.", {"id": _TEXT}, {"offset": offset})


async def _result_read(toolbox: "Toolbox", name: str, arguments: Json) -> ToolOutput:
    return ToolOutput(toolbox.shelf.page(arguments["id"], int(arguments.get("offset", 0))))


def _describe_resource_read(toolbox: "Toolbox") -> ToolSpec | None:
    if not toolbox.resource_servers:
        return None
    server = {**_TEXT, "enum": list(toolbox.resource_servers)}
    return spec(
        "resource_read", "Read a resource. Without uri, list them.", {"server": server}, {"uri": _TEXT}
    )


async def _resource_read(toolbox: "Toolbox", name: str, arguments: Json) -> ToolOutput:
    effect = ReadResource(arguments["server"], arguments.get("uri"), toolbox.grant)
    return await toolbox.cx.perform(name, effect, ToolOutput)


CONTROL_TOOLS = {
    "sleep": ControlTool(_describe_sleep, _sleep),
    "result_read": ControlTool(_describe_result_read, _result_read, read_only=True),
    "resource_read": ControlTool(_describe_resource_read, _resource_read, read_only=True),
}
