"""The control tools `subagent_run` and `subagent_send`, and how a subagent's answer is told to its parent."""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from agentd.base.effects import Narrowing, only
from agentd.base.errors import suggest
from agentd.base.events import StepEnded
from agentd.base.messages import ToolSpec
from agentd.base.outcomes import ToolOutput
from agentd.base.values import Json, as_text
from agentd.workflow.agent.specs import TEXT, spec
from agentd.workflow.agent.subagents import Order, Subagent
from agentd.workflow.agent.toolbox import Toolbox
from agentd.workflow.context import StepFailed, StepSkipped

_NAMES = {"type": "array", "items": TEXT}
RUN = spec(
    "subagent_run",
    "Give a task to a subagent with a fresh context. tools and servers narrow what it may use. "
    "sync returns its answer, async delivers it later, and warm keeps it for more messages.",
    {"instruction": TEXT},
    {"tools": _NAMES, "servers": _NAMES, "mode": {**TEXT, "enum": ["sync", "async", "warm"]}},
)
_SEND = spec("subagent_send", "Send a warm subagent a message, and get its answer.", {"id": TEXT, "message": TEXT})


async def run(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    assert toolbox.subagents is not None
    if not arguments["instruction"].strip():
        raise ValueError("The instruction is empty.")
    order = Order(
        arguments["instruction"],
        arguments.get("mode", "sync"),
        (*toolbox.grant, _narrowing(toolbox, arguments.get("tools"), arguments.get("servers"))),
        toolbox.control_tools,
        toolbox.cx.priority,
        idempotent=toolbox.replay_policy.idempotent,
        on_replay=toolbox.replay_policy.on_replay,
        model=toolbox.cx.run.config.subagent_model or toolbox.cx.model,
    )
    try:
        subagent = await toolbox.subagents.spawn(toolbox.cx, name, order)
    except StepFailed as failure:
        raise ValueError(f"No subagent was started: {failure}.") from None
    if order.mode == "async":
        return ToolOutput(f"Started {subagent.id}. Its answer will be given to you.")
    return told(subagent, await subagent.answer(1))


def describe_send(toolbox: Toolbox) -> ToolSpec | None:
    if toolbox.subagents is None or RUN.name not in toolbox.control_tools:
        return None
    return replace(_SEND, idle=not any(each.order.mode == "warm" for each in toolbox.subagents.members.values()))


async def send(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    assert toolbox.subagents is not None
    warm = {key: each for key, each in toolbox.subagents.members.items() if each.order.mode == "warm"}
    if (subagent := warm.get(arguments["id"])) is None:
        raise ValueError(f"No warm subagent has that id. {suggest(arguments['id'], warm)}")
    if not arguments["message"].strip():
        raise ValueError("The message is empty.")
    return told(subagent, await subagent.answer(subagent.send(toolbox.cx, name, arguments["message"])))


def told(subagent: Subagent, end: StepEnded) -> ToolOutput:
    if end.status == "mcp_unavailable":  # A required server ends the run, whoever found it down.
        raise StepFailed(end.error, end.status, final=end.final)
    if end.status == "skipped":  # Here and below, `on_replay` holds for the step, whoever made the call in doubt.
        raise StepSkipped
    if end.final and subagent.order.on_replay in ("fail", "ask"):
        raise StepFailed(end.error, final=True)
    output = "" if end.output is None else as_text(end.output)
    if end.status != "completed":
        return ToolOutput(f"{subagent.id} ended as {end.status}: {end.error}\n{output}".strip(), error="failed")
    return ToolOutput(output if subagent.order.mode == "sync" else f"{subagent.id} answered: {output}")


def _narrowing(toolbox: Toolbox, tools: list[str] | None, servers: list[str] | None) -> Narrowing:
    """The model names tools as it sees them. Each name must be one that it holds itself."""
    held = toolbox.tools
    known = {*(tool.server for tool in held.values()), *toolbox.catalogue.resource_servers}
    for server in servers or ():
        if server not in known:
            raise ValueError(f"You have no server named {server!r}. {suggest(server, known)}")
    globs: list[str] = []
    for pattern in tools or ():
        found = [
            t for name, t in held.items() if fnmatchcase(name, pattern) or fnmatchcase(f"{t.server}.{t.name}", pattern)
        ]
        if not found and pattern not in toolbox.control_tools:
            raise ValueError(f"You have no tool that matches {pattern!r}. {suggest(pattern, held)}")
        globs += [glob for tool in found for glob in only(tool.server, tool.name).tools or ()]
        if pattern == "resource_read":
            globs.append("*.resource_read")
    return Narrowing(None if tools is None else tuple(globs), None if servers is None else tuple(servers))
