"""What the settings make each sandbox protect: the store, the logins, the secret files, and the settings themselves."""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from agentd.base.folders import private_paths
from agentd.base.values import Json
from agentd.config.fields import resolve_path
from agentd.config.origin import Text, origin_of
from agentd.config.secrets import REFERENCE, Secret
from agentd.config.validation import Problem
from agentd.config.warnings import warn
from agentd.process.sandbox.policy import ANY, NONE, PROTECTED
from agentd.process.sandbox.support import why_unenforceable
from agentd.runtime.settings.root import Settings
from agentd.tools.sandbox_settings import LoadedSandbox
from agentd.tools.settings import Server

_KEY_FILES = {"token_file", "client_key", "client_cert", "cert"}
"""A certificate's file may hold its key too."""


def check_sandboxes(settings: Settings) -> Iterator[Problem]:
    for place, server in enumerate(settings.mcp.servers):
        if server.sandbox and (lack := why_unenforceable(server.sandbox.policy())):
            yield ("mcp", "servers", place, "sandbox"), f"cannot be enforced: {lack}."
        is_serving = server.command == "agentd" and server.args[:1] == ("serve",)
        if server.sandbox and is_serving and not any(each.partition("=")[0] == "--store" for each in server.args):
            advice = "need --store DIR, in a folder that the sandbox may write. The usual one is hidden from it."
            yield ("mcp", "servers", place, "args"), advice


def with_protection(settings: Settings, raw: Json, secret: Iterable[Path], read: Collection[Path]) -> list[Server]:
    """The servers, each of whose sandboxes knows what to protect.

    `read` is all that the settings came from. `secret` is what among that may hold secrets, whatever its name.
    """
    servers = settings.mcp.servers
    if not any(server.sandbox or server.is_sandboxing_dev for server in servers):
        return list(servers)
    beside = (path.with_name(".env") for path in read if path.is_file())
    dotenvs = [path for path in (*read, *beside) if ".env" in (path.name, path.stem, path.suffix) and path.is_file()]
    stores = filter(None, [settings.store.file.path])
    hidden = sorted({path.absolute() for path in (*private_paths(), *stores, *secret, *dotenvs, *_secret_files(raw))})
    protected = [_protected(server, hidden, sorted(set(read))) for server in servers]
    for server in protected:
        for problem in _problems(server):
            warn(f"the sandbox of {server.name} {problem}")
    return protected


def _protected(server: Server, hidden: list[Path], read_only: list[Path]) -> Server:
    if server.is_sandboxing_dev:
        paths = json.dumps([list(map(str, hidden)), list(map(str, read_only))])
        server = server.model_copy(update={"env": server.env | {PROTECTED: Secret(paths)}})
    if not (asked := server.sandbox):
        return server
    from agentd.process.sandbox.paths import in_reach

    program, network = Path(server.command or ""), asked.network
    is_apart = program.is_absolute() and program.is_file() and not in_reach([program], asked.write)
    if server.endpoint and ANY not in network:  # A driver must be able to listen at its URL.
        url = urlsplit(server.endpoint.value)
        own = f"localhost:{url.port or (443 if url.scheme == 'https' else 80)}"
        network = own, *(each for each in network if each != NONE)
    loaded = LoadedSandbox.model_construct(
        read=(*asked.read, program) if is_apart else asked.read,
        write=asked.write,
        network=network,
        hidden=tuple(hidden),
        read_only=tuple(in_reach(read_only, asked.write)),  # Any change to this restarts the program, at a reload.
    )
    return server.model_copy(update={"sandbox": loaded})


def _problems(server: Server) -> Iterator[str]:
    if not server.sandbox:
        return
    from agentd.process.sandbox.paths import write_limits

    yield from write_limits(server.sandbox.policy())


def _secret_files(value: Json, key: str = "") -> Iterator[Path]:
    """The files that the settings name as holding a secret. None is opened, so this works for a part of them too."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _secret_files(each, "cert" if name == "key" and "cert" in value else name)
    elif isinstance(value, list):
        for each in value:
            yield from _secret_files(each)
    elif isinstance(value, str):
        names = [value] if key in _KEY_FILES else [path for kind, path in REFERENCE.findall(value) if kind != "secret"]
        for name in names:
            try:
                path = resolve_path(Text(name, origin_of(value)))
                if path.is_file():
                    yield path
            except (ValueError, OSError):
                continue  # It is somebody's data, and only looks like a path.
