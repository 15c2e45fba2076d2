"""`agentd start`: start an instance in the background."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from agentd.app import detached, instances
from agentd.app.instances import Found
from agentd.app.loading import Loaded, load
from agentd.app.sources import Sources
from agentd.app.standing import standing_of
from agentd.base.errors import ConfigError
from agentd.cli import choosing, standing_views
from agentd.cli.durations import timeout_option
from agentd.cli.invoke import complain
from agentd.cli.reporting import JSON, CommandFailed, ReportingCommand, report
from agentd.runtime.access import Denied

TIMEOUT = timeout_option("2m", "How long to wait for it to be ready")


@click.command(cls=ReportingCommand, params=[*choosing.PARAMETERS, TIMEOUT, JSON])
def command(timeout: float, as_json: bool, **values: Any) -> int:
    """Start an instance in the background, and return once it is ready.

    If it cannot start, this says why, and exits with its code. To have it start at boot, see agentd service.

    \b
      agentd start             The one of ./agentd.yaml.
      agentd start NAME        One that agentd ps lists.
    """
    found = choosing.find(values)
    if found and found.is_running:
        complain(f"{found.record.name} is already running. agentd restart starts it afresh.")
        return _show(found, as_json)
    loaded = load_as_before(found) if found and values["name"] else load(choosing.sources_from(values))
    return start(loaded, timeout, as_json)


def load_as_before(found: Found, env_files: Sequence[Path] = ()) -> Loaded:
    """Its settings, from the files that it last had, unless there are other `env_files`, and in the same folder.

    Raises `Denied` or `ConfigError`.
    """
    record, env = found.record, instances.spelt(env_files) or found.record.env_files
    if record.has_flags or not record.files:
        raise Denied(f"{record.name} was last started with flags, which are not kept. Start it as before, or with -c")
    if missing := sorted(set(record.variables) - instances.own_variables().keys()):
        raise ConfigError(f"{record.name} was started with {', '.join(missing)}, which this shell has not set.")
    try:
        os.chdir(record.cwd)
    except OSError as error:
        raise ConfigError(f"{record.name} was started in {record.cwd}: {error.strerror}.") from None
    return load(Sources(files=list(map(Path, record.files)), env_files=list(map(Path, env))))


def start(loaded: Loaded, timeout: float, as_json: bool) -> int:
    for warning in loaded.warnings:
        complain(f"warning: {warning}")
    try:
        return _show(detached.start(loaded, timeout), as_json)
    except detached.NotStarted as failure:
        raise CommandFailed(str(failure), failure.code) from None


def _show(found: Found, as_json: bool) -> int:
    standing = standing_of(found)
    report(standing, as_json, standing_views.details(standing))
    return 1 if standing.state in ("failed", "died") else 0
