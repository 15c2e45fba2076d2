"""Services as containers, on real Podman. It needs root, `podman`, `runc` and a static `busybox`, and pulls nothing."""

import json
import secrets
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support.command import eventually, free_port
from tests.support.dev import daemons_under
from tests.support.stack import Shop, get, only_error

pytestmark = pytest.mark.by_hand

CONFIG = """
[containers]
cgroups = "no-conmon"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
pull_policy = "never"
"""
# `podman build` would take a --cgroup-parent as its own, and try to delete it. Only `run` is given one.
WRAPPER = """#!/bin/sh
export CONTAINERS_CONF={home}/containers.conf
verb=$1; shift
case $verb in
  run) set -- --cgroup-parent {cgroup} "$@" ;;
  build) set -- --isolation chroot "$@" ;;
esac
exec {podman} --root {home}/root --runroot {home}/run --tmpdir {home}/tmp --storage-driver vfs "$verb" "$@"
"""
DOCKERFILE = """FROM localhost/base
COPY health /www/health
RUN ["/busybox", "test", "-s", "/www/health"]
CMD ["/busybox", "sh", "-c", "echo $GREETING $KEY; trap exit TERM; /busybox httpd -f -p 127.0.0.1:$PORT -h /www & wait"]
"""


@pytest.fixture
def podman(agentd):
    """Puts a Podman with storage and a cgroup of its own on the path, and gives a way to call it."""
    if not (program := shutil.which("podman")) or not (busybox := shutil.which("busybox")):
        pytest.skip("needs podman, runc and busybox-static")
    cgroup, wrapper = f"agentd-test-{secrets.token_hex(6)}", agentd.folder / "shims/podman"

    def call(*arguments):
        return subprocess.run([wrapper, *arguments], check=True, capture_output=True, text=True).stdout

    with tempfile.TemporaryDirectory() as home:  # Podman refuses a long --runroot.
        Path(home, "containers.conf").write_text(CONFIG)
        wrapper.write_text(WRAPPER.format(home=shlex.quote(home), cgroup=cgroup, podman=program))
        with tarfile.open(f"{home}/base.tar", "w", dereference=True) as base:
            base.add(busybox, "busybox")
        call("import", f"{home}/base.tar", "localhost/base")
        try:
            yield call
        finally:
            for daemon in daemons_under(agentd.folder):
                daemon.kill()
            call("rm", "--all", "--force", "--time=0")
            for ours in list(Path("/sys/fs/cgroup").rglob(cgroup)):
                for folder in sorted(ours.glob("**/"), reverse=True):
                    folder.rmdir()


@pytest.fixture
def boxed(agentd, podman):
    shop = Shop(agentd.folder / "shop", agentd.env)
    shop.add("api", None, dockerfile="Dockerfile", params={"GREETING": "hello"}, secrets={"required": ["KEY"]})
    shop.write(".env", "KEY=s3cr3t-value")
    shop.write("services/main/api/Dockerfile", DOCKERFILE)
    shop.write("services/main/api/health", "first")
    return shop


def test_a_container_is_built_run_read_rebuilt_and_stopped(boxed, podman):
    assert boxed.call("doctor")["data"]["host"] == {"kind": "local", "canUp": True, "containerRuntimeReachable": True}
    url = boxed.ready()["api"]["url"] + "/health"
    assert (get(url), "hello ***" in boxed.texts()) == ((200, "first"), True)
    assert "s3cr3t" not in str(json.loads(podman("inspect", podman("ps", "-q").strip()))[0]["Config"]["CreateCommand"])
    boxed.write("services/main/api/health", "")
    assert "its build exited with code" in eventually(lambda: boxed.readiness()["failures"])[0]["message"]
    boxed.write("services/main/api/health", "second")
    eventually(lambda: get(url) == (200, "second"))
    assert len(podman("ps", "--all", "-q").split()) == 1
    assert boxed.call("down")["data"] == {"ok": True}
    assert podman("ps", "--all", "-q") == ""


def test_a_container_that_ignores_term_or_cannot_start_is_not_left(boxed, podman):
    boxed.write("services/main/api/Dockerfile", DOCKERFILE.replace("trap exit TERM; ", ""))
    boxed.add("both", image="localhost/absent", dependsOn=["api"], restart="no")
    assert only_error(boxed.up(containers=True))[0] == "UP_RESOURCE_FAILED"
    assert boxed.ready()["both"]["state"] == "healthy"  # As a process, now.
    boxed.client.stop()
    assert podman("ps", "--all", "-q") == ""


def test_a_worker_is_not_healthy_while_its_container_has_yet_to_run(agentd, boxed, podman):
    wrapper = agentd.folder / "shims/podman"
    wrapper.write_text(wrapper.read_text().replace("run) ", "run) until [ -e ../pulled ]; do sleep 0.1; done; "))
    boxed.add("api", None, dockerfile="Dockerfile", appType="worker", port=free_port())
    boxed.up(wait=0)
    boxed.reaches("api", "starting")
    assert boxed.up(wait=3)["data"]["ready"] is False
    boxed.write("services/main/pulled", "")
    boxed.reaches("api", "healthy")


def test_a_daemon_that_is_killed_leaves_no_container(agentd, boxed, podman):
    boxed.ready()
    daemons_under(agentd.folder)[0].kill()
    eventually(lambda: podman("ps", "--all", "-q") == "")


def test_down_removes_a_container_whose_janitor_was_killed_too(agentd, boxed, podman):
    boxed.ready()
    [daemon] = daemons_under(agentd.folder)
    [janitor] = [child for child in daemon.children() if child.name() == "sh"]
    janitor.kill()
    daemon.kill()
    assert boxed.call("down")["data"] == {"ok": True}
    assert podman("ps", "--all", "-q") == ""
