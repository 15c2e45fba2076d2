"""Calling a command, and turning its errors into lines and exit codes."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import click

from agentd.base.errors import ConfigError
from agentd.base.status import EXIT_CODES
from agentd.base.text import printable

_HELP = ["-h", "--help"]


def invoke(module: str, name: str, arguments: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _open_missing_stdio()
    try:
        with stops_held():
            command: click.Command = import_module(f"agentd.cli.{module}").command
        return int(command.main(arguments, name, standalone_mode=False, help_option_names=_HELP) or 0)
    except ConfigError as error:
        complain(*error.problems)
        return EXIT_CODES["invalid_config"]
    except click.UsageError as error:
        said = " ".join(error.format_message().split())
        sentence = said if said.endswith((".", "?")) else f"{said}."
        complain(f"{sentence} See {error.ctx.command_path if error.ctx else name} --help.")
        return EXIT_CODES["invalid_config"]
    except click.ClickException as error:
        complain(error.format_message())
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        complain("interrupted")
        return EXIT_CODES["interrupted"]
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()


@contextmanager
def stops_held() -> Iterator[None]:
    """Holds Ctrl-C and SIGTERM back during a slow import, which would lose them or turn them into another error."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def complain(*problems: str) -> None:
    for problem in problems:
        click.echo(f"agentd: {printable(problem)}".replace("\n", " "), err=True)


def _open_missing_stdio() -> None:
    """Started with one closed, we would give its number to the next file or socket that we open."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
