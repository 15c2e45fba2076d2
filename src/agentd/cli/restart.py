"""`agentd restart`: stop an instance, and start it with today's settings."""

from typing import Any

import click

from agentd.app.loading import load
from agentd.cli import choosing, start, stop
from agentd.cli.reporting import JSON, ReportingCommand
from agentd.runtime.access import Denied


@click.command(cls=ReportingCommand, params=[*choosing.PARAMETERS, start.TIMEOUT, JSON])
def command(timeout: float, as_json: bool, **values: Any) -> int:
    """Stop an instance, and start it with today's settings.

    If those are not valid, it is left running as it is.

    \b
      agentd restart           The one of ./agentd.yaml.
      agentd restart NAME      One that agentd ps lists.
    """
    found = choosing.find(values)
    if found and found.is_running and not found.record.is_detached:
        raise Denied(f"{found.record.name} was not started by agentd start. Restart it as it was started")
    if found and (found.is_running or values["name"]):
        env_files = [] if values["name"] else choosing.sources_from(values).env_files
        loaded = start.load_as_before(found, env_files)
    else:
        loaded = load(choosing.sources_from(values))
    if found and found.is_running:
        stop.stop(found, None)
    return start.start(loaded, timeout, as_json)
