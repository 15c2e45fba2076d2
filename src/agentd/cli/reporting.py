"""What the commands that report have in common: `--json`, and refusals as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

import click
import msgspec

from agentd.base.text import printable
from agentd.base.units import parse_duration
from agentd.runtime.access import Denied

JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")


def report(result: object, as_json: bool, in_words: str) -> None:
    click.echo(msgspec.json.encode(result) if as_json else printable(in_words))


@contextmanager
def refusals() -> Iterator[None]:
    """Turns `Denied` into a line and exit 1. It can decorate a command."""
    try:
        yield
    except Denied as denial:
        raise click.ClickException(str(denial)) from None


def seconds(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    """The callback of an option that takes a duration."""
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def timeout_option(default: str | None, purpose: str) -> click.Option:
    shown = f"{purpose} ({default})." if default else f"{purpose}."
    return click.Option(["--timeout"], default=default, callback=seconds, metavar="DURATION", help=shown)
