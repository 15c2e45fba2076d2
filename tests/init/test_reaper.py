"""agentd as PID 1 without `--init`, as in a container."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.command import PATIENCE, eventually
from tests.support.durable import chain
from tests.support.namespaces import init_of, supervisor_of

pytest_plugins = "tests.support.namespaces"

NAP = {"kind": "sleep", "duration": "10m"}


@pytest.mark.slow
def test_a_thousand_orphans_leave_no_zombie_and_steal_no_exit_code(box):
    server = {
        "name": "brief",
        "command": "sh",
        "args": ["-c", f"until [ -e {box.folder}/calm.seen ]; do sleep 0.02; done; exit 47"],
    }
    box.configure(chain("job", start="once"), mcp={"servers": [server], "connect_timeout": "1m"})
    storm = "(until [ -e storm ]; do sleep 0.02; done; for n in $(seq 1000); do (true &); done; touch calm) &"
    process = box.launch(shim=storm)
    process.wait_for("proc.start")
    (box.folder / "storm").touch()
    eventually((box.folder / "calm").exists)
    eventually(lambda: len(init_of(process).children()) == 1)  # Zombies would count.
    (box.folder / "calm.seen").touch()
    assert process.finish().code == 6
    assert "47" in process.events("proc.exit")[0]["error"]


def test_a_sigterm_from_before_the_supervisor_existed_is_honoured(box):
    box.configure(chain("idle"))
    pending = "import os, signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [15]); os.kill(1, 15)"
    process = box.job(shim=f'set -- {sys.executable} -c "{pending}; os.execv(sys.argv[1], sys.argv[1:])" "$@"')
    assert process.code in (3, 128 + signal.SIGTERM)
    assert "proc.ready" not in process.stderr


def test_a_sigterm_while_the_settings_are_read_is_honoured(box):
    os.mkfifo(slow := box.folder / "slow.yaml")
    process = box.launch("-c", slow)
    with slow.open("w"):
        init_of(process).terminate()
        assert (process.finish().code, process.stderr.strip()) == (3, "agentd: interrupted")


def test_a_shim_hands_over_its_drivers_with_exec(box):
    box.configure(chain("idle"))
    process = box.daemon(shim="hostname robot-07\nsleep 600 &\nsleep 601 &")
    init = init_of(process)
    dying, lasting = (each for each in init.children() if each.name() == "sleep")
    dying.kill()
    eventually(lambda: not psutil.pid_exists(dying.pid))
    assert lasting.status() != psutil.STATUS_ZOMBIE
    init.terminate()
    assert (process.finish().code, process.status) == (0, "drained")


def test_init_loads_nothing_heavy_and_reports_a_killed_supervisor_as_a_shell_would(box):
    box.configure(chain("idle"))
    process = box.daemon()
    mapped = Path(f"/proc/{init_of(process).pid}/maps").read_text()
    assert [name for name in ("asyncio", "pydantic", "msgspec") if name in mapped] == []
    supervisor_of(process).kill()
    assert process.finish().code == 128 + signal.SIGKILL


@pytest.mark.parametrize("on_terminal", [True, False], ids=["ctrl-c", "to the group"])
def test_a_signal_to_init_and_its_child_alike_counts_once(box, on_terminal):
    box.configure(chain("job", NAP, start="once"), lifecycle={"drain_timeout": "1h"})
    keyboard, terminal = pty.openpty()
    log = box.folder / "log"
    with log.open("w") as stderr:
        argv = ["setsid", *["--ctty"] * on_terminal, *box.argv()]
        process = subprocess.Popen(argv, cwd=box.folder, env=box.agentd.env, stdin=terminal, stderr=stderr)
    for cleanup in (process.wait, process.kill, lambda: os.close(keyboard), lambda: os.close(terminal)):
        box.callback(cleanup)
    eventually(lambda: "proc.ready" in log.read_text())
    init = init_of(process)
    (supervisor,) = init.children()
    init.suspend()  # So that a second copy could not merge with the first.
    eventually(lambda: init.status() == psutil.STATUS_STOPPED)
    if on_terminal:
        os.write(keyboard, b"\x03")
        eventually(lambda: "proc.drain" in log.read_text())
    else:
        assert os.getpgid(supervisor.pid) != process.pid
        os.killpg(process.pid, signal.SIGINT)
    init.resume()
    eventually(lambda: "proc.drain" in log.read_text() and init.status() == psutil.STATUS_SLEEPING)
    box.text("cancel", *box.statuses())
    process.wait(PATIENCE)
    assert "proc.exit" in log.read_text()
    assert "second signal" not in log.read_text()
