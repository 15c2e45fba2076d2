"""`agentd logs`: what an instance in the background has logged."""

import gc
from contextlib import suppress
from datetime import datetime
from typing import Any

import click
import msgspec

from agentd.base.text import printable
from agentd.base.values import as_text
from agentd.cli import choosing
from agentd.cli.reporting import JSON, ReportingCommand
from agentd.runtime.access import Denied
from agentd.telemetry.log import Line
from agentd.telemetry.log_file import LogFile
from agentd.telemetry.prose import describe

_CLOCK_GRAIN = 2.0
"""A file's time can be this far behind the clock."""


@click.command(cls=ReportingCommand, params=[*choosing.PARAMETERS, JSON])
@click.option("-f", "--follow", is_flag=True, help="Go on printing new lines, until Ctrl-C.")
@click.option(
    "-n", "--tail", type=click.IntRange(0, 10**9), default=100, metavar="N", help="The last N, or 0 for all (100)."
)
def command(follow: bool, tail: int, as_json: bool, **values: Any) -> None:
    """Print the log of an instance that agentd start, tui or ui has started.

    \b
      agentd logs -f           The one of ./agentd.yaml.
      agentd logs NAME         One that agentd ps lists.
    """
    found = choosing.require(values)
    log, name = LogFile(found.folder.path), found.record.name
    elsewhere = f"{name} logs to the stderr of whatever started it. Under systemd, use journalctl"
    if not log.path.exists():
        raise Denied(elsewhere)
    if log.path.stat().st_mtime < found.record.started - _CLOCK_GRAIN:
        click.echo(printable(f"agentd: this log is from an earlier start. Since then, {elsewhere}."), err=True)
    gc.enable()
    try:
        with suppress(KeyboardInterrupt, BrokenPipeError):
            for raw in log.read(tail or None, lambda: follow):
                line = _parsed(raw)
                click.echo(msgspec.json.encode(line) if as_json else printable(_in_words(line)))
    except OSError as error:
        raise Denied(f"{log.path}: {error.strerror}") from None


def _parsed(raw: bytes) -> Line:
    """A crash's last words are plain text, and so is all of a log in that format."""
    try:
        return msgspec.json.decode(raw, type=Line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return {"text": raw.decode(errors="replace").rstrip("\n")}


def _in_words(line: Line) -> str:
    match line:
        case {"ts": str(at), "level": str(level), "event": str(), "run_id": run}:
            with suppress(ValueError, TypeError):  # Another version may have written it.
                return f"{datetime.fromisoformat(at).astimezone():%Y-%m-%d %H:%M:%S} {level:<5} {run} {describe(line)}"
        case {"output": output}:
            return as_text(output)
        case {"text": str(text)}:
            return text
    return as_text(line)
