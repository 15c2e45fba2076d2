"""The flags that give settings: a short one for the common few, and its own path for each."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import click

from agentd.app.rust.flags import THEIR_FLAGS
from agentd.app.rust.variables import config_files
from agentd.app.short_flags import SHORT_FLAGS
from agentd.app.sources import SETTABLE, Sources
from agentd.base.errors import ConfigError
from agentd.cli.helping import HELP_ALL, Rare
from agentd.config.origin import Origin, Table, Text, sourced

_COMMON = "--instruction", "--intelligence", "--model"
_PATHS = {
    **{flag: short.path for flag, short in SHORT_FLAGS.items()},
    **THEIR_FLAGS,
    **{f"--{path}": path for path in SETTABLE},
}
_TEXT_FILES = {
    "instruction_file": ("--instruction.file", "agent.instruction"),
    "prompt_file": ("--prompt-file", "agent.prompt"),
}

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
INSTRUCTION_FILE = Rare(
    ["--instruction.file", "--instruction-file", "instruction_file"], metavar="FILE", help="Read the task from a file."
)
WORKFLOW_FILE = Rare(["--workflow", "workflow_files"], multiple=True, metavar="FILE", help="Add a workflow.")
_PEER = Rare(["--a2a-peer"], multiple=True, metavar="NAME=URL", help="Add an agent to delegate to.")
_UNLISTED = [click.Option([flag], hidden=True) for flag in ("--prompt-file", "--budget-exit-code")]


def option(flag: str) -> click.Option:
    short = SHORT_FLAGS.get(flag)
    return (click.Option if flag in _COMMON else Rare)(
        [flag, parameter(flag)],
        is_flag=SETTABLE[_PATHS[flag]].shape is bool,
        multiple=_takes_many(flag),
        metavar=short and short.metavar,
        help=short and short.help,
        hidden=short is None,
    )


def all_options() -> list[click.Parameter]:
    first, *rest = map(option, _PATHS)
    return [first, INSTRUCTION_FILE, *rest[:4], *SERVERS, _PEER, CONFIG, ENV, *rest[4:], *_UNLISTED, HELP_ALL]


def canonical(name: str) -> str:
    """The name of a flag. In a setting's path, a dash may stand for a dot or an underscore."""
    return name if f"--{name}" in _PATHS else _by_dashes().get(_dashed(name), name)


@cache
def _by_dashes() -> dict[str, str]:
    return {_dashed(path): path for path in SETTABLE}


def _dashed(path: str) -> str:
    return path.replace(".", "-").replace("_", "-")


def sources_from(values: Mapping[str, Any]) -> Sources:
    given_files = values.get("config", ())
    sources = Sources(
        files=[*(path for path in config_files() if path not in given_files), *given_files],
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
                setting, origin = SETTABLE[path], Origin(flag)
                value, *more = given if _takes_many(flag) else [given]
                if more:
                    raise ConfigError(origin.problem("is given twice. Give all its values at once, as JSON."))
                _override(sources.overrides, path, value is True or setting.read(value, origin), origin)
    for name, (flag, path) in _TEXT_FILES.items():
        if (file := values.get(name)) is not None:
            with sources.collecting():
                _override(sources.overrides, path, {"file": Text(file, Origin(flag))}, Origin(flag))
    if (code := values.get("budget_exit_code")) is not None:
        with sources.collecting():
            origin = Origin("--budget-exit-code")
            _override(sources.overrides, "lifecycle.exit_code_map", sourced({"3": code, "7": code}, origin), origin)
    _add_items(sources, values)
    return sources


def _add_items(sources: Sources, values: Mapping[str, Any]) -> None:
    for file in values.get("workflow_files", ()):
        sources.additions.append(("workflows", sourced({"file": file}, Origin("--workflow"))))
    for peer in values.get("a2a_peer", ()):
        name, _, endpoint = peer.partition("=")
        if endpoint and "://" not in name:
            sources.additions.append(("a2a.peers", sourced({"name": name, "endpoint": endpoint}, Origin("--a2a-peer"))))
        else:
            sources.problems.append("--a2a-peer: write it as NAME=URL")


def _override(overrides: Table, path: str, value: object, origin: Origin) -> None:
    if overrides.get_path(path.split(".")) is not None:
        raise ConfigError(origin.problem(f"another flag has already set {path}."))
    overrides.put_path(path.split("."), value, origin)


def _takes_many(flag: str) -> bool:
    """Whether the flag sets a list or a map. A repeat looks as if it would add, so it must not quietly replace."""
    return SETTABLE[_PATHS[flag]].shape in (tuple, dict)


def parameter(flag: str) -> str:
    """The name under which click hands over the flag's value."""
    return "set" + flag.replace("-", "_").replace(".", "__")


STORE = [option(flag) for flag in ("--store.file.path", "--store.kind", "--agent.name")]
"""The settings that say where an instance's store is."""
