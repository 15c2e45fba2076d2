"""Which runs a job begins with, and the event that begins each."""

from contextlib import suppress

from msgspec.structs import replace

from agentd.base.events import RunStarted
from agentd.base.provenance import TRUSTED
from agentd.base.values import Json
from agentd.journal.summary import Lineage
from agentd.runtime.access import Denied
from agentd.runtime.definitions.registry import Entry, WorkflowRegistry
from agentd.runtime.runs.manager import Runs
from agentd.runtime.settings.invocation import Invocation
from agentd.runtime.settings.root import Settings
from agentd.workflow.cel import DataError, wary_of
from agentd.workflow.definition import Workflow
from agentd.workflow.templates import Template


def job_starts(settings: Settings, registry: WorkflowRegistry) -> list[tuple[Entry, str]]:
    """The workflow that was asked for, or else each `once` start. A daemon's are triggers like any other."""
    if name := settings.invocation.workflow:
        entry = registry.entries[name]
        return [(entry, _start_for_hand(entry.workflow))]
    entries = () if settings.is_daemon else registry.entries.values()
    return [(entry, name) for entry in entries for name, step in entry.workflow.starts() if step.kind == "once"]


def _start_for_hand(workflow: Workflow) -> str:
    return workflow.manual_start or next(workflow.starts())[0]


def first_event(entry: Entry, start: str, invocation: Invocation, by: str = "job") -> RunStarted:
    """Raises `Denied` if the inputs that were given do not fit."""
    workflow, config = entry.workflow, entry.config.vars
    if not (invocation.workflow or invocation.inputs):
        return replace(workflow.started(start, None, "once", config), attachments=invocation.attachments)
    try:
        started = workflow.started_by_hand(_with_fixed_inputs(workflow, start, invocation.inputs, config), by, config)
    except DataError as error:
        raise Denied(str(error)) from None
    if not invocation.workflow:  # The steps that follow `once` run, even if there is a `manual` start too.
        started = replace(started, start=start, stands_in=True)
    provenance = None if invocation.has_foreign_inputs else TRUSTED
    return replace(started, provenance=provenance, attachments=invocation.attachments)


async def start_once(runs: Runs, run_id: str, invocation: Invocation, by: str, lineage: Lineage) -> None:
    """Starts the workflow under that id, unless the same was asked under it before. Raises `Denied`."""
    name = invocation.workflow or ""
    entry = runs.registry.named(name)
    earlier = await runs.journal.summary(run_id)
    if earlier and earlier.workflow == name and not (invocation.inputs or invocation.attachments):
        return
    with wary_of(runs.redactor.markers):
        started = first_event(entry, _start_for_hand(entry.workflow), invocation, by)
    if earlier is None:
        await runs.start(entry, started, lineage, run_id)
    elif earlier.workflow != name or not await _began_with(runs, run_id, runs.redactor.with_markers(started)):
        raise Denied(f"the run id {run_id} is taken by a run of another workflow, or with other data. Give another")


async def _began_with(runs: Runs, run_id: str, started: RunStarted) -> bool:
    """Of a run that was pruned, nothing says otherwise."""
    events = (record.event for record in await runs.journal.read(run_id))
    then = next((each for each in events if isinstance(each, RunStarted)), started)
    return (then.payload, then.attachments) == (started.payload, started.attachments)


def _with_fixed_inputs(workflow: Workflow, start: str, given: dict[str, Json], config: Json) -> dict[str, Json]:
    """A start that does not fire still gives those of its `inputs` that need no payload."""
    mapping = dict(workflow.starts())[start].inputs
    if start == workflow.manual_start or mapping is None or not isinstance(mapping.source, dict):
        return given
    fixed = {}
    for name, source in mapping.source.items():
        with suppress(DataError):
            fixed[name] = Template(source, mapping.extra).render({"config": config})
    return fixed | given
