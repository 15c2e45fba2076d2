"""The workflows that an instance can run: the operator's, and those that its model has defined."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace
from pydantic import ValidationError

from agentd.base.effects import DefineWorkflow, Grant, only
from agentd.base.events import Defined, Limits, Rules
from agentd.base.messages import ToolSpec
from agentd.base.values import Json, as_text
from agentd.config.origin import Origin, sourced
from agentd.config.secrets import mentions_secret
from agentd.config.validation import describe, problem_at
from agentd.runtime.settings import Settings
from agentd.tools.policy import RESOURCES
from agentd.workflow.checks import check
from agentd.workflow.definition import Workflow, one_agent, recorded
from agentd.workflow.step import Step
from agentd.workflow.steps.models import AgentStep

MOST_DEFINED = 100
LARGEST_DEFINED = 2**18
_NEEDS = {
    "memory.get": "memory_get",
    "memory.list": "memory_get",
    "memory.set": "memory_set",
    "memory.delete": "memory_set",
    "human": "ask_human",
    "subscribe": "subscribe",
    "workflow": "workflow_run",
}
"""In a model's workflow, these kinds need the control tool that does the same."""
_OPERATORS_ONLY = {"http", "event", "signal", "join", "workflow.signal", "workflow.cancel"}
"""They reach the network or other runs, which no grant covers."""


@dataclass(frozen=True)
class Entry:
    workflow: Workflow
    rules: Rules


class Library:
    def __init__(self, settings: Settings, instruction: str) -> None:
        """With no workflows, the instruction is the job. With some, it is their agents' standing policy."""
        self._settings = settings
        self._rules = Rules(
            Limits(**settings.limits.run.model_dump()),
            settings.limits.tool_result_bytes,
            settings.control_tools,
            settings.agent.approval_timeout,
            vars=settings.vars,
            policy=instruction if settings.workflows else "",
            verify=settings.agent.verify and settings.agent.verify.source,
            is_bare=not settings.workflows,
        )
        workflows = settings.workflows or (recorded(one_agent("job", {"kind": "once"}, instruction)),)
        self.entries = {workflow.name: _entry(workflow, self._rules) for workflow in workflows}

    @classmethod
    def for_replay(cls, settings: Settings, defined: Defined) -> Entry | None:
        """Today's version of a run's definition. What the settings cannot supply is taken from the run."""
        instruction = settings.agent.instruction
        if defined.rules.by_model or (defined.rules.is_bare and not (instruction and instruction.text)):
            return Entry(recorded(defined.workflow), defined.rules)
        text = (instruction.text or defined.rules.policy) if instruction else ""
        return cls(settings, text).entries.get(defined.workflow["name"])

    def define(self, effect: DefineWorkflow) -> Entry:
        """Checks a model's workflow, but does not add it. Raises `ValueError`, with words for the model."""
        text = as_text(effect.definition)
        if self._settings.security.workflows.immutable:
            raise ValueError("Workflows cannot be changed here.")
        if len(text) > LARGEST_DEFINED:
            raise ValueError("The definition is over the limit of 256 KiB.")
        if mentions_secret(text):
            raise ValueError("A workflow of yours can name no secret.")
        raw = sourced(effect.definition, Origin())
        try:
            workflow = Workflow.model_validate(raw)
        except ValidationError as error:
            raise ValueError(" ".join(describe(raw, error.errors()))) from None
        servers = [server.name for server in self._settings.mcp.servers]
        manual = [spec.name for spec in self.runnable()]
        found = [*check(workflow, servers or None, manual, {}), *self._overreach(workflow, effect)]
        if found:
            raise ValueError(" ".join(problem_at(raw, *problem) for problem in found))
        tools = tuple(name for name in effect.control_tools if name in self._rules.control_tools)
        rules = replace(
            self._rules, vars={}, verify=None, grant=effect.grant, control_tools=tools, by_model=True, is_bare=False
        )
        return _entry(workflow, rules)

    def runnable(self, but: str = "") -> tuple[ToolSpec, ...]:
        """The workflows that a model may start."""
        workflows = (entry.workflow for name, entry in self.entries.items() if name != but)
        return tuple(ToolSpec(w.name, w.description, w.inputs.schema_ or {}) for w in workflows if w.manual_start)

    def reach(self, names: list[str]) -> Iterator[tuple[Step, Grant | None]]:
        """Each step that starting these workflows could lead to, with the tools that it holds."""
        for name in (queue := list(names)):
            entry = self.entries.get(name)
            for _, step in entry.workflow.walk() if entry else ():
                assert entry is not None
                onward = [other for _, noun, other in step.mentions() if noun == "workflow"]
                if isinstance(step, AgentStep) and "workflow_run" in step.control_tools(entry.rules.control_tools):
                    onward += [spec.name for spec in self.runnable()]
                queue += [other for other in dict.fromkeys(onward) if other not in queue]
                yield step, grant_of(step, entry.rules)

    def _overreach(self, workflow: Workflow, effect: DefineWorkflow) -> Iterator[tuple[tuple[str, ...], str]]:
        existing = self.entries.get(workflow.name)
        if existing and not (existing.rules.by_model and existing.rules.grant == effect.grant):
            yield ("name",), "is taken by a workflow that is not yours."
        if not existing and sum(entry.rules.by_model for entry in self.entries.values()) >= MOST_DEFINED:
            yield (), f"There are already {MOST_DEFINED} defined workflows, which is the limit."
        for field, most in self._settings.limits.run.model_dump().items():
            if (getattr(workflow.limits, field) or 0) > most:
                yield ("limits", field), f"may be at most {most}."
        for place, step in workflow.walk():
            is_held = _NEEDS.get(step.kind) in (None, *effect.control_tools)
            if step.kind in _OPERATORS_ONLY or not is_held:
                yield (*place, "kind"), f"{step.kind} is beyond what you may use."
            if getattr(step, "priority", None) == "high":
                yield (*place, "priority"), "high is the operator's to give."
        if workflow.priority == "high":
            yield ("priority",), "high is the operator's to give."


def grant_of(step: Step, rules: Rules) -> Grant | None:
    """The tools that a step holds, if it holds any."""
    if isinstance(step, AgentStep):
        return rules.grant + step.narrowing
    server: Json = getattr(step, "server", None)
    return server and (*rules.grant, only(server, getattr(step, "tool", RESOURCES)))


def _entry(workflow: Workflow, rules: Rules) -> Entry:
    return Entry(workflow, replace(rules, limits=workflow.limits.over(rules.limits), priority=workflow.priority))
