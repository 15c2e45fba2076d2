"""`agentd run`: run one workflow now and wait for it, in the daemon if one is up, and otherwise as a job."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, cast

import click

from agentd.app import invoking
from agentd.app.loading import load
from agentd.app.operating import Local
from agentd.app.settings import Settings
from agentd.app.sources import Sources
from agentd.base.attachments import as_file
from agentd.base.errors import ConfigError
from agentd.base.status import EXIT_CODES, Status
from agentd.cli import flags, job_arguments, job_result, project
from agentd.cli.invoke import complain
from agentd.cli.job import prepared, start
from agentd.config.origin import Table
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.lifecycle import Ending
from agentd.runtime.runs.manager import new_run_id
from agentd.runtime.runs.views import Progress

_LONGEST_PAUSE = 0.5
_NOT_FOR_THE_DAEMON = "agent.name", "store.", "lifecycle.run_id", "lifecycle.exit_code_map", "observability.log_"
"""Settings that say where the daemon is, or that concern this command alone."""


@click.command(cls=job_result.JobCommand, params=[*job_arguments.OPTIONS, *flags.all_options()])
@click.argument("workflow", required=False)
def command(workflow: str | None, as_json: bool, **values: Any) -> int:
    """Run one workflow now, whatever its start, and wait for its result.

    If the daemon is up, it runs there. Otherwise it runs here, and no trigger is armed.

    \b
      agentd run triage --input ticket=@mail.txt --json
    """
    with job_result.failures_printed(as_json):
        if workflow and workflow.endswith((".yaml", ".yml", ".json")):
            raise ConfigError("a file goes after -c: agentd run WORKFLOW -c FILE, or agentd -c FILE for all of it.")
        daemon = None if values["dry_run"] else _daemon_of(project.sources_from(values))
        if daemon is None:
            loaded = load(project.sources_from(values))
            loaded = prepared(loaded, values, workflow or _only_workflow(loaded.settings))
        else:
            _refuse_settings(project.sources_from(values))
            settings = daemon.settings()
            order = _order(settings, workflow or _only_workflow(settings), values)
            ending, run_id = _run_in(daemon, order), order.id
    if daemon is None:
        return start(loaded, as_json)
    code = settings.lifecycle.exit_code(ending.status)
    (job_result.print_json if as_json else job_result.print_outputs)(ending, run_id, code)
    if EXIT_CODES[ending.status]:
        complain(f"the run {run_id} ended as {ending.status}: {ending.error}")
    return code


def _daemon_of(sources: Sources) -> Local | None:
    """The daemon that is up with these settings, if one is. A job does not count: it takes on no runs but its own."""
    with suppress(Denied, ConfigError):  # Loading all the settings will say what is wrong.
        if not (instance := Local(sources)).execute(ops.GetStatus()).job:
            return instance
    return None


def _only_workflow(settings: Settings) -> str:
    match list(WorkflowRegistry(settings, "").workflows):
        case [name]:
            return name
        case []:
            raise ConfigError("the settings have no workflow to run. To talk to this agent, use agentd tui.")
        case names:
            raise ConfigError(f"name the workflow to run: {', '.join(names)}.")


def _refuse_settings(sources: Sources) -> None:
    ignored = [path for path in _paths_in(sources.overrides) if not path.startswith(_NOT_FOR_THE_DAEMON)]
    if sources.mcp_servers or sources.mcp_files or sources.mcp_tags:
        ignored.append("mcp.servers")
    ignored += dict.fromkeys(path for path, _ in sources.additions)
    if ignored:
        raise ConfigError(f"the daemon is up, and runs under its own settings. No flag can set {', '.join(ignored)}.")


def _paths_in(table: Table) -> Iterator[str]:
    for key, value in table.items():
        yield from (f"{key}.{rest}" for rest in _paths_in(value)) if isinstance(value, Table) else [key]


def _order(settings: Settings, name: str, values: Mapping[str, Any]) -> ops.StartRunOnce:
    read_already = [*values["config"], *values["env"]]
    warnings: list[str] = []
    invocation = job_arguments.invocation_from(values, settings, name, read_already, warnings.append)
    complain(*(f"warning: {each}" for each in warnings))
    invoking.check(settings, invocation)
    return ops.StartRunOnce(
        name,
        invocation.inputs,
        settings.lifecycle.run_id or new_run_id(),
        attachments=list(map(as_file, invocation.attachments)),
        untrusted=invocation.has_foreign_inputs,
    )


def _start_in(daemon: Local, order: ops.StartRunOnce) -> None:
    try:
        daemon.execute(order)
    except Denied as denial:
        raise ConfigError(f"{denial}.") from None


def _run_in(daemon: Local, order: ops.StartRunOnce) -> Ending:
    """Starts the run in the daemon, and waits for its end. An interrupt cancels it, however early that comes."""
    run_id = order.id
    try:
        try:
            _start_in(daemon, order)
            return _ending_of(_follow(daemon, run_id))
        except KeyboardInterrupt:
            with suppress(Denied):  # It may have just ended.
                daemon.execute(ops.CancelRun(run_id))
            return _ending_of(_follow(daemon, run_id))
    except (Denied, KeyboardInterrupt) as error:
        why = str(error) or "stopped while waiting"
        return Ending("interrupted", f"{why}. The run may yet go on: see agentd runs show {run_id}")


def _follow(daemon: Local, run_id: str) -> Progress:
    """Waits for the run to end, and says what holds it up. Raises `Denied` if the daemon stops first."""
    pause, told = 0.01, set[str]()
    while not (progress := daemon.execute(ops.GetProgress(run_id))).ended:
        try:
            status = daemon.execute(ops.GetStatus())
        except Denied:
            if (progress := daemon.execute(ops.GetProgress(run_id))).ended:  # As part of the drain.
                break
            raise
        news = [f"the request {each.id} waits for a person. See agentd runs pending." for each in progress.requests]
        news += [f"waiting for {each.in_words()}" for each in progress.outages]
        if "budget" in progress.waiting_for:
            news.append("the budget is spent. The run waits for the next window, or for a reload with a higher one.")
        if status.paused:
            news.append("the daemon is paused. The run waits for agentd runs resume.")
        complain(*(each for each in news if each not in told))
        told.update(news)
        time.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
    return progress


def _ending_of(run: Progress) -> Ending:
    status = "interrupted" if run.status == "cancelled" else cast(Status, run.status)
    return Ending(status, run.error or "", [] if run.output is None else [run.output], run.usage)
