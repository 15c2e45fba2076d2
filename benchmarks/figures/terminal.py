"""How quickly the terminal client answers, on a pseudo-terminal, with a long conversation and a long list of runs."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import tempfile
import termios
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import cycle

from benchmarks.contestants import AGENTD, Contestant
from benchmarks.errors import BenchmarkError
from benchmarks.figures.daemon import BRIEF, agentd
from benchmarks.figures.durability import workflow
from benchmarks.figures.subagent import InstantModel
from benchmarks.measure import Figure
from benchmarks.process import ENVIRONMENT, start
from benchmarks.stubs.server import Json

TURNS = 1_000
RUNS = 10_000
_PATIENCE_S = 30
_PAGE_UP, _UP, _END, _F3, _F4, _BACKSPACE = "\x1b[5~", "\x1b[A", "\x1b[F", "\x1bOR", "\x1bOS", "\x7f"


def command(url: str, op: str, **arguments: Json) -> Json:
    body = json.dumps({"op": op, **arguments}).encode()
    request = urllib.request.Request(f"{url}/command", body, {"content-type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


@contextmanager
def daemon(folder: str) -> Iterator[str]:
    with InstantModel(calls=0) as model:
        flags = "--listen", "http://127.0.0.1:0", "--interface.enabled", "--intelligence", model.url, "--model", "m"
        with start([*agentd(folder, BRIEF), *flags]) as process:
            while not (listening := re.search(r'"a2a.listen".*?"url":"([^"]+)"', process.stderr)):
                process.require(process.running, "did not listen")
                time.sleep(0.02)
            yield listening[1]


@cache
def crowded_store() -> tempfile.TemporaryDirectory:
    """The turns are runs too."""
    folder = tempfile.TemporaryDirectory()
    body = {"steps": {"run": {"kind": "workflow", "name": BRIEF["name"], "mode": "async"}}}
    many = {"kind": "iterate", "max_iterations": RUNS - TURNS - 1, "body": body}
    with start(agentd(folder.name, workflow("fill", {"kind": "once"}, many=many), BRIEF)) as process:
        process.wait()
    for first in range(0, TURNS, 100):
        with daemon(folder.name) as url:
            for number in range(first, first + 100):
                last = command(url, "message.send", conversation="long", text=f"Question {number:04}")["id"]
            while not command(url, "task.get", id=last)["ended"]:
                time.sleep(0.1)
    return folder


class Screen:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.shown = b""

    def answer_ms(self, keys: str, pattern: str) -> float:
        """From the keys until the pattern is drawn."""
        began, since = time.perf_counter(), len(self.shown)
        os.write(self._descriptor, keys.encode())
        while not re.search(pattern.encode(), self.shown[since:]):
            if not select.select([self._descriptor], [], [], _PATIENCE_S)[0]:
                raise BenchmarkError(f"the terminal client did not show {pattern!r}")
            self.shown += os.read(self._descriptor, 2**20)
        return (time.perf_counter() - began) * 1000


@contextmanager
def client() -> Iterator[tuple[Screen, str, float]]:
    """Its screen, its daemon, and the time that it took to show the latest message."""
    with daemon(crowded_store().name) as url:
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
        arguments = [AGENTD.program("agentd"), "tui", "--endpoint", url]
        env = ENVIRONMENT | {"TERM": "xterm-256color"}
        with subprocess.Popen(arguments, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
            try:
                screen = Screen(ours)
                opening = screen.answer_ms("", "Workflows")
                yield screen, url, opening + screen.answer_ms(_F3, f"Question {TURNS - 1:04}")
            finally:
                process.kill()
                os.close(ours)
                os.close(theirs)


def open_ms(_: Contestant) -> float:
    with client() as (_, _, milliseconds):
        return milliseconds


def chat_ms(_: Contestant) -> float:
    """A page up and then a letter, again and again, back to the first message."""
    with client() as (screen, _, _):
        times, letters = [], cycle("ΓΔΘΛΞΠΣΦΨΩ")
        while b"Question 0000" not in screen.shown:
            times.append(screen.answer_ms(_PAGE_UP + _BACKSPACE + (letter := next(letters)), letter))
            if len(times) > 10 * TURNS:
                raise BenchmarkError("the terminal client did not reach the first message")
        return max(times)


def runs_ms(_: Contestant) -> float:
    """With the whole list fetched, from an arrow key until that run's details are drawn."""
    with client() as (screen, url, _):
        runs = command(url, "run.list", limit=0)
        screen.answer_ms(_F4, "All runs · [1-9]")
        while f"All runs · {RUNS:,} ".encode() not in screen.shown:
            latest = re.findall(r"All runs · ([\d,]+)".encode(), screen.shown)[-1].decode()
            screen.answer_ms(_END, rf"All runs · (?!{latest}\+)[\d,]+\+? ")
        screen.answer_ms(_END, runs[-1]["id"])
        return max(screen.answer_ms(_UP, run["id"]) for run in runs[-2:-22:-1])


FIGURES = [
    Figure("tui-open", f"The terminal client's start, on {2 * TURNS:,} messages", "ms", open_ms, (), target=None),
    Figure("tui-chat", "Its slowest key, while paging back through them all", "ms", chat_ms, (), 250, rounds=3),
    Figure("tui-runs", f"Its slowest step to the next of {RUNS:,} runs", "ms", runs_ms, (), 250, rounds=3),
]
