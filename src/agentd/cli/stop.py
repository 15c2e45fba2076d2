"""`agentd stop`: have an instance drain, and wait for its end."""

from typing import Any

import click

from agentd.app import detached
from agentd.app.instances import Found
from agentd.app.standing import standing_of
from agentd.cli import choosing
from agentd.cli.durations import timeout_option
from agentd.cli.invoke import complain
from agentd.cli.reporting import JSON, ReportingCommand, report

TIMEOUT = timeout_option(None, "Kill it after this long. By default, once its own drain is overdue")


@click.command(cls=ReportingCommand, params=[*choosing.PARAMETERS, TIMEOUT, JSON])
def command(timeout: float | None, as_json: bool, **values: Any) -> None:
    """Stop an instance, and return once it has ended.

    Work in flight gets lifecycle.drain_timeout to finish. What is left goes on at the next start.

    \b
      agentd stop              The one of ./agentd.yaml.
      agentd stop NAME         One that agentd ps lists.
    """
    found = choosing.require(values)
    if was_running := found.is_running:
        stop(found, timeout)
    said = f"Stopped {found.record.name}." if was_running else f"{found.record.name} is not running."
    report(standing_of(found.refreshed()), as_json, said)


def stop(found: Found, timeout: float | None) -> None:
    if detached.stop(found, found.record.stop_timeout if timeout is None else timeout):
        complain(f"{found.record.name} did not end in time, and was killed.")
