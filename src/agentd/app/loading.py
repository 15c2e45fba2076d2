"""Checking the settings: all of them for a supervisor, or only the part that a command needs."""

import copy
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agentd.app.naming import layers_of, name_of
from agentd.app.rust import variables as theirs
from agentd.app.rust.expectations import warn_of_expectations
from agentd.app.rust.rules import items_of
from agentd.app.sandboxes import check_sandboxes, with_protection
from agentd.app.settings import Settings, check_workflows, cross_check
from agentd.app.sources import VARIABLES, Sources, add_servers, environment_of, merge_layers, merged, with_servers
from agentd.app.workflows import include_workflows, resolve_secrets, spelt_secrets
from agentd.base.errors import ConfigError, suggest
from agentd.base.redaction import Redactor
from agentd.base.urls import show_url
from agentd.config.files import tracking
from agentd.config.origin import Origin, Table, origin_of, sourced
from agentd.config.paths import check_variables
from agentd.config.secrets import Secret, Vault
from agentd.config.validation import problem_at, validate
from agentd.config.warnings import gathering_warnings, warn
from agentd.runtime.boot.layers import Layers
from agentd.tools.settings import Server


@dataclass(frozen=True)
class Loaded:
    """Checked settings, with what was learned in reading them."""

    settings: Settings
    redactor: Redactor
    name: str
    dotenv: Mapping[str, str]
    """Variables from `--env` files, which the real environment did not set."""
    secrets: Mapping[str, str]
    """The value of each reference that an `http` step holds."""
    files: tuple[Path, ...]
    """What was read."""
    sources: Sources
    warnings: tuple[str, ...] = ()
    """For the user to see, such as each server or skill that was passed over."""
    layers: Layers = Layers()  # noqa: RUF009 - it is frozen


def load(sources: Sources, *, to_start: bool = True) -> Loaded:
    """Raises `ConfigError` with every problem that it can find. It changes nothing, so it can be done again.

    Unless it is `to_start`, a config of version 2 may leave its task and its model to be given then.
    """
    with tracking() as files, gathering_warnings() as warnings:
        try:
            loaded = _load(copy.deepcopy(sources), files, to_start)
        except ConfigError as error:  # What was passed over may be why something else is missing.
            raise ConfigError(*error.problems, *warnings) from None
    return replace(loaded, files=tuple(files), sources=sources, warnings=tuple(loaded.redactor.with_stars(warnings)))


def _load(sources: Sources, files: Sequence[Path], to_start: bool) -> Loaded:
    dotenv, environ = environment_of(sources)
    raw = merge_layers(sources, dotenv)
    add_servers(raw, sources, environ)
    include_workflows(raw, sources.problems)
    unread = bool(sources.problems)  # Then whatever seems to be missing may just be in what was not read.

    problems, vault = sources.problems, Vault(environ)
    settings, broken = validate(Settings, raw, vault, problems)
    if not unread:
        problems += _across_sections(settings, raw, broken, to_start)
    problems += (problem_at(raw, *problem) for problem in check_sandboxes(settings))
    secrets = resolve_secrets(settings.workflows, raw, vault, problems)
    taken = {name for name, _ in vault.found}
    problems += _check_variables({name: value for name, value in environ.items() if name not in taken}, raw)
    redactor = Redactor(vault.found)
    problems += spelt_secrets(raw, redactor)
    if problems:
        raise ConfigError(*redactor.with_stars(list(dict.fromkeys(problems))))
    warn_of_expectations(raw, settings)
    settings = _ready_to_start(settings, raw, sources, files)
    name, layers = name_of(settings, sources.files), layers_of(settings, raw, sources.files)
    return Loaded(settings, redactor, name, dotenv, secrets, (), sources, layers=layers)


def _across_sections(settings: Settings, raw: Table, broken: set[str], to_start: bool) -> Iterator[str]:
    may_be_a_layer = not to_start and theirs.declares_their_version(raw)
    for place, problem in cross_check(settings, broken):
        if may_be_a_layer and not place:  # A problem with no place is something that was left out.
            warn(f"it cannot start as it is: {problem}")
        else:
            yield problem_at(raw, place, problem)


def _check_variables(environ: Mapping[str, str], raw: Table) -> Iterator[str]:
    if not theirs.are_meant_for_us(raw, environ):
        theirs.warn_of_unread(environ, [*VARIABLES, theirs.CONFIG])
    numbered = filter(theirs.NUMBERED_TOKEN.fullmatch, environ)
    return check_variables(environ, [*VARIABLES, theirs.CONFIG, *numbered])


def _ready_to_start(settings: Settings, raw: Table, sources: Sources, files: Sequence[Path]) -> Settings:
    """The settings, with all that their programs are started with. `files` is what was read."""
    servers = with_protection(settings, raw, [*sources.env_files, *sources.mcp_files], files)
    mcp = settings.mcp.model_copy(update={"servers": tuple(map(_with_this_agentd, servers))})
    return settings.model_copy(update={"mcp": mcp})


def _with_this_agentd(server: Server) -> Server:
    """The program `agentd` is the one now running. Under cron or systemd, `PATH` seldom leads to it."""
    if server.command != "agentd":
        return server
    env = {name: Secret(os.environ[name]) for name in ("PYTHONPATH", "XDG_STATE_HOME") if name in os.environ}
    args = "-P", "-m", "agentd", *server.args
    return server.model_copy(update={"command": sys.executable, "args": args, "env": env | server.env})


def load_without_secrets(sources: Sources, *, whole: bool) -> tuple[Settings, str]:
    """The settings less those for endpoints, servers, channels, principals and peers, and the instance's name.

    Unless `whole`, only what says where the store is. A half-edited workflow then does not get in the way.
    """
    raw = merged(sources)
    if whole:
        include_workflows(raw, sources.problems)
    elif isinstance(agent := raw.get("agent"), Table):
        for key in agent.keys() - {"name"}:
            del agent[key]
    with_secrets = {"intelligence", "mcp", "engine", "notify", "observability"}
    for key in raw.keys() & with_secrets if whole else raw.keys() - {"agent", "store"}:
        del raw[key]
    if isinstance(store := raw.get("store"), Table):
        postgres = store.get("postgres")
        if isinstance(postgres, Table) and postgres.get("url"):
            postgres["url"] = "postgresql://"  # It is a secret, and only that there is one matters here.
    if isinstance(a2a := raw.get("a2a"), Table):
        for key in a2a.keys() - {"listen", "tools"}:
            del a2a[key]
    settings, broken = validate(Settings, raw, Vault({}), sources.problems)
    found = check_workflows(settings, {*broken, "mcp", "a2a"})
    problems = [*sources.problems, *(problem_at(raw, *each) for each in found)]
    if problems:
        raise ConfigError(*problems)
    return settings, name_of(settings, sources.files)


def load_store(sources: Sources) -> tuple[Settings, Redactor]:
    """The settings that it takes to dial a `postgres` or `mcp` store. No other secret need be set."""
    dotenv, environ = environment_of(sources)
    raw = merge_layers(sources, dotenv)
    needed = _only(raw, ["store", "mcp.connect_timeout", "mcp.default_timeout", "security.tls_ca"])
    if name := raw.get_path(("store", "mcp", "server")):
        needed.put_path(("mcp", "servers"), [each for each in _servers_in(raw) if each.get("name") == name], Origin())
    settings, redactor = _validate_part(needed, Vault(environ), dotenv, sources.problems)
    return _ready_to_start(settings, raw, sources, [path.absolute() for path in sources.files]), redactor


def load_sections(sources: Sources, paths: Sequence[str], kind: type[Vault] = Vault) -> tuple[Settings, Redactor]:
    """Only the settings at these dotted paths, so that no other secret need be set."""
    sources = copy.deepcopy(sources)
    with gathering_warnings():
        raw, (dotenv, environ) = with_servers(sources), environment_of(sources)
        return _validate_part(_only(raw, paths), kind(environ), dotenv, sources.problems)


def load_server(sources: Sources, wanted: str) -> tuple[Server, Settings, Redactor]:
    """The server of that name or URL, and what it takes to dial it. No other secret need be set."""
    dotenv, environ = environment_of(sources)
    raw = merge_layers(sources, dotenv)
    with gathering_warnings() as warnings:
        add_servers(raw, sources, environ)
    if sources.problems:
        raise ConfigError(*sources.problems)
    servers = _servers_in(raw)
    server = next((each for each in servers if wanted in (str(each.get("name")), each.get("endpoint"))), None)
    if server is None and "://" not in wanted:
        hint = (
            suggest(wanted, (str(each.get("name")) for each in servers)) if servers else "Give its -c FILE, or its URL."
        )
        raise ConfigError(f"no server is named {wanted!r}. {hint}", *warnings)
    needed, origin = _only(raw, ["mcp.connect_timeout", "security.tls_ca"]), Origin("SERVER")
    needed.put_path(("mcp", "servers"), [server or sourced({"name": "server", "endpoint": wanted}, origin)], origin)
    settings, redactor = _validate_part(needed, Vault(environ), dotenv, sources.problems)
    named = settings.mcp.servers[0]
    return named if server else named.model_copy(update={"name": show_url(wanted)}), settings, redactor


def _only(raw: Table, paths: Sequence[str]) -> Table:
    """The part of the settings that is at these dotted paths."""
    part = Table()
    for path in (each.split(".") for each in paths):
        if (value := raw.get_path(path)) is not None:
            part.put_path(path, value, origin_of(value))
    return part


def _servers_in(raw: Table) -> list[Table]:
    return [server for _, server in items_of(raw.get_path(("mcp", "servers")))]


def _validate_part(
    part: Table, vault: Vault, dotenv: Mapping[str, str], problems: list[str]
) -> tuple[Settings, Redactor]:
    """Raises `ConfigError`, also for the problems that were found earlier."""
    settings, _ = validate(Settings, part, vault, problems)
    redactor = Redactor(vault.found)
    if problems:
        raise ConfigError(*redactor.with_stars(problems))
    os.environ.update(dotenv)  # For the proxy, CA and state variables, as the agent would have them.
    return settings, redactor
