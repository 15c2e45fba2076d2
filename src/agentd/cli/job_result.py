"""Printing how a job ended: its outputs alone, or with `--json` one object, whatever happened."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click
import msgspec

from agentd.base.errors import ConfigError
from agentd.base.messages import Usage
from agentd.base.status import EXIT_CODES, Status
from agentd.base.text import printable
from agentd.base.values import Json, as_text

if TYPE_CHECKING:
    from agentd.runtime.lifecycle import Ending


def print_outputs(ending: "Ending", run_id: str, code: int) -> None:
    for text in filter(None, map(as_text, ending.outputs)):
        _print(printable(text) if sys.stdout.isatty() else text)


def print_json(ending: "Ending", run_id: str, code: int) -> None:
    _print_object(ending.status, ending.output, ending.error, ending.usage, run_id, code)


@contextmanager
def failures_printed(as_json: bool) -> Iterator[None]:
    """Around all that comes before the job, so that `--json` has its object even if there is no run."""
    try:
        yield
    except (ConfigError, click.UsageError, KeyboardInterrupt) as error:
        status: Status = "interrupted" if isinstance(error, KeyboardInterrupt) else "invalid_config"
        problem = error.format_message() if isinstance(error, click.UsageError) else str(error)
        if as_json:
            _print_object(status, None, problem or "stopped during start-up", Usage(), None, EXIT_CODES[status])
        raise


class JobCommand(click.Command):
    """A command whose `--json` has its object even if the flags cannot be parsed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with failures_printed("--json" in args):
            return super().parse_args(ctx, args)


def _print_object(status: Status, output: Json, error: str, usage: Usage, run_id: str | None, code: int) -> None:
    fields = {"status": status, "output": output, "error": printable(error) or None, "run_id": run_id}
    _print(as_text(fields | {"usage": msgspec.structs.asdict(usage), "exit_code": code}))


def _print(text: str) -> None:
    unsent = memoryview(text.removesuffix("\n").encode() + b"\n")
    while unsent:
        unsent = unsent[os.write(sys.stdout.fileno(), unsent) :]
