"""Checks that need the servers' tool lists: names that match, arguments that fit, and no trifecta."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec.structs import replace

from agentd.base.effects import CallTool, Grant, ListTools, only
from agentd.base.events import RunConfig
from agentd.base.messages import ToolSpec
from agentd.base.outcomes import Catalogue, Failure
from agentd.base.values import Json
from agentd.runtime.definitions.registry import Entry, WorkflowRegistry, grant_of
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.gate import Gate
from agentd.tools.policy import RESOURCES, is_granted, is_wildcard, resource_reader, tags_of
from agentd.tools.settings import Tag
from agentd.workflow.context import StepFailed
from agentd.workflow.step import Step
from agentd.workflow.steps.calls import McpResource, NamedTool
from agentd.workflow.steps.models import REACHING, AgentStep

_PEER_TAGS: set[Tag] = {"egress"}


class Validator:
    """Checks settings and workflows against the tools that the servers really have."""

    def __init__(self, gate: Gate, registry: WorkflowRegistry, log: Log) -> None:
        self._gate = gate
        self._registry = registry
        self._log = log
        registry.checks.append(self._model_problems)

    def catalogue(self, effect: ListTools, workflow: str, allowed: tuple[str, ...] = ("*",)) -> Catalogue | Failure:
        """What an agent of that workflow holds. `workflow_run` carries the tags of all that it can reach."""
        runnable = self._registry.runnable(effect.grant) if effect.workflows else ()
        others = [entry for entry in runnable if entry.workflow.name != workflow and _is_among(entry, allowed)]
        peers = self._registry.peers if effect.peers else {}
        beyond = {"workflow_run": self._tags_within(others), "delegate": _PEER_TAGS if peers else set()}
        if isinstance(found := self._gate.catalogue(effect.grant, beyond), Failure):
            return found
        specs = (ToolSpec(w.name, w.description, w.inputs.schema_ or {}) for w in (each.workflow for each in others))
        return replace(found, workflows=tuple(specs), peers=peers, skills=self._registry.skills.descriptions)

    def settings_problems(self, settings: Settings) -> Iterator[str]:
        agent = settings.agent
        yield from self._unmatched("agent.tools.allow", agent.tools.allow)
        yield from self._unmatched("agent.tools.deny", agent.tools.deny)
        yield from self._unmatched("agent.approve", agent.approve_globs)
        for number, rule in enumerate(agent.rules):
            yield from self._unmatched(f"agent.rules[{number}].tool", rule.server_globs)
        for server in settings.mcp.servers:
            yield from self._unmatched("tags", [f"{server.name}.{each}" for each in server.tags])
            yield from self._unmatched("annotations", [f"{server.name}.{each}" for each in server.annotations])
        for entry in self._registry.entries.values():
            named = f"workflow {entry.workflow.name}, " if settings.workflows else None
            yield from (f"{named}{at}: {text}" if named else text for at, text in self._problems(entry))
        if agent.verify:
            config = next(iter(self._registry.entries.values())).config
            yield from (f"agent.verify: {text}" for text in self._call_problems(agent.verify, config))

    def _model_problems(self, entry: Entry) -> Iterator[str]:
        """One model wrote all of its steps, so they count as one agent."""
        yield from (f"{place}: {text}" for place, text in self._problems(entry))
        found = self._gate.catalogue(entry.config.grant, {entry.workflow.name: self._tags_within([entry])})
        if isinstance(found, Failure):
            yield found.message

    def _tags_within(self, entries: list[Entry]) -> set[Tag]:
        tags: set[Tag] = set()
        for step, config in self._registry.reach(entries):
            grants = [grant_of(step, config)]
            if isinstance(step, AgentStep) and (verify := step.verify.source if step.verify else config.verify):
                grants.append((*config.grant, only(verify["server"], verify["tool"])))
            tags.update(*(each for grant in grants if grant is not None for each in self._gate.tags(grant).values()))
            if isinstance(step, McpResource) and (connection := self._gate.connections.get(step.server)):
                tags |= tags_of(RESOURCES, connection.server)  # It may offer prompts, and no resources.
            delegates = isinstance(step, AgentStep) and "delegate" in step.control_tools(config.control_tools)
            if step.reaches_outside or (delegates and self._registry.peers):
                tags.add("egress")
        return tags

    def _problems(self, entry: Entry) -> Iterator[tuple[str, str]]:
        for place, step in entry.workflow.walk():
            yield from ((f"step {place[-1]}", text) for text in self._step_problems(step, entry))

    def _step_problems(self, step: Step, entry: Entry) -> Iterator[str]:
        if (grant := grant_of(step, entry.config)) is None:
            return
        held: tuple[str, ...] = ()
        if isinstance(step, AgentStep):
            held = step.control_tools(entry.config.control_tools)
            yield from self._unmatched("tools", [each for each in step.tools or () if each not in REACHING])
            if step.verify:
                yield from self._call_problems(step.verify, entry.config)
        elif isinstance(step, NamedTool):
            yield from self._naming_problems(step, grant, entry.config)
        else:
            yield from self._call_problems(step, entry.config)
        effect = ListTools(grant, "workflow_run" in held, "delegate" in held)
        if isinstance(found := self.catalogue(effect, entry.workflow.name), Failure):
            yield found.message

    def _naming_problems(self, step: NamedTool, grant: Grant, config: RunConfig) -> Iterator[str]:
        """Until every server has answered, it is not known which tool a name means."""
        is_knowable = all(each.has_connected for each in self._gate.connections.values())
        if is_knowable and isinstance(held := self._gate.catalogue(grant), Catalogue):
            try:
                yield from self._call_problems(step.call_among(held.tools), config)
            except StepFailed as failure:
                yield f"{failure}."

    def _call_problems(self, call: Json, config: RunConfig) -> Iterator[str]:
        """What `authorize` would say to a step or a `verify`. Arguments are checked if they are constant."""
        if (connection := self._gate.connections.get(call.server)) is None:
            yield f"no server is named {call.server!r}."
            return
        if not hasattr(call, "tool"):
            if not is_granted(resource_reader(call.server), self._gate.tool_policy, config.grant):
                yield f"{call.server}.{RESOURCES} is not among the tools that may be used here."
            elif call.kind in ("subscribe", "wait") and connection.has_connected and not connection.can_subscribe:
                yield f"{call.server} does not offer subscriptions."
        elif connection.has_connected:
            is_constant = not call.args.holes and isinstance(call.args.source, dict)
            effect = CallTool(call.server, call.tool, call.args.source if is_constant else {}, "", config.grant)
            policy = self._gate.call_policy
            if (problem := policy.grant_problem(effect) or policy.secret_problem(effect)) or (
                is_constant and (problem := policy.schema_problem(effect))
            ):
                yield problem

    def _unmatched(self, key: str, patterns: Json) -> Iterator[str]:
        """A name that matches no tool is a typo. A wildcard that matches none may be a precaution."""
        for pattern in patterns:
            if hint := self._gate.unmatched(pattern):
                problem = f"{key}: {pattern!r} matches no tool. {hint}"
                if is_wildcard(pattern):
                    self._log.warn("config.warning", problem=problem)
                else:
                    yield problem


def _is_among(entry: Entry, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(entry.workflow.name, glob) for glob in globs)
