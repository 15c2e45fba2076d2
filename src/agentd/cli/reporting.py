"""What the commands that report have in common: `--json`, and refusals as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

import click
import msgspec

from agentd.base.errors import ConfigError
from agentd.base.status import EXIT_CODES
from agentd.base.text import printable
from agentd.runtime.access import Denied

JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")


def report(result: object, as_json: bool, in_words: str) -> None:
    click.echo(msgspec.json.encode(result) if as_json else printable(in_words))


class CommandFailed(click.ClickException):
    """A failure with an exit code of its own."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]  # click has one code for each class.


class ReportingCommand(click.Command):
    """A command that turns `Denied` into a line and exit 1, and whose `--json` prints an object on failure too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failures_reported("--json" in args):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _failures_reported(ctx.params["as_json"]), refusals():
            return super().invoke(ctx)


@contextmanager
def _failures_reported(as_json: bool) -> Iterator[None]:
    try:
        yield
    except (ConfigError, click.ClickException) as error:
        if isinstance(error, ConfigError):
            message, code = str(error), EXIT_CODES["invalid_config"]
        else:
            message, code = error.format_message(), error.exit_code
        if as_json:
            click.echo(msgspec.json.encode({"error": printable(message), "exit_code": code}))
        raise


@contextmanager
def refusals() -> Iterator[None]:
    """Turns `Denied` into a line and exit 1."""
    try:
        yield
    except Denied as denial:
        raise click.ClickException(str(denial)) from None
