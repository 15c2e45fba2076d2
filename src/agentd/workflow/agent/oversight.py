"""The control tools `work_status` and `work_cancel`, by which an agent sees and stops what it has started.

That is its own subagents, and the runs that it did not wait for. It can name nothing else.
"""

from msgspec.structs import replace

from agentd.base.effects import AwaitRun, CancelRun, ReadRunStatus
from agentd.base.errors import suggest
from agentd.base.messages import ToolSpec
from agentd.base.outcomes import Joined, ToolOutput
from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.workflow.agent.delegation import told
from agentd.workflow.agent.specs import TEXT, spec
from agentd.workflow.agent.subagents import Subagent
from agentd.workflow.agent.toolbox import Toolbox

_MOST_LISTED = 50
_PREVIEW = 60

STATUS = spec(
    "work_status",
    "List the subagents and runs that you started. With id, get one's result, and with wait, wait for it.",
    {},
    {"id": TEXT, "wait": {"type": "boolean"}},
)
CANCEL = spec("work_cancel", "Stop a subagent or a run that you started.", {"id": TEXT})


def describe(tool: ToolSpec, toolbox: Toolbox) -> ToolSpec | None:
    """Only to an agent that can start something."""
    held = toolbox.control_tools
    can_run = "workflow_run" in held and (toolbox.workflows or "workflow_define" in held)
    if not (can_run or (toolbox.subagents is not None and "subagent_run" in held)):
        return None
    return replace(tool, idle=not (toolbox.started_runs or _subagents(toolbox)))


async def status(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    if (wanted := arguments.get("id")) is None:
        return ToolOutput(await _listing(toolbox, name))
    waits = arguments.get("wait", False)
    if subagent := _subagent_or_run(toolbox, wanted):
        if not (waits or toolbox.cx.remember(name, lambda: subagent.state != "running")):
            return ToolOutput(f"{wanted} is running.")
        return told(subagent, await subagent.answer(toolbox.cx.remember(f"{name}+asked", lambda: subagent.asked)))
    if not waits and (run := await toolbox.inline(f"{name}+status", ReadRunStatus(wanted)))["is_live"]:
        return ToolOutput(f"{wanted} is {run['status']}.")
    return told_of_run(await toolbox.cx.await_run(name, AwaitRun(wanted), toolbox.replay_policy.always_repeats))


async def cancel(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    if subagent := _subagent_or_run(toolbox, wanted := arguments["id"]):
        was_live = await subagent.cancel(toolbox.cx, name)
    else:
        was_live = (await toolbox.inline(name, CancelRun(wanted)))["cancelled"]
    return ToolOutput("Cancelled. A call that it was making may have run." if was_live else "It had already ended.")


def told_of_run(end: Joined) -> ToolOutput:
    if end.status != "completed":
        return ToolOutput(f"The run ended as {end.status}: {end.error}", error="failed")
    return ToolOutput(as_text(end.output))


async def _listing(toolbox: Toolbox, name: str) -> str:
    """The latest of each sort. A subagent's state is recorded, since a resume comes here with it further on."""
    subagents, runs = list(_subagents(toolbox).values()), list(toolbox.started_runs.items())
    lines = list(toolbox.cx.remember(name, lambda: list(map(_line_of, subagents[-_MOST_LISTED:]))))
    for place, (run, workflow) in enumerate(runs[-_MOST_LISTED:], 1):
        found = await toolbox.inline(f"{name}+status{place}", ReadRunStatus(run))
        lines.append(f"{run}, {found['status']}: {workflow}")
    if max(len(subagents), len(runs)) > _MOST_LISTED:
        lines.append("Earlier ones are left out.")
    return "\n".join(lines) or "You have started nothing."


def _line_of(subagent: Subagent) -> str:
    return f"{subagent.id}, {subagent.state}: {clip(subagent.order.instruction, _PREVIEW)}"


def _subagents(toolbox: Toolbox) -> dict[str, Subagent]:
    """A `sync` one is over before the model's next turn."""
    members = toolbox.subagents.members if toolbox.subagents else {}
    return {name: each for name, each in members.items() if each.order.mode != "sync"}


def _subagent_or_run(toolbox: Toolbox, wanted: str) -> Subagent | None:
    """`None` for a run. Raises `ValueError` if the agent did not start it."""
    subagents = _subagents(toolbox)
    if wanted not in subagents and wanted not in toolbox.started_runs:
        hint = suggest(wanted, [*subagents, *toolbox.started_runs])
        raise ValueError(f"You started nothing with the id {clip(wanted, 100)!r}. {hint}")
    return subagents.get(wanted)
