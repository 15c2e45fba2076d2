"""`agentd doctor`: try what a run will need."""

from typing import Any

import click
import msgspec

from agentd.app.doctor.check import Check
from agentd.app.doctor.examination import examine
from agentd.base.text import clip, count, printable
from agentd.cli import flags, project
from agentd.cli.reporting import JSON, ReportingCommand, report

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}
_LONGEST_MESSAGE = 600


class Report(msgspec.Struct):
    """The result of `agentd doctor`."""

    ok: bool
    checks: list[Check]


@click.command(cls=ReportingCommand, params=[*flags.all_options(), JSON])
@click.option("--send", is_flag=True, help="Send a test message to each channel.")
def command(send: bool, as_json: bool, **values: Any) -> int:
    """Try what a run will need, and say how to mend it. Exit 1 if any fails.

    It asks each model one short question, and calls no tool.

    \b
      agentd doctor            For ./agentd.yaml.
    """
    checks = []
    for check in examine(project.sources_from(values), notifies=send):
        checks.append(check)
        if not as_json:
            _show(check)
    failed = sum(check.result == "failed" for check in checks)
    report(
        Report(not failed, checks),
        as_json,
        f"\n{count(failed, 'check')} failed." if failed else "\nIt is ready to run.",
    )
    return 1 if failed else 0


def _show(check: Check) -> None:
    result = click.style(f"{check.result:9}", fg=_COLOURS[check.result])
    click.echo(f"{result}{check.name:12}{printable(clip(' '.join(check.message.split()), _LONGEST_MESSAGE))}")
    if check.fix:
        click.echo(f"{'':21}{printable(check.fix)}")
