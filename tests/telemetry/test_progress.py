import os
import pty
import select
import subprocess
import threading
from contextlib import suppress

import pytest

from agentd.telemetry.log import Log
from agentd.telemetry.progress import Progress
from agentd.testing import Call, Hang, Raw
from tests.support.command import COMMAND, PATIENCE, job
from tests.support.family import stubborn_flags


class Terminal:
    def __init__(self, agentd, arguments):
        screen, device = pty.openpty()
        self.screen, self._shown = os.fdopen(screen, "rb", 0), b""
        env = agentd.env | {"TERM": "xterm"}
        self.run = subprocess.Popen(
            [COMMAND, *arguments], env=env, cwd=agentd.folder, stdout=subprocess.PIPE, stderr=device
        )
        os.close(device)

    def until(self, words):
        with suppress(OSError):
            while words.encode() not in self._shown and select.select([self.screen], [], [], PATIENCE)[0]:
                self._shown += self.screen.read(4096)
        assert words.encode() in self._shown
        return self._shown.decode(errors="replace")


@pytest.fixture
def terminal(agentd):
    opened = []
    yield lambda arguments: opened.append(Terminal(agentd, arguments)) or opened[-1]
    for each in opened:
        each.run.kill()
        each.run.communicate()
        each.screen.close()


def test_a_terminal_shows_the_activity_and_tokens_and_leaves_the_cursor_visible(terminal, model, tmp_path):
    server = model([Raw("model says \x1b[2J [red]", status=503), Call("s__echo"), Hang()])
    screen = terminal(job(server, *stubborn_flags(tmp_path), "--log-content"))
    screen.until("calling the model (step 2)")
    shown = screen.until("s, 110 tokens")
    assert all(words in shown for words in (r"model says \x1b[2J [red]", r"tool says \x1b[2J", r"\x07 [bold]"))
    assert not any(escape in shown for escape in ("\x1b[2J", "\x1b]", "\x07"))
    assert shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l")


def test_a_quiet_level_has_no_live_line_to_go_stale(terminal, model):
    shown = terminal(job(model([Raw(status=503), "done"]), "--log-level", "warn")).until("exit 0, completed")
    assert "starting" not in shown


def test_closing_the_terminal_does_not_fail_the_job(terminal, model):
    closed = threading.Event()
    screen = terminal(job(model([lambda _: closed.wait(PATIENCE) and "done"])))
    screen.until("calling the model")
    screen.screen.close()
    closed.set()
    assert (screen.run.communicate(timeout=PATIENCE)[0], screen.run.returncode) == (b"done\n", 0)


def test_a_line_names_its_run_once_unless_that_is_the_process_s_own(capsys):
    with Progress() as progress:
        log = Log(progress.show, context={"run_id": "own"})
        log.info("proc.start", version="1", pid=2, mode="daemon")
        log.info("config.reloaded")
        log.bind(run_id="r1").info("run.start", workflow="w", by="a clock")
        log.bind(run_id="r1").warn("tool.refused", tool="t")
    assert [line.partition("  ")[2] for line in capsys.readouterr().err.splitlines()[1:4]] == [
        "reloaded the settings",
        "w started by a clock, run r1",
        "refused a call to t  run r1",
    ]


def test_a_decision_is_told_once(capsys):
    with Progress() as progress:
        log = Log(progress.show, context={"run_id": "own"})
        log.info("proc.start", version="1", pid=2, mode="daemon")
        log.info("command", op="request.decide", by="ada")
        log.info("command", op="pause", by="ada")
    shown = capsys.readouterr().err
    assert "pause by ada" in shown and "request.decide" not in shown
