"""`agentd status`: how one instance stands."""

from typing import Any

import click

from agentd.app.standing import standing_of
from agentd.cli import choosing, standing_views
from agentd.cli.reporting import JSON, CommandFailed, ReportingCommand, report

_NOT_RUNNING = 3
"""As for `systemctl status`."""


@click.command(cls=ReportingCommand, params=[*choosing.PARAMETERS, JSON])
def command(as_json: bool, **values: Any) -> int:
    """Show how an instance stands. Exit 3 if it is not running.

    \b
      agentd status            The one of ./agentd.yaml.
      agentd status NAME       One that agentd ps lists.
    """
    if (found := choosing.find(values)) is None:
        raise CommandFailed(choosing.NEVER_STARTED, _NOT_RUNNING)
    standing = standing_of(found)
    report(standing, as_json, standing_views.details(standing))
    return 0 if standing.is_up else _NOT_RUNNING
