"""Puts this process in a sandbox, between the keeper's fork and the program's own code. There is no way back."""

import os
import shutil
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from agentd.process.libc import capset, prctl
from agentd.process.sandbox import installed, landlock, paths, seccomp
from agentd.process.sandbox.policy import ANY, INSIDE, LOOPBACK, Host, Sandbox
from agentd.process.sandbox.support import why_unenforceable
from agentd.process.sandbox.warden import start_warden

_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38
_CAPABILITY_VERSION = 0x20080522


def enter(sandbox: Sandbox, command: str, env: Mapping[str, str], scratch: str, launch: int) -> dict[str, str]:
    """Returns the environment for `command`. Raises `OSError`, and then the program must not be run."""
    if lack := why_unenforceable(sandbox):
        raise OSError(0, lack)
    software = list(installed.software_for(command, env))
    variables = _variables(sandbox, env, Path(scratch))
    hosts, is_open = sandbox.hosts, ANY in sandbox.network
    if Path(command).name == "npx" and not is_open and "npm_config_cache" not in env:
        software += _lend_npm_cache(Path(env.get("HOME", "/"), ".npm"), Path(variables["npm_config_cache"]))
        variables |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    rules = paths.rules_for(sandbox, software, Path(scratch))

    warden = start_warden(hosts, env, launch) if hosts else None
    proxy_port = warden.proxy_port if warden else None
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    landlock.restrict(rules, None if is_open else _ports(hosts, proxy_port))
    _drop_capabilities()
    if warden:
        warden.hand_over(seccomp.install("from_warden", may_listen=any(host.is_loopback for host in hosts)))
    else:
        seccomp.install("internet" if is_open else "none", may_listen=is_open)
    return variables if is_open else _with_proxy(variables, proxy_port)


def _ports(hosts: Sequence[Host], proxy_port: int | None) -> list[tuple[int, int]] | None:
    """The loopback ports that can be used, with their rights. `None` is all of them."""
    local = [host.port for host in hosts if host.is_loopback]
    if None in local:
        return None
    ports = [(port, landlock.BIND | landlock.CONNECT) for port in local if port]
    return [*ports, (proxy_port, landlock.CONNECT)] if proxy_port else ports


def _drop_capabilities() -> None:
    """With no new privileges, not even root gets them back by running a program."""
    with suppress(OSError):  # Past the last capability, or at once for a user who has none.
        for capability in count():
            prctl(_PR_CAPBSET_DROP, capability)
    capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def _variables(sandbox: Sandbox, env: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """`env`, with each temporary folder and cache that the program could not write moved to its private folder."""
    writable = [paths.real(each) for each in sandbox.write]
    readable = [*writable, *map(paths.real, sandbox.read)]
    private = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), scratch)
    private |= {"XDG_CACHE_HOME": scratch / ".cache", "npm_config_cache": scratch / ".npm"}
    variables = {**env, INSIDE: "1"}
    for name, folder in private.items():
        if not (env.get(name) and paths.is_within(paths.real(env[name]), writable)):
            variables[name] = str(folder)
    if not paths.is_within(paths.real(Path(env.get("HOME", "/"), ".gitconfig")), readable):
        variables.setdefault("GIT_CONFIG_GLOBAL", os.devnull)  # git stops at settings that it cannot read.
    return variables


def _lend_npm_cache(users: Path, private: Path) -> list[Path]:
    """Fills a private cache from the user's, and returns the folders of that one which must be readable.

    The user's is never written, since that would plant code for others to run. But npm rewrites its index as it reads
    it, and puts a lock beside what it runs. So the index is copied, and the rest is linked piece by piece.
    """
    index, content = "_cacache/index-v5", users / "_cacache/content-v2"
    with suppress(OSError):
        shutil.copytree(users / index, private / index, copy_function=shutil.copyfile)
    for piece in (content, *users.glob("_npx/*/node_modules"), *users.glob("_npx/*/package*.json")):
        link = private / piece.relative_to(users)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(piece)
    return [content, users / "_npx"]


def _with_proxy(env: Mapping[str, str], port: int | None) -> dict[str, str]:
    """`env` with the warden's proxy, or with none, in place of any other."""
    variables = {name: value for name, value in env.items() if not name.upper().endswith("_PROXY")}
    if port:
        ours = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), f"http://127.0.0.1:{port}")
        ours["NO_PROXY"] = ",".join(LOOPBACK)
        variables |= ours | {name.lower(): value for name, value in ours.items()} | {"NODE_USE_ENV_PROXY": "1"}
    return variables
