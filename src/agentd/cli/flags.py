"""The flags that give settings: a short one for the common few, and its own path for each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from agentd.app.loading import SETTINGS, Sources
from agentd.app.short_flags import SHORT_FLAGS
from agentd.base.errors import ConfigError
from agentd.cli.helping import HELP_ALL, Rare
from agentd.config.origin import Origin, Table, Text

_COMMON = "--instruction", "--intelligence", "--model"
_PATHS = {flag: short.path for flag, short in SHORT_FLAGS.items()} | {f"--{path}": path for path in SETTINGS}

_FILE = click.Path(path_type=Path, readable=False)
CONFIG = click.Option(
    ["-c", "--config"], type=_FILE, multiple=True, metavar="FILE", help="YAML or JSON settings. Later files win."
)
ENV = Rare(["--env"], type=_FILE, multiple=True, metavar="FILE", help="Read variables from a dotenv file.")
SERVERS = [
    click.Option(["--tools"], type=_FILE, multiple=True, metavar="FILE.py", help="Add the @tool functions of a file."),
    click.Option(["--mcp"], multiple=True, metavar="NAME=URL", help="Add an MCP server."),
    Rare(["--mcp-command"], multiple=True, metavar="'NAME=CMD ...'", help="Add one that speaks stdio."),
    Rare(["--mcp-config"], type=_FILE, multiple=True, metavar="FILE", help="Add those of an mcpServers file."),
    Rare(["--mcp-tags"], multiple=True, metavar="NAME=TAG,...", help="untrusted_input, sensitive, egress."),
]
REMOTE_SERVERS = [each for each in SERVERS if each.name in ("mcp", "mcp_config")]
INSTRUCTION_FILE = Rare(["--instruction.file", "instruction_file"], metavar="FILE", help="Read the task from a file.")


def option(flag: str) -> click.Option:
    short = SHORT_FLAGS.get(flag)
    return (click.Option if flag in _COMMON else Rare)(
        [flag, parameter(flag)],
        is_flag=SETTINGS[_PATHS[flag]].shape is bool,
        multiple=_takes_many(flag),
        metavar=short and short.metavar,
        help=short and short.help,
        hidden=short is None,
    )


def all_options() -> list[click.Parameter]:
    first, *rest = map(option, _PATHS)
    return [first, INSTRUCTION_FILE, *rest[:4], *SERVERS, CONFIG, ENV, *rest[4:], HELP_ALL]


def sources_from(values: Mapping[str, Any]) -> Sources:
    sources = Sources(
        files=values.get("config", ()),
        env_files=values.get("env", ()),
        mcp_files=values.get("mcp_config", ()),
        mcp_tags=values.get("mcp_tags", ()),
    )
    for module in values.get("tools", ()):
        with sources.collecting():
            sources.add_tools(module)
    for flag in ("--mcp", "--mcp-command"):
        for value in values.get(flag[2:].replace("-", "_"), ()):
            with sources.collecting():
                sources.add_server(flag, value)
    for flag, path in _PATHS.items():
        given: Any = values.get(parameter(flag))
        if given not in (None, False, ()):
            with sources.collecting():
                setting, origin = SETTINGS[path], Origin(flag)
                value, *more = given if _takes_many(flag) else [given]
                if more:
                    raise ConfigError(origin.problem("is given twice. Give all its values at once, as JSON."))
                _override(sources.overrides, path, value is True or setting.read(value, origin), origin)
    if (file := values.get("instruction_file")) is not None:
        with sources.collecting():
            origin = Origin("--instruction.file")
            _override(sources.overrides, "agent.instruction", {"file": Text(file, origin)}, origin)
    return sources


def _override(overrides: Table, path: str, value: object, origin: Origin) -> None:
    if overrides.get_path(path.split(".")) is not None:
        raise ConfigError(origin.problem(f"another flag has already set {path}."))
    overrides.put_path(path.split("."), value, origin)


def _takes_many(flag: str) -> bool:
    """Such a flag looks as if repeating it would add, so a repeat must not quietly replace."""
    return SETTINGS[_PATHS[flag]].shape in (tuple, dict)


def parameter(flag: str) -> str:
    """The name under which click hands over the flag's value."""
    return "set" + flag.replace("-", "_").replace(".", "__")
