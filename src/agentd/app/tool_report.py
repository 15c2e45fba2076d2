"""What each agent may call, and which of those calls wait for a person, as far as the settings alone can say."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from agentd.app.inspection import Inspection
from agentd.base.effects import ListTools
from agentd.base.outcomes import Failure, Tool
from agentd.runtime.definitions.registry import Entry, WorkflowRegistry
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.settings.root import Settings
from agentd.tools import policy
from agentd.tools.rules import names_tool
from agentd.tools.settings import Tag
from agentd.workflow.steps.models import AgentStep

Approval = Literal["no", "yes", "depends", "denied"]
_OUTCOMES: dict[str, Approval] = {"allow": "no", "ask": "yes", "deny": "denied"}
_VERBS = {"allow": "allows it", "ask": "asks", "deny": "denies it"}


class ToolInfo(msgspec.Struct):
    """A tool that an agent holds. `why` has each setting that bears on its `approval`, in order."""

    name: str
    description: str
    hints: list[str]
    tags: list[Tag]
    approval: Approval
    why: list[str]


class AgentInfo(msgspec.Struct):
    """An agent step, and what it holds. With a `problem`, it could not start."""

    workflow: str
    step: str
    tools: list[ToolInfo]
    control_tools: list[str]
    problem: str | None = None


def agents_of(inspection: Inspection) -> list[AgentInfo]:
    registry = WorkflowRegistry(inspection.settings, "")
    validator = Validator(inspection.gate, registry, inspection.log)
    return [
        _agent(inspection, validator, entry, str(place[-1]), step)
        for entry in registry.entries.values()
        for place, step in entry.workflow.walk()
        if isinstance(step, AgentStep)
    ]


def _agent(inspection: Inspection, validator: Validator, entry: Entry, name: str, step: AgentStep) -> AgentInfo:
    settings, workflow = inspection.settings, entry.workflow.name
    grant, control = entry.config.grant + step.narrowing, step.control_tools(entry.config.control_tools)
    found = validator.catalogue(ListTools(grant, "workflow_run" in control, "delegate" in control), workflow)
    if isinstance(found, Failure):
        return AgentInfo(workflow, name, [], [], found.message)
    tags, held = inspection.gate.tags(grant), [*found.tools, *map(policy.resource_reader, found.resource_servers)]
    tools = [_server_tool(tool, tags[f"{tool.server}.{tool.name}"], settings) for tool in held]
    reach = {"workflow_run": [each.name for each in found.workflows], "delegate": list(found.peers)}
    for tool, targets in reach.items():
        if targets:
            verdict = _approval(tool, policy.approves(settings.agent.approve, tool), False, settings)
            tools.append(ToolInfo(tool, ", ".join(targets), [], [], *verdict))
    shown_above = {*reach, policy.RESOURCES, *(() if found.skills else ["skill_read"])}
    return AgentInfo(workflow, name, tools, [each for each in control if each not in shown_above])


def _server_tool(tool: Tool, tags: set[Tag], settings: Settings) -> ToolInfo:
    name, unknown = f"{tool.server}.{tool.name}", settings.security.destinations.unknown
    hints = {"read-only": tool.read_only, "destructive": tool.destructive, "idempotent": tool.idempotent}
    shown = ["read-only"] if tool.read_only else [hint for hint, holds in hints.items() if holds]
    if tool == policy.resource_reader(tool.server):  # No rule and no person is asked about a read.
        return ToolInfo(name, "Reads the server's resources.", shown, sorted(tags), "no", [])
    takes_text = bool(tool.schema.get("properties") or tool.schema.get("additionalProperties"))
    is_checked = unknown != "allow" and takes_text and bool(tags & {"egress", "untrusted_input"})
    verdict = _approval(name, policy.needs_approval(tool, settings.agent.approve), is_checked, settings)
    return ToolInfo(name, tool.description, shown, sorted(tags), *verdict)


def _approval(name: str, is_listed: bool, is_checked: bool, settings: Settings) -> tuple[Approval, list[str]]:
    """It follows `authorize`. `is_checked` says that the call's destinations are."""
    ways = list(_ways(name, is_listed, is_checked, settings))
    outcomes = {outcome for outcome, _ in ways if outcome}
    return outcomes.pop() if len(outcomes) == 1 else "depends", [why for _, why in ways if why]


def _ways(name: str, is_listed: bool, is_checked: bool, settings: Settings) -> Iterator[tuple[Approval | None, str]]:
    """Each outcome that a call can have, and why. One that comes only after untrusted text is only named."""
    for number, rule in enumerate(settings.agent.rules):
        if not names_tool(rule, name):
            continue
        place, condition = f"agent.rules[{number}]", f" when {rule.when.source}" if rule.when else ""
        if rule.max_calls is not None:
            yield "denied", f"{place} allows at most {rule.max_calls:,} in a run{condition}"
        if rule.then:
            reason = f" ({rule.reason})" if rule.reason else ""
            yield _OUTCOMES[rule.then], f"{place} {_VERBS[rule.then]}{condition}{reason}"
            if not rule.when:
                return
    yield ("yes", "agent.approve asks") if is_listed else ("no", "")
    if is_checked:
        asks = settings.security.destinations.unknown == "ask"
        yield None, f"an address of unknown origin {'asks' if asks else 'is denied'}"
