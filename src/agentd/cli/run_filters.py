"""The options that select runs, for each command that takes them."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import click

from agentd.base.times import parse_time
from agentd.journal.reports import STATUS_FILTERS

F = TypeVar("F", bound=Callable[..., Any])

LATEST = 50
"""How many runs are selected, unless `--limit` says otherwise."""


def _checked_time(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None:
        try:
            parse_time(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
    return text


since = partial(
    click.option, "--since", callback=_checked_time, metavar="TIME", help="Only from then on: 12h, 7d or 2027-01-31."
)


def options(function: F, kind: type[click.Option] = click.Option) -> F:
    """Adds the options that select runs."""
    option = partial(click.option, cls=kind)
    filters = (
        option("--workflow", metavar="NAME", help="Only that workflow's."),
        option(
            "--status",
            type=click.Choice(STATUS_FILTERS),
            metavar="STATUS",
            help="Only those with this status, or all unsuccessful ones.",
        ),
        since(cls=kind),
        option("--search", default="", metavar="TEXT", help="Only those that have all of these words."),
    )
    for each in reversed(filters):
        function = each(function)
    return function
