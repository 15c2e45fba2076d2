"""`agentd [flags]`: run an agent."""

import sys
from typing import TYPE_CHECKING, Any

import click
import msgspec

from agentd import __version__
from agentd.app.loading import load
from agentd.app.settings import Settings
from agentd.base.text import printable
from agentd.base.values import as_text
from agentd.cli.flags import all_options, sources_from

if TYPE_CHECKING:
    from agentd.base.events import RunEnded

_EPILOG = """\b
Every setting is also a flag and a variable:
  --limits.run.steps 5    AGENTD_LIMITS_RUN_STEPS=5

\b
Commands:
  agentd demo    Watch a small job run. It needs no key.
"""


@click.command(params=all_options(), epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--validate-config", is_flag=True, help="Check the settings, and start nothing.")
@click.option("--config-schema", is_flag=True, help="Print the settings' JSON Schema.")
@click.version_option(__version__, message="agentd %(version)s", help="Print the version.")
def command(validate_config: bool, config_schema: bool, **values: Any) -> int:
    """Run an agent as a supervised, bounded process. The result goes to stdout, telemetry to stderr, and the
    exit code says how it ended.

    \b
      agentd --instruction "Summarise /data/report.md" \\
        --intelligence https://gw.example/v1 --mcp fs=https://fs.example/mcp
    """
    if config_schema:
        click.echo(msgspec.json.format(msgspec.json.encode(Settings.model_json_schema())))
        return 0
    loaded = load(sources_from(values))
    if validate_config:
        click.echo("agentd: the settings are valid", err=True)
        return 0
    from agentd.app.launch import launch

    return launch(loaded, _print_output)


def _print_output(ended: "RunEnded", *_: object) -> None:
    if ended.output is not None:
        text = as_text(ended.output)
        text = printable(text) if sys.stdout.isatty() else text
        sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")
        sys.stdout.buffer.flush()
