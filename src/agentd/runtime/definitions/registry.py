"""The workflows that an instance can run: the operator's, and those that its model has defined."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace
from pydantic import ValidationError

from agentd.base.effects import DefineWorkflow, Grant, only, only_named
from agentd.base.errors import suggest
from agentd.base.events import Defined, Limits, RunConfig
from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.config.origin import Origin, sourced
from agentd.config.secrets import mentions_secret
from agentd.config.validation import describe, problem_at
from agentd.runtime.access import NotFound
from agentd.runtime.definitions.model_defined import may_define, overreach
from agentd.runtime.settings.root import Settings
from agentd.runtime.settings.skills import SkillSet
from agentd.tools.policy import RESOURCES, approves
from agentd.workflow.checks import check
from agentd.workflow.definition import Workflow, one_agent, recorded
from agentd.workflow.fields import is_template
from agentd.workflow.step import Step
from agentd.workflow.steps.calls import NamedTool
from agentd.workflow.steps.models import AgentStep
from agentd.workflow.steps.starts import Event, Signal
from agentd.workflow.templates import verbatim

CONVERSATION = "conversation"
"""The workflow whose runs are turns."""
MOST_UNCACHED_TOKENS = 5_000_000
"""For a run with no limit on tokens. A long, healthy one reads far more than this from the provider's cache."""
MOST_DEFINED = 100
LARGEST_DEFINED = 2**18


@dataclass(frozen=True)
class Entry:
    """A workflow, with the configuration that its runs start with."""

    workflow: Workflow
    config: RunConfig


class WorkflowRegistry:
    """The instance's workflows by name. It checks a model's own before it adds them."""

    def __init__(self, settings: Settings, instruction: str) -> None:
        """With no workflows and no listener, the instruction is the job. Otherwise it is every agent's policy."""
        is_job = not (settings.workflows or settings.a2a.listen)
        self.skills = settings.skills.dir or SkillSet()
        self.peers = {peer.name: peer.description for peer in settings.a2a.peers}
        self._settings = settings
        run = settings.limits.run
        self._config = RunConfig(
            Limits(**run.model_dump(), uncached_tokens=None if run.tokens else MOST_UNCACHED_TOKENS),
            settings.limits.tool_result_bytes,
            settings.control_tools,
            settings.agent.approval_timeout,
            vars=settings.vars,
            policy="" if is_job else instruction,
            verify=settings.agent.verify and settings.agent.verify.source,
            is_bare=is_job,
            subagent_breadth=settings.limits.subagents.breadth,
            subagent_burst=settings.limits.subagents.rate.burst,
            subagent_period=settings.limits.subagents.rate.period,
            search_threshold=settings.agent.tools.search_threshold,
            subagent_model=settings.agent.subagent_model or "",
            compaction_model=settings.agent.compaction_model or "",
            subagent_total=settings.limits.subagents.total,
            step_timeout=settings.limits.step_timeout,
            keep_last=settings.agent.keep_last,
        )
        workflows = [_job(instruction, settings.invocation.output_schema)] if is_job else settings.workflows
        self.entries = {workflow.name: _entry(workflow, self._config) for workflow in workflows}
        self.conversation = _conversation(settings, self._config) if settings.converses else None
        if self.conversation:
            self.entries[CONVERSATION] = self.conversation
        self.checks: list[Callable[[Entry], Iterable[str]]] = []
        """Further checks of a model's workflow, by whoever knows the servers."""

    @property
    def workflows(self) -> dict[str, Entry]:
        """All that can be started by name."""
        return {name: entry for name, entry in self.entries.items() if entry is not self.conversation}

    @property
    def manual(self) -> dict[str, Entry]:
        """The operator's own that have a `manual` start."""
        return {entry.workflow.name: entry for entry in self.runnable(()) if not entry.config.by_model}

    def named(self, name: str) -> Entry:
        """One that can be started by name. Raises `NotFound`."""
        if (entry := self.workflows.get(name)) is None:
            raise NotFound(f"no workflow is named {clip(name, 100)!r}. {suggest(name, self.workflows)}")
        return entry

    def become(self, other: "WorkflowRegistry") -> None:
        """Takes on a reloaded registry's workflows and checks, in place, since many hold this one."""
        vars(self).update(vars(other))

    @classmethod
    def for_replay(cls, settings: Settings, defined: Defined) -> Entry | None:
        """Today's version of a run's definition. What the settings cannot supply is taken from the run."""
        instruction = settings.agent.instruction
        if (
            defined.config.by_model
            or defined.config.converses
            or (defined.config.is_bare and not (instruction and instruction.text))
        ):
            return Entry(recorded(defined.workflow), defined.config)
        text = (instruction.text or defined.config.policy) if instruction else ""
        return cls(settings, text).entries.get(defined.workflow["name"])

    def for_retry(self, defined: Defined) -> Entry | None:
        """Today's version of a run's definition. A job whose instruction is not in the settings takes only limits."""
        entry = self.entries.get(defined.workflow["name"])
        if entry and entry.config.is_bare and not entry.workflow.source["steps"]["agent"]["instruction"]:
            return Entry(recorded(defined.workflow), replace(defined.config, limits=entry.config.limits))
        return entry

    def define(self, effect: DefineWorkflow) -> Entry:
        """Checks a model's workflow, and adds it. Raises `ValueError`, with words for the model."""
        entry = self._draft(effect)
        if problems := self._problems(entry):
            raise ValueError(problems)
        self.entries[entry.workflow.name] = entry
        return entry

    def restore(self, saved: Mapping[str, DefineWorkflow]) -> dict[str, str]:
        """Adds those of the model's workflows that today's settings allow, and says why not for the rest."""
        dormant = {}
        for name, effect in saved.items():
            try:
                self.entries[name] = self._draft(effect)
            except ValueError as error:
                dormant[name] = str(error)
        while True:  # They can name each other, so losing one can cost another.
            unfit = {
                name: text for name in saved if name not in dormant and (text := self._problems(self.entries[name]))
            }
            if not unfit:
                return dormant
            dormant |= unfit
            for name in unfit:
                del self.entries[name]

    def runnable(self, grant: Grant) -> list[Entry]:
        """What a model may start: the operator's manual workflows, and those defined under this same grant."""
        manual = (entry for entry in self.workflows.values() if entry.workflow.manual_start)
        return [entry for entry in manual if not entry.config.by_model or entry.config.grant == grant]

    def reach(self, entries: Iterable[Entry]) -> Iterator[tuple[Step, RunConfig]]:
        """Each step that starting these workflows could lead to."""
        queue = list(entries)
        seen = {entry.workflow.name for entry in queue}
        for entry in queue:
            for _, step in entry.workflow.walk():
                yield step, entry.config
                onward = {each.workflow.name: each for each in self._started_by(step, entry.config)}
                queue += [each for name, each in onward.items() if name not in seen]
                seen.update(onward)

    def _started_by(self, step: Step, config: RunConfig) -> list[Entry]:
        if isinstance(step, AgentStep) and "workflow_run" in step.control_tools(config.control_tools):
            return self.runnable(config.grant + step.narrowing)
        if step.kind == "workflow.signal":
            return [each for each in self.entries.values() if _may_hear(each.workflow, step)]
        if step.kind == "emit":
            return [each for each in self.entries.values() if _hears_emit(each.workflow)]
        names = [name for _, noun, name in step.mentions() if noun == "workflow"]
        return [self.entries[name] for name in names if name in self.entries]

    def _draft(self, effect: DefineWorkflow) -> Entry:
        workflow, tools = _parsed(effect.definition), self._still_held(effect)
        if not may_define(workflow, tools):
            raise ValueError("The settings no longer let an agent with these tools define it.")
        existing = self.entries.get(workflow.name)
        if existing and not (existing.config.by_model and existing.config.grant == effect.grant):
            raise ValueError("Its name is taken by a workflow that is not yours.")
        if not existing and sum(entry.config.by_model for entry in self.entries.values()) >= MOST_DEFINED:
            raise ValueError(f"There are already {MOST_DEFINED} defined workflows, which is the limit.")
        bounds = ((field, (own, getattr(self._config.limits, field))) for field, own in workflow.limits)
        config = replace(
            self._config,
            limits=replace(self._config.limits, **{key: min(filter(None, both), default=None) for key, both in bounds}),
            priority=workflow.priority,
            vars={},
            verify=None,
            grant=effect.grant,
            control_tools=tools,
            by_model=True,
            provenance=effect.provenance,
            is_bare=False,
        )
        return Entry(workflow, config)

    def _still_held(self, effect: DefineWorkflow) -> tuple[str, ...]:
        """Its control tools that one of the operator's agents holds today, with all of its grant."""
        held: set[str] = set()
        for entry in self.entries.values():
            for _, step in () if entry.config.by_model else entry.workflow.walk():
                if isinstance(step, AgentStep) and effect.grant[: len(step.narrowing)] == step.narrowing:
                    held.update(step.control_tools(entry.config.control_tools))
        return tuple(name for name in effect.control_tools if name in held)

    def _problems(self, entry: Entry) -> str:
        workflow, config, settings = entry.workflow, entry.config, self._settings
        servers = [server.name for server in settings.mcp.servers] or None  # `agentd runs` loads none.
        found = [
            *check(workflow, servers, [each.workflow.name for each in self.runnable(config.grant)], {}),
            *overreach(workflow, config.control_tools, approves(settings.agent.approve, "workflow_run")),
        ]
        if found:
            return " ".join(problem_at(workflow.source, *problem) for problem in found)
        return " ".join(problem for further in self.checks for problem in further(entry))


def _job(instruction: str, output_schema: Json) -> Workflow:
    source = one_agent("job", {"kind": "once"}, instruction)
    if output_schema is not None:
        source["steps"]["agent"]["output_schema"] = _as_written(output_schema)
    return recorded(source)


def _as_written(value: Json) -> Json:
    """The value, with no string in it that would be read as a template."""
    match value:
        case dict():
            return {key: _as_written(each) for key, each in value.items()}
        case list():
            return list(map(_as_written, value))
    return verbatim(value) if is_template(value) else value


def _conversation(settings: Settings, config: RunConfig) -> Entry:
    source = one_agent(CONVERSATION, {"kind": "manual"}, "")
    source["steps"]["agent"] |= {"instruction": "{{inputs.text}}{{inputs.skills}}", "context": "none"}
    if settings.a2a.tools is not None:
        source["steps"]["agent"]["tools"] = settings.a2a.tools
    at_once = settings.agent.max_parallel_turns or settings.limits.max_runs
    workflow = recorded(source | {"concurrency": {"max_runs": at_once}})
    return Entry(workflow, replace(config, converses=True, is_bare=True))


def _parsed(definition: dict[str, Json]) -> Workflow:
    text = as_text(definition)
    if len(text) > LARGEST_DEFINED:
        raise ValueError("The definition is over the limit of 256 KiB.")
    if mentions_secret(text):
        raise ValueError("A workflow of yours can name no secret.")
    raw = sourced(definition, Origin())
    try:
        return Workflow.model_validate(raw)
    except ValidationError as error:
        raise ValueError(" ".join(describe(raw, error.errors()))) from None


def _may_hear(workflow: Workflow, sender: Json) -> bool:
    names = [start.topic for _, start in workflow.starts() if isinstance(start, Signal)]
    return bool(names) if sender.name.holes else sender.name.source in names


def _hears_emit(workflow: Workflow) -> bool:
    return any(isinstance(start, Event) and start.on == "emit" for _, start in workflow.starts())


def grant_of(step: Step, config: RunConfig) -> Grant | None:
    """The tools that a step holds, if it holds any."""
    if isinstance(step, AgentStep):
        return config.grant + step.narrowing
    if isinstance(step, NamedTool):
        return (*config.grant, only_named(step.name))
    server: Json = getattr(step, "server", None)
    return server and (*config.grant, only(server, getattr(step, "tool", RESOURCES)))


def _entry(workflow: Workflow, config: RunConfig) -> Entry:
    return Entry(workflow, replace(config, limits=workflow.limits.over(config.limits), priority=workflow.priority))
