"""Checks that need the servers' tool lists: names that match, arguments that fit, and no trifecta."""

from collections.abc import Iterator

from msgspec.structs import replace

from agentd.base.effects import CallTool, Catalogue, Failure, ListTools, ReadResource, ToolOutput
from agentd.base.events import Rules
from agentd.base.values import Json
from agentd.runtime.library import Entry, Library, grant_of
from agentd.runtime.settings import Settings
from agentd.telemetry.log import Log
from agentd.tools.gate import Gate
from agentd.tools.policy import is_wildcard
from agentd.tools.settings import Tag
from agentd.workflow.step import Step
from agentd.workflow.steps.models import REACHING, AgentStep


class Vetting:
    def __init__(self, gate: Gate, library: Library, log: Log) -> None:
        self._gate = gate
        self._library = library
        self._log = log

    def catalogue(self, effect: ListTools, workflow: str) -> Catalogue | Failure:
        """What an agent of that workflow holds. `workflow_run` carries the tags of all that it can reach."""
        runnable = self._library.runnable(but=workflow) if effect.workflows else ()
        tags: set[Tag] = set()
        for step, grant in self._library.reach([spec.name for spec in runnable]):
            tags.update(*self._gate.tags(grant).values() if grant is not None else ())
            tags.update(["egress"] if step.kind == "http" else [])
        found = self._gate.catalogue(effect.grant, {"workflow_run": tags})
        return replace(found, workflows=runnable) if isinstance(found, Catalogue) else found

    def settings_problems(self, settings: Settings) -> Iterator[str]:
        agent = settings.agent
        yield from self._unmatched("agent.tools.allow", agent.tools.allow)
        yield from self._unmatched("agent.tools.deny", agent.tools.deny)
        yield from self._unmatched("agent.approve", agent.approve_globs)
        for server in settings.mcp.servers:
            yield from self._unmatched("tags", [f"{server.name}.{each}" for each in server.tags])
            yield from self._unmatched("annotations", [f"{server.name}.{each}" for each in server.annotations])
        for entry in self._library.entries.values():
            named = f"workflow {entry.workflow.name}, " if settings.workflows else None
            yield from (f"{named}{at}: {text}" if named else text for at, text in self.problems(entry))
        if agent.verify:
            rules = next(iter(self._library.entries.values())).rules
            yield from (f"agent.verify: {text}" for text in self._refusals(agent.verify, rules))

    def problems(self, entry: Entry) -> Iterator[tuple[str, str]]:
        for place, step in entry.workflow.walk():
            yield from ((f"step {place[-1]}", text) for text in self._step_problems(step, entry))

    def _step_problems(self, step: Step, entry: Entry) -> Iterator[str]:
        if (grant := grant_of(step, entry.rules)) is None:
            return
        may_run = False
        if isinstance(step, AgentStep):
            may_run = "workflow_run" in step.control_tools(entry.rules.control_tools)
            yield from self._unmatched("tools", [each for each in step.tools or () if each not in REACHING])
            yield from self._refusals(step.verify, entry.rules) if step.verify else ()
        else:
            yield from self._refusals(step, entry.rules)
        if isinstance(found := self.catalogue(ListTools(grant, may_run), entry.workflow.name), Failure):
            yield found.message

    def _refusals(self, call: Json, rules: Rules) -> Iterator[str]:
        """What the gate would say to a step or a `verify`. Arguments are checked if they are constant."""
        connection = self._gate.connections.get(call.server)
        if connection is None:
            yield f"no server is named {call.server!r}."
        if connection is None or not connection.has_connected:
            return
        if getattr(call, "kind", None) in ("subscribe", "wait") and not connection.can_subscribe:
            yield f"{call.server} does not offer subscriptions."
        if not hasattr(call, "tool"):
            refusal = self._gate.refusal(ReadResource(call.server, None, rules.grant))
        else:
            is_constant = not call.args.holes and isinstance(call.args.source, dict)
            effect = CallTool(call.server, call.tool, call.args.source if is_constant else {}, "", rules.grant)
            refusal = self._gate.refusal(effect, check_arguments=is_constant)
        if isinstance(refusal, ToolOutput):
            yield refusal.text

    def _unmatched(self, key: str, patterns: Json) -> Iterator[str]:
        """A name that matches no tool is a typo. A wildcard that matches none may be a precaution."""
        for pattern in patterns:
            if hint := self._gate.unmatched(pattern):
                problem = f"{key}: {pattern!r} matches no tool. {hint}"
                if is_wildcard(pattern):
                    self._log.warn("config.warning", problem=problem)
                else:
                    yield problem
