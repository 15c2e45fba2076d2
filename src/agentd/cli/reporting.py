"""What the commands that report have in common: `--json`, and refusals as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

import click
import msgspec

from agentd.base.text import printable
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
