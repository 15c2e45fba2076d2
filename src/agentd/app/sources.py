"""Where settings come from: files, variables and flags, laid over each other key by key. Nothing is checked here."""

import copy
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agentd.app.rust import variables as theirs
from agentd.app.rust.flags import THEIR_FLAGS, THEIR_SETTINGS
from agentd.app.rust.rules import listed
from agentd.app.rust.translation import rename_keys, translate_settings
from agentd.app.settings import Settings
from agentd.app.short_flags import SHORT_FLAGS
from agentd.base.errors import ConfigError, suggest
from agentd.base.values import Json
from agentd.config.document import read_document
from agentd.config.origin import Origin, Table, Text, origin_of, sourced
from agentd.config.paths import settings_of, variable_for
from agentd.config.warnings import warn
from agentd.tools.desktop import read_servers
from agentd.tools.settings import IN_THE_HOST, LOCAL

SETTINGS = {setting.dotted: setting for setting in settings_of(Settings)}
SETTABLE = THEIR_SETTINGS | SETTINGS
"""All that a flag or a variable can set."""
VARIABLES = {
    "INSTRUCTION": SETTINGS["agent.instruction"],
    **{variable_for(flag): SETTABLE[path] for flag, path in THEIR_FLAGS.items()},
    **{variable_for(flag): SETTINGS[short.path] for flag, short in SHORT_FLAGS.items()},
    **{setting.variable: setting for setting in SETTABLE.values()},
}
_ALTERNATIVES = {"agent": {"instruction"}, "intelligence": {"token", "token_file"}}
"""Keys that say one thing between them, so that a layer which gives any replaces them all."""


@dataclass
class Sources:
    """Where settings are read from. `overrides` is the top layer, and the `mcp_` lists add servers."""

    files: Sequence[Path] = ()
    env_files: Sequence[Path] = ()
    overrides: Table = field(default_factory=Table)
    mcp_files: Sequence[Path] = ()
    mcp_servers: list[Table] = field(default_factory=list)
    mcp_tags: Sequence[str] = ()
    has_local_tools: bool = False
    problems: list[str] = field(default_factory=list)
    defaults: Table = field(default_factory=Table)
    """The bottom layer."""
    additions: list[tuple[str, Table]] = field(default_factory=list)
    """Items that flags add, each to the list at its path."""

    @property
    def has_flags(self) -> bool:
        """Whether anything but files and variables gives it settings."""
        return any((self.overrides, self.defaults, self.additions, self.mcp_servers, self.mcp_files, self.mcp_tags))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.problems += error.problems

    def add_tools(self, module: Path) -> None:
        """From `--tools FILE.py`: a server named for the file."""
        if module.suffix != ".py" or not module.is_file():
            raise ConfigError(f"--tools: {module} is not a Python file.")
        args = ["serve", "mcp", str(module.absolute())]
        server = {"name": re.sub(r"[^\w-]+", "-", module.stem), "command": "agentd", "args": args}
        self.mcp_servers.append(sourced(server, Origin("--tools")))

    def add_server(self, flag: str, value: str) -> None:
        """From `--mcp name=URL` or `--mcp-command 'name=PROGRAM ARG...'`."""
        origin, is_url = Origin(flag), flag == "--mcp"
        name, _, target = value.partition("=")
        try:
            words = [target] if is_url else shlex.split(target)
        except ValueError as error:
            raise ConfigError(origin.problem(f"{name}: {error}.")) from None
        if not any(words) or "://" in name:
            raise ConfigError(origin.problem(f"write it as NAME={'URL' if is_url else 'PROGRAM ARG...'}"))
        how = {"endpoint": target} if is_url else {"command": words[0], "args": words[1:]}
        self.mcp_servers.append(sourced({"name": name, **how}, origin))


def merged(sources: Sources) -> Table:
    """The files, variables and flags as one table, not yet checked."""
    return merge_layers(sources, environment_of(sources)[0])


def with_servers(sources: Sources) -> Table:
    """As `merged`, with the servers that flags and other programs' files add."""
    dotenv, environ = environment_of(sources)
    raw = merge_layers(sources, dotenv)
    add_servers(raw, sources, environ)
    return raw


def environment_of(sources: Sources) -> tuple[dict[str, Text], dict[str, Text]]:
    """What the `--env` files add, and the whole environment with that."""
    dotenv: dict[str, Text] = {}
    for path in sources.env_files:
        from agentd.config.dotenv import read_dotenv

        with sources.collecting():
            dotenv |= read_dotenv(path, defaults=dotenv, overrides=os.environ)
    return dotenv, dotenv | {name: Text(value) for name, value in os.environ.items()}


def merge_layers(sources: Sources, dotenv: Mapping[str, Text]) -> Table:
    """The defaults, then the files, the variables and the flags, in our own words. Later layers win."""
    raw = copy.deepcopy(sources.defaults)
    for path in sources.files:
        with sources.collecting():
            _lay_over(raw, read_document(path), sources.problems)
    environ = {**dotenv, **os.environ}
    reads_theirs = theirs.are_meant_for_us(raw, environ)
    for variables in (dotenv, os.environ):
        if reads_theirs:
            _lay_over(raw, _variables(sources, theirs.under_our_names(variables)), sources.problems)
        _lay_over(raw, _variables(sources, variables), sources.problems)
    _lay_over(raw, copy.deepcopy(sources.overrides), sources.problems)
    for dotted, item in copy.deepcopy(sources.additions):
        raw.put_path(keys := dotted.split("."), [*listed(raw.get_path(keys)), item], Origin())
    sources.problems += translate_settings(raw, environ)
    return raw


def _variables(sources: Sources, environ: Mapping[str, str]) -> Table:
    variables, names = Table(), dict[str, str]()
    for name, setting in VARIABLES.items():
        if value := environ.get(name):
            if (shorter := names.get(setting.dotted)) and environ[shorter] != value:
                warn(f"{shorter} does nothing, since {name} is set too.")
            names[setting.dotted] = name
            origin = origin_of(value) if origin_of(value).source else Origin(name)
            with sources.collecting():
                variables.put_path(setting.keys, setting.read(value, origin), origin)
    return variables


def _lay_over(raw: Table, layer: Table, problems: list[str]) -> None:
    problems += rename_keys(layer)
    for section, keys in _ALTERNATIVES.items():
        earlier, later = raw.get(section), layer.get(section)
        if isinstance(earlier, Table) and isinstance(later, Table) and keys & later.keys():
            for key in keys:
                earlier.pop(key, None)
    raw.merge(layer)


def add_servers(raw: Table, sources: Sources, environ: Mapping[str, str]) -> None:
    """Adds the servers that flags and other programs' files name, and the tags that flags give."""
    if not isinstance(raw.get("mcp"), Table | None):
        return  # Validation will say so.
    servers = [*listed(raw.get_path(("mcp", "servers")) or [])]
    for path in sources.mcp_files:
        with sources.collecting():
            servers += read_servers(path, environ)
    servers += sources.mcp_servers
    if sources.has_local_tools:
        _add_local_server(servers, sources.problems)
    if sources.mcp_files or sources.mcp_servers or sources.has_local_tools:
        raw.put_path(("mcp", "servers"), servers, Origin())
    by_name = {str(server.get("name")): server for server in servers if isinstance(server, Table)}
    for value in sources.mcp_tags:
        name, _, given = value.partition("=")
        origin = Origin("--mcp-tags")
        if not given:
            sources.problems.append(origin.problem("write it as NAME=TAG,TAG"))
        elif name not in by_name:
            sources.problems.append(origin.problem(f"no server is named {name!r}. {suggest(name, by_name)}"))
        else:
            tags = [Text(tag.strip(), origin) for tag in given.split(",")]
            earlier = by_name[name].get_path(("tags", "*")) or []
            by_name[name].put_path(("tags", "*"), listed(earlier) + tags, origin)


def _add_local_server(servers: list[Json], problems: list[str]) -> None:
    """The server for a host's functions. The settings may have an entry for it, to give it tags or a timeout."""
    origin = Origin("tools")
    entry = next((each for each in servers if isinstance(each, Table) and each.get("name") == LOCAL), None)
    if entry is None:
        servers.append(entry := sourced({"name": LOCAL}, origin))
    if taken := sorted(entry.keys() & {"endpoint", "command", "args", "env", "cwd", "sandbox", "protocol"}):
        problem = f"mcp.servers: the functions in tools= are the server {LOCAL}, so it takes no {' or '.join(taken)}."
        problems.append(entry.origin.problem(problem))
    entry.put("command", Text(IN_THE_HOST, origin), origin)
