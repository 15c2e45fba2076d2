"""`agentd runs retry`: sends the command, shows its plan, and asks before any call is made twice."""

import sys
from collections.abc import Iterator

import click
from msgspec.structs import replace

from agentd.app.operating import Operator
from agentd.base.text import count, printable
from agentd.runtime.control import ops

_HEADLINES = {
    "retried": "Retrying",
    "planned": "Would retry",
    "unconfirmed": "Not retried",
    "refused": "Not retried",
    "skipped": "Passed over",
}


def retry(operator: Operator, command: ops.RetryRuns) -> Iterator[ops.Retries]:
    """Yields the result. Exits 1 if a run that was selected does not go on."""
    result = operator.execute(command)
    held = [each for each in result.runs if each.outcome == "unconfirmed"]
    if held and _is_confirmed(held):
        agreed = replace(ops.RetryRuns.as_planned(held, repeat_calls=True), from_step=command.from_step)
        done = {each.id: each for each in operator.execute(agreed).runs}
        result = replace(result, runs=[done.get(each.id, each) for each in result.runs])
    yield result
    if operator.changed_alone:
        for job in dict.fromkeys(each.job for each in result.runs if each.job and each.outcome == "retried"):
            click.echo(printable(f"To finish it, run the job again with --run-id {job}"), err=True)
    outcomes = {each.outcome for each in result.runs}
    if "unconfirmed" in outcomes:
        raise click.ClickException("no call is made twice unless you agree. To agree, give --yes")
    if "refused" in outcomes:
        raise click.exceptions.Exit(1)
    operator.changed_alone &= "retried" in outcomes


def show(result: ops.Retries) -> None:
    if not result.runs:
        click.echo("No run matches.")
    for each in result.runs:
        click.echo(_told(each, _HEADLINES[each.outcome]))
    if result.more:
        click.echo("More runs match than the limit.")


def _is_confirmed(held: list[ops.RetryResult]) -> bool:
    """With no terminal there is nobody to ask, and the answer is no."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    for each in held:
        click.echo(_told(each, _HEADLINES["planned"]), err=True)
    calls = count(sum(len(each.repeats) for each in held), "call")
    return click.confirm(f"Make {calls} again?", err=True)


def _told(run: ops.RetryResult, headline: str) -> str:
    summary = f"{headline} {run.id} ({run.workflow}, {run.status})"
    if run.reason:
        return _line(f"{summary}: {run.reason}.")
    lines = [f"{summary}, from {', '.join(run.steps)}." if run.steps else f"{summary}."]
    lines += (f"  {each}" for each in run.details)
    if run.outdated:
        lines.append("  To do an edited step again, give --from.")
    return "\n".join(map(_line, lines))


def _line(text: str) -> str:
    return printable(text.replace("\n", " "))
