"""The control tools: the only ones that agentd itself offers a model. Every word here costs tokens."""

from functools import partial

from msgspec.structs import asdict, replace

from agentd.base.effects import AwaitRun, CallPeer, DefineWorkflow, ReadResource, ReadSkill, StartRun
from agentd.base.errors import suggest
from agentd.base.messages import ToolSpec
from agentd.base.outcomes import ToolOutput
from agentd.base.text import clip
from agentd.base.units import parse_duration, show_duration
from agentd.base.values import Json, as_text, digest_of
from agentd.workflow import peers, people
from agentd.workflow.agent import delegation, oversight, plan, search
from agentd.workflow.agent.keeping import KEEPING_TOOLS
from agentd.workflow.agent.keys import keyed
from agentd.workflow.agent.specs import TEXT, spec
from agentd.workflow.agent.toolbox import ControlTool, Toolbox, always, value_for_model
from agentd.workflow.calling import names_from
from agentd.workflow.context import Context
from agentd.workflow.definition import one_agent

_MAP = {"type": "object"}
_WAIT = {"type": "boolean", "description": "With false, get its id at once."}


_SLEEP = spec("sleep", "Wait for a duration, such as 30s or 5m.", {"duration": TEXT})


async def _sleep(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    seconds = parse_duration(arguments["duration"])
    await toolbox.cx.sleep(name, seconds)
    toolbox.repetition.reset()
    return ToolOutput(f"Slept for {show_duration(seconds)}.")


_RESULT_READ = spec(
    "result_read", "Read more of a result that was cut.", {"id": TEXT}, {"offset": {"type": "integer", "minimum": 0}}
)


def _describe_result_read(toolbox: Toolbox) -> ToolSpec:
    return replace(_RESULT_READ, idle=not toolbox.pager)


async def _result_read(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    return ToolOutput(toolbox.pager.page(arguments["id"], int(arguments.get("offset", 0))))


def _describe_resource_read(toolbox: Toolbox) -> ToolSpec | None:
    if not toolbox.catalogue.resource_servers:
        return None
    server = {**TEXT, "enum": list(toolbox.catalogue.resource_servers)}
    return spec("resource_read", "Read a resource. Without uri, list them.", {"server": server}, {"uri": TEXT})


async def _resource_read(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    effect = ReadResource(arguments["server"], arguments.get("uri"), toolbox.grant)
    return await toolbox.cx.perform(name, effect, ToolOutput)


def _describe_ask_human(toolbox: Toolbox) -> ToolSpec | None:
    if not toolbox.catalogue.can_ask:
        return None
    return spec("ask_human", "Ask a person, if you cannot go on without them.", {"question": TEXT})


async def _ask_human(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    decision = await people.ask(toolbox.cx, name, arguments["question"])
    if decision.verdict != "approved":
        return ToolOutput(f"There is no answer: {people.why_not_granted(decision)}.", error="failed")
    return ToolOutput("Yes." if decision.value is True else as_text(decision.value))


def _describe_workflow_run(toolbox: Toolbox) -> ToolSpec | None:
    """An agent that can define workflows is given no closed list of them, which would have to change."""
    may_grow = "workflow_define" in toolbox.control_tools
    if not (toolbox.workflows or may_grow):
        return None
    lines = [
        f"{each.name}: {each.description} {f'Inputs: {as_text(each.schema)}' if each.schema else ''}".strip(": ")
        for each in toolbox.workflows.values()
    ]
    description = "\n".join(["Run a workflow and get its output.", *lines])
    name = TEXT if may_grow else {**TEXT, "enum": list(toolbox.workflows)}
    optional = {"inputs": _MAP} | ({"wait": _WAIT} if oversight.STATUS.name in toolbox.control_tools else {})
    return replace(spec("workflow_run", description, {"name": name}, optional), idle=not toolbox.workflows)


def _start_of(toolbox: Toolbox, name: str, arguments: Json) -> StartRun:
    if (wanted := arguments["name"]) not in toolbox.workflows:
        raise ValueError(f"You have no workflow named {clip(wanted, 100)!r}. {suggest(wanted, toolbox.workflows)}")
    waits = arguments.get("wait") is not False or oversight.STATUS.name not in toolbox.control_tools
    return StartRun(wanted, arguments.get("inputs", {}), chosen=True, owned=waits)


async def _workflow_run(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    cx, names = toolbox.cx, names_from(name)
    _, outcome = await toolbox.approvals.attempt(names, start := _start_of(toolbox, name, arguments))
    if isinstance(outcome, ToolOutput):
        return outcome
    run = value_for_model(outcome)
    if not start.owned:
        toolbox.started_runs[run] = start.workflow
        return ToolOutput(f"Started {run}.")
    wait = AwaitRun(run, owned=True)
    return oversight.told_of_run(await cx.await_run(next(names), wait, toolbox.replay_policy.always_repeats))


_WORKFLOW_DEFINE = spec(
    "workflow_define",
    "Define or replace a workflow of your own. steps maps an id to {kind, depends_on, ...}. It needs a start "
    "(manual, loop {interval}, schedule {cron}) and a finish. Other kinds: agent {instruction}, "
    "mcp.tool {server, tool, args}, sleep {duration}. Text may hold {{inputs.X}} and {{steps.ID.output}}.",
    {"name": TEXT, "steps": _MAP},
    {"description": TEXT},
)


async def _workflow_define(toolbox: Toolbox, name: str, definition: Json) -> ToolOutput:
    if "limits" in definition:
        raise ValueError("Leave out limits: each run has yours. An agent step may narrow them.")
    effect = DefineWorkflow(definition | _inherited(toolbox.cx), toolbox.grant, toolbox.control_tools)
    if (await toolbox.inline(name, effect))["manual"]:
        toolbox.workflows[definition["name"]] = ToolSpec(definition["name"], definition.get("description", ""), {})
    return ToolOutput(f"The workflow {definition['name']} is defined.")


def _inherited(cx: Context) -> dict[str, Json]:
    """An agent's workflow has its tightest limits, and no higher a priority."""
    limits = asdict(cx.node.tightest_limits())
    del limits["uncached_tokens"]  # It is no setting: any run without `tokens` has it.
    return {"limits": limits} | ({"priority": "low"} if cx.priority == "low" else {})


def _describe_subscribe(toolbox: Toolbox) -> ToolSpec | None:
    if not toolbox.catalogue.resource_servers:
        return None
    fields = {"server": {**TEXT, "enum": list(toolbox.catalogue.resource_servers)}, "uri": TEXT, "instruction": TEXT}
    return spec("subscribe", "Have an agent follow an instruction whenever a resource changes.", fields)


async def _subscribe(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    server, uri = arguments["server"], arguments["uri"]
    probe = await toolbox.cx.perform(f"{name}+read", ReadResource(server, uri, toolbox.grant), ToolOutput)
    if probe.error:
        return probe
    label = digest_of([server, uri, toolbox.grant], 8)
    start = {"kind": "subscribe", "server": server, "uri": uri}
    await _workflow_define(toolbox, name, one_agent(f"subscription-{label}", start, arguments["instruction"]))
    return ToolOutput(f"Subscribed to {uri}.")


def _describe_delegate(toolbox: Toolbox) -> ToolSpec | None:
    if not (known := toolbox.catalogue.peers):
        return None
    description = _listing("Give a task to another agent, and get its answer.", known)
    return spec("delegate", description, {"peer": {**TEXT, "enum": list(known)}, "objective": TEXT})


def _task_of(toolbox: Toolbox, name: str, arguments: Json) -> CallPeer:
    parts = ({"text": arguments["objective"]},)
    return keyed(toolbox.cx, name, CallPeer(arguments["peer"], "send", "", parts, chosen=True))


async def _delegate(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    call = _task_of(toolbox, name, arguments)
    return await peers.delegate(toolbox.cx, name, call, toolbox.replay_policy, toolbox.approvals)


def _describe_skill_read(toolbox: Toolbox) -> ToolSpec | None:
    if not (known := toolbox.catalogue.skills):
        return None
    description = _listing("Read a skill's instructions before a task that it fits, or a file that they name.", known)
    return spec("skill_read", description, {"name": {**TEXT, "enum": list(known)}}, {"file": TEXT})


async def _skill_read(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    return ToolOutput(await toolbox.inline(name, ReadSkill(arguments["name"], arguments.get("file"))))


def _listing(heading: str, descriptions: dict[str, str]) -> str:
    return "\n".join([heading, *(f"{name}: {text}".strip(": ") for name, text in descriptions.items())])


CONTROL_TOOLS = {
    "sleep": ControlTool(always(_SLEEP), _sleep, is_an_aside=True),
    "subagent_run": ControlTool(always(delegation.RUN), delegation.run),
    "subagent_send": ControlTool(delegation.describe_send, delegation.send),
    "result_read": ControlTool(_describe_result_read, _result_read, read_only=True),
    "tool_search": ControlTool(search.describe, search.run, read_only=True),
    "resource_read": ControlTool(_describe_resource_read, _resource_read, read_only=True),
    "ask_human": ControlTool(_describe_ask_human, _ask_human, is_an_aside=True),
    "workflow_run": ControlTool(_describe_workflow_run, _workflow_run, call_of=_start_of),
    "delegate": ControlTool(_describe_delegate, _delegate, call_of=_task_of),
    "skill_read": ControlTool(_describe_skill_read, _skill_read, read_only=True),
    "workflow_define": ControlTool(always(_WORKFLOW_DEFINE), _workflow_define),
    "subscribe": ControlTool(_describe_subscribe, _subscribe),
    **KEEPING_TOOLS,
    "plan": ControlTool(always(plan.SPEC), plan.write, is_an_aside=True),
    "work_status": ControlTool(partial(oversight.describe, oversight.STATUS), oversight.status, is_an_aside=True),
    "work_cancel": ControlTool(partial(oversight.describe, oversight.CANCEL), oversight.cancel),
}
