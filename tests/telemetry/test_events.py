import json
import os
import re
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import anyio
import pytest

from agentd import __version__
from agentd.base.redaction import Redactor
from agentd.telemetry import children, sinks
from agentd.telemetry.log import Log
from agentd.testing import Call, Raw
from tests.support.command import PATIENCE, job
from tests.support.family import stubborn_flags

TS = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


@pytest.fixture
def errand(model, tmp_path):
    return job(model([Call("s__echo", {"say": "my argument"}), "my answer"]), *stubborn_flags(tmp_path))


@pytest.mark.slow
def test_events_come_in_order_with_their_fields_and_no_content(agentd, errand):
    run = agentd.run(*errand, "--run-id", "r1")
    for event in run.events():
        assert re.fullmatch(TS, event["ts"])
        assert event["run_id"] == "r1"
        assert event.keys() >= {"level", "event", "agent_id", "agent_path", "comp"}
    order = "proc.start mcp.connect proc.ready run.start model.call tool.call tool.result model.call run.end"
    assert [each["event"] for each in run.events() if each["event"] in order.split()] == order.split()
    start = {"pid": run.pid, "version": __version__, "mode": "once", "mcp_servers": 1, "subscribe": 0}
    assert run.events("proc.start", agent_id="sup", agent_path="0", **start)
    assert run.events("tool.call", server="s", tool="echo", comp="agent", agent_id="a1", agent_path="0.1")
    assert run.events("worker.exit", pid=run.wait_for("worker.spawn")["pid"], code=0)
    assert run.wait_for("mcp.stderr", server="s")["line"].startswith("hello")
    assert (run.status, run.stdout) == ("completed", "my answer\n")
    assert not re.search("Do the task|my argument|tool says|my answer", run.stderr)


@pytest.mark.slow
def test_text_with_content_shows_what_was_said_and_spells_out_escapes(agentd, errand):
    run = agentd.run(*errand, "--log-content", "--log-format", "text")
    assert all(re.match(f"{TS} info  ", line) for line in run.lines)
    assert all(words in run.stderr for words in ("my argument", r"tool says \x1b[2J", "my answer"))
    assert "\x1b" not in run.stderr


def test_each_line_of_text_names_its_run_and_its_agent(agentd, model):
    run = agentd.run(*job(model(["done"]), "--log-format", "text", "--run-id", "r1"))
    assert all(re.match(f"{TS} info  r1 (sup|a1): ", line) for line in run.lines)
    assert " r1 a1: calling the model" in run.stderr


def test_a_level_hides_lesser_events_but_never_the_last(agentd, model):
    run = agentd.run(*job(model([Raw(status=503), "done"]), "--log-level", "warn"))
    assert [each["event"] for each in run.events()] == ["model.retry", "proc.exit"]


def test_a_secret_is_masked_before_a_long_field_is_cut():
    lines = []
    Log(lines.append, Redactor([("KEY", "hunter2-hunter2")])).info("e", text="hunter2-hunter2 \ud83d" * 9999)
    assert len(lines[0]["text"].encode().decode()) == 16_384
    assert "hun" not in lines[0]["text"]


@pytest.mark.anyio
@pytest.mark.limit("A child's stderr")
async def test_a_childs_flood_of_stderr_is_drained_but_not_all_logged(monkeypatch):
    chunks, lines, tail = iter([b"x" * 2**17 + b"\n", b"\xff\n" * 1000, b"last", b""]), [], deque(maxlen=1)

    async def read(_):
        await anyio.lowlevel.checkpoint()
        return next(chunks)

    monkeypatch.setattr(children, "time", SimpleNamespace(monotonic=lambda: 1))
    await children._relay(SimpleNamespace(read=read), Log(lines.append), "child.stderr", tail)
    assert [each["line"] for each in lines[:2]] == ["(a line too long to show)", "\ufffd"]
    assert (len(lines), lines[-1]["level"], list(tail)) == (children.LINES_PER_SECOND + 1, "warn", ["last"])


def test_a_reader_that_stalls_gets_whole_lines_in_order_and_a_count_of_the_rest(monkeypatch):
    monkeypatch.setattr(sinks, "PATIENCE", 0)
    reader, writer = os.pipe()
    outlet = sinks.Outlet(writer, lambda line: json.dumps(line).encode())
    for number in range(1000):
        outlet.write({"event": "e", "number": number, "padding": "x" * 5000})
    monkeypatch.setattr(sinks, "PATIENCE", PATIENCE)
    with os.fdopen(reader, "rb") as pipe, ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read)
        outlet.write({"event": "proc.exit"})
        os.close(writer)
        *kept, last = map(json.loads, read.result().splitlines())
    assert [each["number"] for each in kept] == list(range(1000 - last["dropped_lines"]))
    assert len(read.result()) > 4 * 2**20
