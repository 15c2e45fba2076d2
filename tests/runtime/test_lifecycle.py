import fcntl
import json
import os
import select
import signal
import subprocess
import threading
from contextlib import contextmanager

import psutil
import pytest

from agentd.testing import Hang, Raw
from tests.support.command import COMMAND, PATIENCE, eventually, job
from tests.support.family import is_alive, stubborn_flags


@contextmanager
def redirected(agentd, arguments, redirection="", **streams):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", COMMAND, *arguments]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    with subprocess.Popen(command, env=agentd.env, cwd=agentd.folder, text=True, **streams) as run:
        try:
            yield run
        finally:
            run.kill()


@pytest.fixture
def pipe():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as reading, os.fdopen(writer, "wb", 0) as writing:
        yield reading, writing


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_work_in_flight_finish(agentd, model, number):
    draining = threading.Event()
    server = model([lambda _: draining.wait(PATIENCE) and "done"])
    run = agentd.start(*job(server))
    server.wait_for()
    run.signal(number).wait_for("proc.drain")
    draining.set()
    assert (run.finish().code, run.status, run.stdout) == (0, "completed", "done\n")


def test_a_job_that_outlasts_the_drain_timeout_is_interrupted(agentd, model):
    server = model([Hang()])
    run = agentd.start(*job(server, "--drain-timeout", "100ms"))
    server.wait_for()
    assert (run.stop().code, run.status, run.stdout) == (3, "interrupted", "")


def test_a_second_signal_kills_at_once(agentd, model, tmp_path):
    server = model(lambda _: Hang())
    patient = "--drain-timeout", "10m", "--limits.kill_grace", "10m"
    run = agentd.start(*job(server, *stubborn_flags(tmp_path), *patient))
    server.wait_for()
    family = psutil.Process(run.pid).children(recursive=True)
    run.signal(signal.SIGINT).wait_for("proc.drain")
    assert (run.stop().code, run.status) == (3, "interrupted")
    assert not any(map(is_alive, family))


@pytest.mark.slow
def test_a_signal_during_start_up_interrupts_and_leaves_nothing(agentd, model):
    server = model([])
    run = agentd.start(*job(server, "--mcp-command", "mute=sh -c 'echo up >&2; exec sleep 600'"))
    run.wait_for("mcp.stderr")
    family = psutil.Process(run.pid).children(recursive=True)
    assert (run.stop().code, run.status, server.requests) == (3, "interrupted", [])
    assert not any(map(is_alive, family))


def test_a_signal_just_after_the_first_event_still_ends_with_the_last(agentd, model):
    with redirected(agentd, job(model([Hang()]), "--drain-timeout", "0s")) as run:
        os.read(run.stderr.fileno(), 1)
        run.terminate()
        assert '"proc.exit"' in run.communicate(timeout=PATIENCE)[1].splitlines()[-1]
        assert run.returncode == 3


def test_run_until_drained_stays_up_until_a_signal(agentd, model):
    run = agentd.start(*job(model(["done"]), "--lifecycle.run_until", "drained"))
    run.wait_for("worker.exit")
    assert (run.stop().code, run.status, run.wait_for("proc.start")["mode"]) == (0, "drained", "daemon")


@pytest.mark.parametrize(("mapping", "code"), [({"4": 75}, 75), ({"4": 75, "intelligence_unavailable": 0}, 0)])
def test_exit_codes_can_be_mapped_by_code_or_by_status(agentd, model, mapping, code):
    run = agentd.run(*job(model([Raw(status=401)]), "--lifecycle.exit_code_map", json.dumps(mapping)))
    assert (run.code, run.wait_for("proc.exit")["code"], run.status) == (code, code, "intelligence_unavailable")


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "<&- 2>&-"])
def test_a_job_needs_no_stderr(agentd, model, redirection):
    with redirected(agentd, job(model(["done"])), redirection) as run:
        assert (run.communicate(timeout=PATIENCE)[0], run.returncode) == ("done\n", 0)


@pytest.mark.slow
def test_a_log_reader_that_stalls_does_not_hang_the_job(agentd, model, pipe):
    _, writer = pipe
    writer.write(bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with redirected(agentd, job(model(["done"])), stderr=writer) as run:
        assert (run.communicate(timeout=PATIENCE)[0], run.returncode) == ("done\n", 0)


@pytest.mark.parametrize("redirection", ["", ">/dev/full"], ids=["reader gone", "disk full"])
def test_a_result_that_cannot_be_written_fails_the_job(agentd, model, pipe, redirection):
    reader, writer = pipe
    reader.close()
    with redirected(agentd, job(model(["done"])), redirection, stdout=writer) as run:
        last = json.loads(run.communicate(timeout=PATIENCE)[1].splitlines()[-1])
    assert (run.returncode, last["status"]) == (1, "failed")
    assert last["error"].startswith("cannot write the result")


def test_a_signal_ends_a_job_whose_result_nobody_reads(agentd, model, pipe):
    _, writer = pipe
    answer = "x" * 2 * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)
    with redirected(agentd, job(model([answer])), stdout=writer) as run:
        eventually(lambda: not select.select([], [writer], [], 0)[1])
        run.terminate()
        last = json.loads(run.communicate(timeout=60)[1].splitlines()[-1])
    assert (run.returncode, last["status"]) == (3, "interrupted")
