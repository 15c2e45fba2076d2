"""`agentd [flags]`: run an agent."""

import os
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click
import msgspec

from agentd import __version__
from agentd.app.loading import load
from agentd.app.machine import launch_under_init, plan_from
from agentd.base.errors import ConfigError
from agentd.base.text import printable
from agentd.base.values import as_text
from agentd.cli.flags import all_options, sources_from

if TYPE_CHECKING:
    from agentd.runtime.lifecycle import Ending

_EPILOG = """\b
Every setting is also a flag and a variable:
  --limits.run.steps 5    AGENTD_LIMITS_RUN_STEPS=5

\b
Commands:
  agentd demo    Watch a small job run. It needs no key.
  agentd login   Sign in to an MCP server that takes OAuth.
  agentd runs    See and steer runs: list, show, approve, signal...
  agentd serve   Serve Python functions as tools, over MCP or HTTP.
  agentd tui     Work with an agent in this terminal.
  agentd ui      Work with an agent in a browser.
"""


@click.command(params=all_options(), epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--fresh", is_flag=True, help="Start a new generation of the store.")
@click.option("--init", is_flag=True, help="Be the machine's init. Only as PID 1.")
@click.option("--under-init", metavar="PLAN", hidden=True)
@click.option("--validate-config", is_flag=True, help="Check the settings, and start nothing.")
@click.option("--config-schema", is_flag=True, help="Print the settings' JSON Schema.")
@click.version_option(__version__, message="agentd %(version)s", help="Print the version.")
def command(
    fresh: bool, init: bool, under_init: str | None, validate_config: bool, config_schema: bool, **values: Any
) -> int:
    """Run an agent as a supervised, bounded process. The result goes to stdout, telemetry to stderr, and the
    exit code says how it ended.

    \b
      agentd --instruction "Summarise /data/report.md" \\
        --intelligence https://gw.example/v1 --mcp fs=https://fs.example/mcp
    """
    if config_schema:
        from agentd.app.schema import settings_schema

        click.echo(msgspec.json.format(msgspec.json.encode(settings_schema())))
        return 0
    if (init or under_init) and not (init and under_init and os.getppid() == 1):
        raise ConfigError("--init: agentd is not PID 1. Start it as the kernel's init, or leave the flag out.")
    loaded = load(sources_from(values))
    if fresh and loaded.settings.store_kind == "memory":
        raise ConfigError("--fresh: a memory store is always fresh. Set store.kind, or leave the flag out.")
    if validate_config:
        click.echo("agentd: the settings are valid", err=True)
        return 0
    from agentd.app.launch import launch

    start = partial(launch, deliver=_print_outputs, fresh=fresh, is_under_init=bool(under_init))
    if under_init:
        return launch_under_init(loaded, msgspec.json.decode(under_init), start)
    return start(loaded)


def read_plan(arguments: list[str]) -> dict[str, object]:
    """For PID 1. Flags that are wrong are left for the supervisor to refuse."""
    return plan_from(sources_from(command.make_context("agentd", arguments, resilient_parsing=True).params))


def _print_outputs(ending: "Ending", *_: object) -> None:
    for text in map(as_text, ending.outputs):
        unsent = memoryview(f"{printable(text) if sys.stdout.isatty() else text}".removesuffix("\n").encode() + b"\n")
        while unsent:
            unsent = unsent[os.write(sys.stdout.fileno(), unsent) :]
