"""`agentd memory`: read and change what an instance remembers between runs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click

from agentd.app.operating import Local
from agentd.base.effects import MOST_HITS
from agentd.base.values import Json, as_text, parse_json
from agentd.cli import flags, project
from agentd.cli.durations import seconds
from agentd.cli.helping import HELP_ALL
from agentd.cli.reporting import JSON, ReportingCommand, report
from agentd.runtime.control import ops
from agentd.runtime.runs.memory import Hit

_SHARED = [flags.CONFIG, flags.ENV, HELP_ALL, *flags.STORE, JSON]


class _Group(click.Group):
    command_class = ReportingCommand


@click.group(cls=_Group, invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Read and change what an instance remembers, whether or not it is running.

    \b
      agentd memory get last-report
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@command.command("list", params=[*_SHARED], help=ops.ListMemory.__doc__)
@click.argument("prefix", default="")
def list_keys(prefix: str, as_json: bool, **values: Any) -> None:
    if (keys := _execute(ops.ListMemory(prefix), values)) or as_json:
        report(keys, as_json, "\n".join(keys))


@command.command(params=[*_SHARED], help=ops.GetMemory.__doc__)
@click.argument("key")
def get(key: str, as_json: bool, **values: Any) -> None:
    found = _execute(ops.GetMemory(key), values)
    report(found, as_json, "null" if found.value is None else as_text(found.value))


@command.command(params=[*_SHARED], help=ops.SearchMemory.__doc__)
@click.argument("words", nargs=-1, required=True)
@click.option("--prefix", default="", metavar="TEXT", help="Only keys that start with this.")
@click.option("--limit", type=click.IntRange(1, MOST_HITS), default=10, metavar="N", help="At most this many (10).")
def search(words: tuple[str, ...], prefix: str, limit: int, as_json: bool, **values: Any) -> None:
    hits = _execute(ops.SearchMemory(" ".join(words), prefix, limit), values)
    report(hits, as_json, "\n".join(map(_in_words, hits)) or "Nothing was found.")


def _in_words(hit: Hit) -> str:
    taint = f", after reading {hit.taint}" if hit.taint else ""
    return f"{hit.key}  (by {hit.source}{taint})\n  {' '.join(hit.text.split())}"


@command.command("set", params=[*_SHARED], short_help=ops.SetMemory.__doc__)
@click.argument("key")
@click.argument("value")
@click.option("--text", "is_text", is_flag=True, help="Keep it as text, even if it is JSON.")
@click.option("--ttl", callback=seconds, metavar="TIME", help="Forget it after this long.")
def set_value(key: str, value: str, is_text: bool, ttl: float | None, as_json: bool, **values: Any) -> None:
    """Set a key's value. VALUE is read as JSON if it is that, and else as text."""
    report(_execute(ops.SetMemory(key, value if is_text else _parsed(value), ttl), values), as_json, f"Set {key}.")


@command.command(params=[*_SHARED], help=ops.DeleteMemory.__doc__)
@click.argument("key")
def delete(key: str, as_json: bool, **values: Any) -> None:
    report(_execute(ops.DeleteMemory(key), values), as_json, f"Deleted {key}.")


def _parsed(text: str) -> Json:
    with suppress(ValueError):
        return parse_json(text.encode(errors="surrogateescape"))
    return text


def _execute(sent: ops.Command[ops.R], values: Mapping[str, Any]) -> ops.R:
    return Local(project.sources_from(values)).execute(sent)
