"""A server's `sandbox`, as a user meets it: other people's servers inside one, and what is said of a bad one."""

import errno
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from agentd.base.errors import ConfigError
from agentd.listener.auth.identity import Identity
from agentd.listener.http import Link
from agentd.listener.limits import Unauthenticated
from agentd.process.sandbox import landlock, seccomp
from agentd.testing import Call
from tests.support.command import PATIENCE, free_port, job
from tests.support.sandboxes import calling, needs_sandbox, serving
from tests.support.settings import URL, loaded, scratch_folder, write  # noqa: F401

pytestmark = needs_sandbox
PEERS = Path(__file__).parents[2] / ".peers"


def peer(path):
    if not (PEERS / path).exists():
        pytest.skip("needs other people's servers: run `make peers`")
    return PEERS / path


def load(sandbox, server=None, **settings):
    declared = {"name": "s", **(server or {"command": "true"}), "sandbox": sandbox}
    settings |= {"mcp": {"servers": [declared]}, "agent": {"instruction": "Work."}, "intelligence": {"endpoints": URL}}
    return loaded("-c", write("agentd.yaml", json.dumps(settings)))


def run_job(agentd, server, tool, args):
    settings = {"mcp": {"servers": [{"name": "s", **server}]}, "workflows": calling("s", tool, args)}
    return agentd.run("-c", agentd.config(settings))


@pytest.mark.slow
def test_server_filesystem_works_and_the_kernel_stops_it_where_its_own_check_would_not(agentd, model):
    for name in ("work", "outside"):
        (agentd.folder / name).mkdir()
    (decoy := agentd.folder / "outside/decoy").write_text("decoy")
    command = peer("node_modules/.bin/mcp-server-filesystem")
    server = {"name": "fs", "command": str(command), "args": ["work", "outside"], "sandbox": {"write": "work"}}
    calls = [("write_file", {"path": "a", "content": "text"}), ("read_text_file", {"path": str(decoy)})]
    endpoint = model([*(Call(f"fs__{tool}", args) for tool, args in calls), "Done."])
    run = agentd.run(*job(endpoint, "-c", agentd.config({"mcp": {"servers": [server]}})))
    assert (run.code, (agentd.folder / "work/a").read_text()) == (0, "text"), run
    assert "EACCES" in endpoint.requests[-1].results[-1]


@pytest.mark.slow
def test_mcp_server_git_commits(agentd):
    (agentd.folder / ".gitconfig").write_text("[user]\nname = Unread\n")
    git = ["git", "-C", repository := str(agentd.folder / "repository")]
    subprocess.run(["git", "init", "-q", repository], check=True)
    Path(repository, "file").write_text("text")
    server = {"command": str(peer("git/bin/mcp-server-git")), "sandbox": {"write": repository}}
    for tool, args in (("git_add", {"files": ["file"]}), ("git_commit", {"message": "Add a file"})):
        run = run_job(agentd, server, tool, {"repo_path": repository, **args})
        assert run.code == 0, run
    assert subprocess.check_output([*git, "log", "--format=%s", "--name-only"]).split() == b"Add a file file".split()


@contextmanager
def registry_of(folder, source):
    """An npm registry that has one package, `decoy`, whose program is `source`. Gives its URL."""
    manifest = {"name": "decoy", "version": "1.0.0", "bin": {"decoy": "main.js"}}
    (folder / "package").mkdir(parents=True)
    (folder / "package/package.json").write_text(json.dumps(manifest))
    (folder / "package/main.js").write_text(f"#!/usr/bin/env node\n{source}")
    shutil.make_archive(folder / "decoy", "gztar", folder, "package")
    with serving(partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        versions = {"1.0.0": manifest | {"dist": {"tarball": f"{server.url}/decoy.tar.gz"}}}
        listing = {"name": "decoy", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        (folder / "decoy").write_text(json.dumps(listing))
        yield server.url


@pytest.mark.slow
@pytest.mark.parametrize("network", ["none", "any"], ids=["from its cache", "by downloading"])
def test_npx_runs_a_server(agentd, network):
    main = peer("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
    with registry_of(agentd.folder / "registry", f"if (process.argv[2]) import({json.dumps(str(main))})") as url:
        env = {"npm_config_registry": url, "npm_config_update_notifier": "false", "npm_config_audit": "false"}
        if network == "none":
            subprocess.run(["npx", "-y", "decoy"], env=agentd.env | env, cwd=agentd.folder, timeout=PATIENCE)
        sandbox = {"read": str(main.parents[3]), "network": network}
        server = {"command": "npx", "args": ["-y", "decoy", "."], "env": env, "sandbox": sandbox}
        run = run_job(agentd, server, "list_allowed_directories", {})
    assert (run.code, str(agentd.folder) in run.stdout) == (0, True), run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("is_driver", [False, True], ids=["on stdio", "as a driver"])
def test_agentds_own_server_works(agentd, is_driver):
    (agentd.folder / "tools.py").write_text("from agentd import tool\n@tool\ndef one() -> int:\n  'One.'\n  return 1")
    (agentd.folder / "state").mkdir()
    sandbox = {"read": "tools.py", "write": "state"}
    server = {"command": "agentd", "args": ["serve", "mcp", "tools.py", "--store", "state"], "sandbox": sandbox}
    if is_driver:
        server["args"] += ["--transport", "http", "--port", str(port := free_port())]
        server["endpoint"] = f"http://127.0.0.1:{port}/mcp"
    run = run_job(agentd, server, "one", {})
    assert (run.code, "1" in run.stdout) == (0, True), run


@pytest.mark.parametrize(
    ("sandbox", "problem"),
    [
        ({"read": "missing"}, "missing: No such file or directory"),
        ({"read": ".local/state/agentd"}, "agentd: it is agentd's own, and is always hidden"),
        ({"write": "work", "read": "work/link"}, "link: it is a link that the program could change"),
    ],
)
def test_a_grant_that_cannot_be_honoured_stops_the_start(agentd, sandbox, problem):
    for name in (".local/state/agentd", "work", "outside"):
        (agentd.folder / name).mkdir(parents=True)
    (agentd.folder / "work/link").symlink_to("../outside")
    run = run_job(agentd, {"command": "touch", "args": ["work/ran"], "sandbox": sandbox}, "tool", {})
    assert (run.code, problem in run.stderr, (agentd.folder / "work/ran").exists()) == (6, True, False), run


@pytest.mark.parametrize(
    ("network", "problem"),
    [
        ("https://example.com", "is not a host"),
        ("example.com:70000", "is not a host"),
        ("*", "is not a host"),
        (["none", "example.com"], "Write none alone"),
        ("Any", "Write any alone"),
    ],
)
def test_a_bad_network_is_refused(network, problem):
    with pytest.raises(ConfigError, match=problem):
        load({"network": network})


def test_agentds_own_server_is_told_at_once_that_its_usual_store_is_hidden():
    with pytest.raises(ConfigError, match="need --store DIR"):
        load({}, {"command": "agentd", "args": ["serve", "mcp", "tools.py"]})


def test_a_server_with_no_program_takes_no_sandbox():
    with pytest.raises(ConfigError, match="only a server with a command takes sandbox"):
        load({}, {"endpoint": URL})


@pytest.mark.parametrize("sandbox", [None, {}, {"network": []}])
def test_an_empty_sandbox_grants_nothing(sandbox):
    policy = load(sandbox).settings.mcp.servers[0].sandbox.policy()
    assert (policy.read, policy.write, policy.network) == ([], [], ("none",))


def failing(number):
    def fail():
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize(
    ("module", "name", "instead", "lack"),
    [
        (sys, "platform", "darwin", "needs Linux, and this is darwin"),
        (landlock, "version", failing(errno.ENOSYS), "built without it"),
        (landlock, "version", failing(errno.EOPNOTSUPP), "Add landlock to the kernel's lsm="),
        (landlock, "version", lambda: 4, r"Landlock 6 \(Linux 6.12\) to hold signals.* has Landlock 4"),
        (seccomp, "check", failing(errno.EINVAL), "needs seccomp filters"),
    ],
)
def test_a_kernel_that_cannot_enforce_it_is_refused_by_what_it_lacks(monkeypatch, module, name, instead, lack):
    monkeypatch.setattr(module, name, instead)
    with pytest.raises(ConfigError, match=f"sandbox: cannot be enforced: .*{lack}"):
        load({})


def test_a_writable_folder_that_holds_the_settings_is_warned_of():
    (warning,) = load({"write": "."}).warnings
    assert "cannot add, remove or rename entries directly in" in warning


@pytest.mark.parametrize("in_dev", [False, True])
@pytest.mark.parametrize(
    ("network", "reaches"),
    [("any", True), ("localhost", True), ("127.0.0.1:8420", True), ("localhost:1", False), ("none", False)],
)
def test_nobody_is_an_operator_for_being_local_if_a_sandbox_can_reach_the_listener(network, reaches, in_dev):
    dev = {"name": "s", "command": "agentd", "args": ["dev", "--sandbox", f"--network={network}"]}
    server = dev if in_dev else {"name": "s", "command": "true", "sandbox": {"network": network}}
    settings = {"mcp": {"servers": [server]}, "a2a": {"listen": "http://127.0.0.1:8420"}}
    settings |= {"agent": {"instruction": "Work."}, "intelligence": {"endpoints": URL}}
    found = loaded("-c", write("agentd.yaml", json.dumps(settings))).settings
    identity, local = Identity(lambda: found, None, None), Link(uid=os.geteuid())
    if reaches:
        with pytest.raises(Unauthenticated, match="the sandbox of s can reach this port"):
            identity.of(local, {})
    else:
        assert identity.of(local, {}).role == "operator"


def test_a_private_key_is_hidden():
    paths = {name: write(name, "decoy") for name in ("client_cert", "client_key")}
    peers = [{"name": "peer", "endpoint": "https://localhost:1", **{name: str(path) for name, path in paths.items()}}]
    hidden = load({}, a2a={"peers": peers}).settings.mcp.servers[0].sandbox.hidden
    assert {Path(path).absolute() for path in paths.values()} <= set(hidden)
