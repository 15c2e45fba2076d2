"""`agentd ps`: all of this user's instances."""

import click

from agentd.app.instances import all_instances
from agentd.app.standing import standing_of
from agentd.cli import standing_views
from agentd.cli.reporting import JSON, ReportingCommand, report


@click.command(cls=ReportingCommand, params=[JSON])
def command(as_json: bool) -> None:
    """List your instances: state, next due, last result, open requests and today's cost.

    \b
      agentd ps
    """
    standings = sorted(map(standing_of, all_instances()), key=lambda each: not each.is_up)
    report(standings, as_json, standing_views.table(standings))
