"""Giving a job its arguments: checking them against the settings, and making a job of a daemon's settings."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec

from agentd.app.loading import Loaded
from agentd.app.settings import Settings
from agentd.base.attachments import within_limits
from agentd.base.errors import ConfigError
from agentd.base.units import show_size
from agentd.runtime.access import Denied
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.runs.job_starts import first_event, job_starts
from agentd.runtime.settings.invocation import Invocation
from agentd.workflow.definition import Workflow
from agentd.workflow.fields import checked_schema
from agentd.workflow.steps.models import AgentStep

LARGEST_ARGUMENTS = 30 * 2**20
"""Of a job's inputs and files, as they are sent to a daemon. A job alone takes no more than that."""


def invoked(loaded: Loaded, invocation: Invocation) -> Loaded:
    """The settings of the job that runs with these arguments. Raises `ConfigError`."""
    if invocation == Invocation():
        return loaded
    settings = loaded.settings
    check(settings, invocation)
    if invocation.dry_run:
        settings = _as_a_dry_run(settings)
    elif invocation.workflow and settings.is_daemon:
        settings = _as_a_job(settings)
    settings = settings.with_invocation(invocation)
    may_resume = settings.lifecycle.run_id and not invocation.inputs  # Then it has the inputs that it began with.
    for entry, start in () if may_resume else job_starts(settings, WorkflowRegistry(settings, "")):
        try:
            first_event(entry, start, invocation)
        except Denied as error:
            raise ConfigError(loaded.redactor.with_stars(f"{error}.")) from None
    return replace(loaded, settings=settings)


def check(settings: Settings, invocation: Invocation) -> None:
    """Raises `ConfigError` for an argument that is wrong, or that would do nothing."""
    workflows = workflows_to_run(settings, invocation.workflow)
    if not workflows and invocation.dry_run:
        raise ConfigError("--dry-run is for a job, and this is a daemon. Use agentd run WORKFLOW --dry-run.")
    if not workflows:
        raise ConfigError("inputs, attachments and an output schema are for a job. Use agentd run WORKFLOW.")
    if invocation.attachments and not shows_attachments(workflows):
        raise ConfigError("no agent step would be shown the attached files. Give them as inputs: --input NAME=@FILE.")
    try:
        within_limits(invocation.attachments)
    except ValueError as error:
        raise ConfigError(f"{error}.") from None
    encoded_files = sum(each.size for each in invocation.attachments) * 4 // 3
    if len(msgspec.json.encode(invocation.inputs)) + encoded_files > LARGEST_ARGUMENTS:
        raise ConfigError(f"the inputs and files are over the limit of {show_size(LARGEST_ARGUMENTS)} in all, as JSON.")
    if invocation.output_schema is None:
        return
    if settings.workflows:
        raise ConfigError("an output schema is for an instruction alone. In a workflow, give a step output_schema.")
    if invocation.output_schema == {}:
        raise ConfigError("the output schema is empty, so any answer would fit it.")
    try:
        checked_schema(invocation.output_schema)
    except ValueError as error:
        raise ConfigError(f"the output schema: {error}") from None


def workflows_to_run(settings: Settings, name: str | None) -> list[Workflow]:
    """The one of that name, or without a name, those that a job fires. Raises `ConfigError`."""
    registry = WorkflowRegistry(settings, "")
    if name is None:
        return [entry.workflow for entry, _ in job_starts(settings, registry)]
    try:
        return [registry.named(name).workflow]
    except Denied as denial:
        raise ConfigError(str(denial)) from None


def shows_attachments(workflows: Iterable[Workflow]) -> bool:
    steps = (step for workflow in workflows for _, step in workflow.walk())
    return any(isinstance(step, AgentStep) and step.context == "payload" for step in steps)


def _as_a_dry_run(settings: Settings) -> Settings:
    """A job on a store of its own, so that no supervisor can ever take its runs up."""
    store = settings.store.model_copy(update={"kind": "memory"})
    return _as_a_job(settings.model_copy(update={"store": store, "engine": type(settings.engine)()}))


def _as_a_job(settings: Settings) -> Settings:
    """A daemon's settings, made into those of a job on the same store.

    The job opens none of the daemon's ports, and must not tell a monitor that the daemon is well.
    """
    if settings.store_kind == "mcp":  # The newer of two supervisors would take that store from the other.
        raise ConfigError("no daemon is running here, and one may hold its mcp store elsewhere. Start it first.")
    changes: dict[str, dict[str, object]] = {
        "lifecycle": {"run_until": "idle", "watch_config": False},
        "store": {"kind": settings.store_kind},
        "a2a": {"listen": None},
        "webhooks": {"listen": None},
        "interface": {"public_url": None},
        "observability": {"metrics_addr": None, "health_file": None, "heartbeat_url": None},
    }
    sections = {name: getattr(settings, name).model_copy(update=update) for name, update in changes.items()}
    return settings.model_copy(update=sections)
