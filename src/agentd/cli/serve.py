"""`agentd serve`: a module's functions, or a config's workflows, over MCP or HTTP."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import click
from click.core import ParameterSource

from agentd.base.errors import ConfigError
from agentd.cli.durations import seconds
from agentd.serve.options import Options

_NETWORK = "port", "host", "path", "stateless", "api_key", "api_key_env", "allow_host"


def _above_zero(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if (duration := seconds(context, parameter, text)) == 0:
        raise click.BadParameter("it must be more than zero.")
    return duration


def _shared_options(function: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.argument("file", type=click.Path(path_type=Path)),
        click.option("--name", metavar="NAME", help="The server's name (the file's stem)."),
        click.option("--port", type=click.IntRange(0, 65535), default=3545, metavar="N", help="3545, or 0 for any."),
        click.option("--host", default="127.0.0.1", metavar="HOST", help="127.0.0.1. Off loopback, it needs a key."),
        click.option("--api-key-env", metavar="NAME", help="The variable that holds the key for every route."),
        click.option("--api-key", metavar="KEY", help="The key itself, which other users can see in `ps`."),
        click.option("--allow-host", multiple=True, metavar="HOST", help="Answer to this Host or Origin too."),
        click.option("--store", metavar="DIR", help="Where paused nodes are kept."),
        click.option("--pause-ttl", callback=_above_zero, metavar="TIME", help="How long a pause can be resumed (7d)."),
        click.option("--standalone", is_flag=True, help="Serve nothing, and write STEM.server.pyz."),
    ]
    for option in reversed(options):
        function = option(function)
    return function


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Serve the @tool, @node and @resource functions of a Python file, or the manual workflows of a config.

    \b
      agentd serve mcp tools.py
      agentd serve http tools.py --port 8080
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@command.command()
@click.option("--transport", type=click.Choice(["stdio", "http"]), default="stdio", help="stdio by default.")
@click.option("--path", default="/mcp", metavar="PATH", help="Where HTTP serves it (/mcp).")
@click.option("--stateless", is_flag=True, help="Keep no sessions, so that a restart loses none.")
@_shared_options
@click.pass_context
def mcp(context: click.Context, /, transport: str, **values: Any) -> None:
    """Serve FILE over MCP."""
    given = [name for name in _NETWORK if context.get_parameter_source(name) is ParameterSource.COMMANDLINE]
    if transport == "stdio" and given:
        raise ConfigError(f"--{given[0].replace('_', '-')} needs --transport http.")
    _serve("stdio" if transport == "stdio" else "mcp", **values)


@command.command()
@_shared_options
def http(**values: Any) -> None:
    """Serve FILE over plain HTTP. GET /list says what there is."""
    _serve("http", path="/", **values)


def _serve(protocol: Literal["stdio", "mcp", "http"], file: Path, standalone: bool, **values: Any) -> None:
    if values["api_key"] is not None and (standalone or values["api_key_env"]):
        reason = "would put the key in the file" if standalone else "and --api-key-env cannot both be given"
        raise ConfigError(f"--api-key {reason}. Give --api-key-env NAME alone.")
    options = Options(
        protocol,
        name=values["name"] or file.stem,
        host=values["host"].strip("[]"),
        port=values["port"],
        path="/" + values["path"].strip("/"),
        allowed_hosts=values["allow_host"],
        store=values["store"],
        pause_ttl=values["pause_ttl"],
        key_variable=values["api_key_env"],
        key=values["api_key"],
        is_stateless=values.get("stateless", False),
    )
    is_config = file.suffix.lower() in (".yaml", ".yml", ".json", ".jsonc")
    if not is_config and file.suffix != ".py":
        raise ConfigError(f"{file}: give a Python file, or a YAML or JSON config.")
    if standalone and is_config:
        raise ConfigError("--standalone takes a Python file, and not a config.")
    if standalone:
        from agentd.serve.bundle.build import build

        click.echo(build(file, options))
        return
    from agentd.serve.running import module_opener, serve

    if is_config:
        from agentd.app.serving import config_opener

        serve(config_opener(file, options), options)
    else:
        serve(module_opener(file, options), options)
