"""`--init`, judged from outside the namespaces that stand for its machine."""

import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import eventually
from tests.support.durable import chain, wait
from tests.support.namespaces import POWERED_OFF, RESTARTED, init_of, supervisor_of

pytest_plugins = "tests.support.namespaces"

NO_HOLD = "--init", "--init.min_uptime", "0"
STORE = {"file": {"path": "store"}}
FAILING = chain("job", {"kind": "fail", "message": "no"}, start="once")


def key(code, value):
    return struct.pack("llHHi", 0, 0, 1, code, value)


def mounts_of(process):
    lines = Path(f"/proc/{init_of(process).pid}/mounts").read_text().splitlines()
    return {target: (kind, options.split(",")) for _, target, kind, options, *_ in map(str.split, lines)}


@pytest.mark.parametrize("flags", [["--init"], ["--under-init", "x"]])
def test_it_is_refused_unless_the_pid_is_1(agentd, flags):
    process = agentd.run(*flags)
    assert process.code == 2
    assert "not PID 1" in process.stderr


@pytest.mark.parametrize(
    ("workflow", "codes", "seen"),
    [(chain("job", start="once"), {}, POWERED_OFF), (FAILING, {}, RESTARTED), (FAILING, {"failed": 0}, POWERED_OFF)],
)
def test_exit_0_powers_off_and_any_other_restarts(box, workflow, codes, seen):
    box.configure(workflow, lifecycle={"exit_code_map": codes})
    process = box.job(*NO_HOLD)
    assert process.code == seen
    assert [each["event"] for each in process.events(comp="init")] == ["init.start", "init.ready", "init.exit"]
    assert len({each["run_id"] for each in process.events()}) == 1


def test_it_sets_the_machine_up_before_secrets_and_the_store_are_needed(box):
    (disk := box.folder / "disk").mkdir()
    (disk / "key").write_text("a-secret-value")
    mounts = [
        {"source": "none", "target": f"{box.folder}/var", "type": "tmpfs", "options": "noexec,size=8m"},
        {"source": str(disk), "target": f"{box.folder}/keys", "type": "none", "options": "bind,ro"},
    ]
    box.configure(
        chain("idle"),
        init={"mounts": mounts, "hostname": "robot-07"},
        store={"file": {"path": "var/store"}},
        intelligence={"token_file": "keys/key"},
    )
    process = box.daemon("--init", shim='set -- env -u PATH -u HOME "$@"')
    init, mounted = init_of(process), mounts_of(process)
    assert {"noexec", "size=8192k"} <= set(mounted[f"{box.folder}/var"][1])
    assert "ro" in mounted[f"{box.folder}/keys"][1]
    assert mounted["/dev"][0] != "devtmpfs"  # It was there, though only as a bind mount.
    assert not any((box.folder / "var").iterdir())
    probe = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    enter = ["nsenter", f"--target={init.pid}", "--uts", "--net", *["-U", "--preserve-credentials"] * bool(os.getuid())]
    said = subprocess.check_output([*enter, sys.executable, "-c", f"{probe}; print(socket.gethostname())"], text=True)
    assert said == "robot-07\n" != f"{socket.gethostname()}\n"
    init.terminate()
    assert (process.finish().code, process.events("init.error")) == (POWERED_OFF, [])


@pytest.mark.slow
def test_children_get_a_path_and_a_home(box):
    server = {"name": "teller", "command": "sh", "args": ["-c", f"echo $HOME > {box.folder}/home"]}
    box.configure(chain("idle"), mcp={"servers": [server]}, limits={"outage": 0})
    box.job(*NO_HOLD, shim='set -- env -u PATH -u HOME "$@"')
    assert (box.folder / "home").read_text() == "/\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can take /proc and /sys away")
def test_it_mounts_what_is_missing(box):
    box.configure(chain("idle"))
    mounted = mounts_of(box.daemon("--init", shim="umount -l /sys; while umount -ln /proc 2>/dev/null; do :; done"))
    assert [mounted[each][0] for each in ("/proc", "/sys", "/sys/fs/cgroup")] == ["proc", "sysfs", "cgroup2"]


@pytest.mark.slow
def test_a_killed_supervisor_comes_back_and_its_job_goes_on_though_it_began_fresh(box):
    box.configure(chain("job", wait("go") | {"timeout": "10m"}, start="once"), store={"kind": "file", **STORE})
    process = box.daemon("--init", "--fresh")
    (run,) = eventually(box.statuses)
    box.until("waiting", run)
    supervisor_of(process).kill()
    process.wait_for("run.resume", run_id=run)
    process.wait_for("proc.ready", 2)
    box.text("signal", "go")
    assert process.finish().code == POWERED_OFF
    assert (len(process.events("run.start")), process.wait_for("init.restart")["signal"]) == (1, 9)
    assert len({each["generation"] for each in process.events("store.open")}) == 1


@pytest.mark.slow
def test_a_supervisor_that_keeps_dying_restarts_the_machine(box):
    box.configure(chain("idle"))
    process = box.launch(*NO_HOLD)
    process.wait_for("init.ready")
    for death in range(5):
        if death:
            process.wait_for("init.restart", death)
        eventually(lambda: supervisors(process))[0].kill()
    assert process.finish().code == RESTARTED
    assert [each["delay_ms"] for each in process.events("init.restart")] == [0, 250, 500, 1000]
    assert process.events("init.gave_up", deaths=5)


def test_a_sighup_to_init_reloads_the_supervisor(box):
    box.configure(chain("idle"))
    process = box.daemon("--init")
    box.configure(chain("idle"), chain("other"))
    init_of(process).send_signal(signal.SIGHUP)
    assert process.wait_for("config.reloaded")["workflows"] == 2


def supervisors(process):
    return [each for each in init_of(process).children() if each.name() == "agentd"]


def test_the_power_button_drains_and_what_is_left_is_told_to_stop(box):
    box.configure(chain("idle"))
    os.mkfifo(device := box.folder / "dev/input/event0")
    process = box.daemon("--init", shim="(trap 'touch told; exit' TERM; sleep 600 & wait) 2>/dev/null &")
    device.write_bytes(key(30, 1) + key(116, 1) + key(116, 0))
    assert (process.finish().code, process.events("proc.exit")[0]["status"]) == (POWERED_OFF, "drained")
    assert (box.folder / "told").exists()


@pytest.mark.parametrize(
    ("init", "problem"),
    [
        ({"hostnme": "a"}, "Did you mean 'hostname'?"),
        ({"mounts": {"source": "a", "target": "/proc", "type": "nofs"}}, "cannot mount a on /proc"),
        ({"modules": "/dev/absent.ko"}, "cannot load the module /dev/absent.ko: No such file"),
        ({"watchdog": {"require": {"workflow": "idel"}}}, "Did you mean 'idle'?"),
    ],
)
def test_a_bad_config_is_told_and_waited_on_until_someone_stops_it(box, init, problem):
    box.configure(chain("idle"), init=init)
    process = box.launch("--init")
    eventually(lambda: "init.hold" in process.stderr)
    init_of(process).terminate()
    assert process.finish().code == POWERED_OFF
    assert problem in process.stderr
    assert "proc.start" not in process.stderr


def test_init_settings_on_a_disk_that_was_not_yet_mounted_are_refused(box):
    (box.folder / "disk").mkdir()
    box.agentd.config({"init": {"hostname": "late"}}, "disk/more.yaml")
    mount = {"source": f"{box.folder}/disk", "target": f"{box.folder}/var", "type": "none", "options": "bind"}
    box.configure(chain("idle"), init={"mounts": mount})
    process = box.job(*NO_HOLD, "-c", "var/more.yaml")
    assert process.code == RESTARTED
    assert "init.hostname: differs from what was read at boot" in process.stderr


def test_a_wrong_flag_restarts_the_machine_after_the_hold(box):
    process = box.job(*NO_HOLD, "--no-such-flag")
    assert process.code == RESTARTED
    assert "--no-such-flag" in process.stderr
    assert "Traceback" not in process.stderr


def test_without_the_flag_the_settings_do_nothing_and_it_says_so(box):
    mount = {"source": "none", "target": f"{box.folder}/var", "type": "tmpfs"}
    box.configure(chain("job", start="once"), init={"mounts": mount, "watchdog": {"device": "absent"}})
    process = box.job()
    assert (process.code, (box.folder / "var").exists()) == (0, False)
    assert "--init" in process.wait_for("config.warning")["problem"]
