import asyncio
import os
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import trustme

from agentd.testing import Call, Hang, Raw
from tests.support.command import PATIENCE, eventually, job
from tests.support.family import is_alive, stubborn_flags, stubborn_server
from tests.support.sandboxes import needs_root

IMPATIENT = """
from agentd.cli import main
from agentd.runtime.effects import worker_process
worker_process.HEARTBEAT_TIMEOUT = 2
main()
"""


def memory_of(pid):
    with Path(f"/proc/{pid}/mem").open("rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, *_ = line.split()
            start, end = (int(each, 16) for each in span.split("-"))
            if "w" in permissions:
                with suppress(OSError):
                    yield os.pread(memory.fileno(), end - start, start)


@pytest.mark.parametrize("victim", ["supervisor", "keeper then supervisor"])
def test_nothing_outlives_a_killed_supervisor(agentd, model, tmp_path, victim):
    server = model(lambda _: Hang())
    run = agentd.start(*job(server, *stubborn_flags(tmp_path)))
    server.wait_for()
    supervisor = psutil.Process(run.pid)
    family = supervisor.children(recursive=True)
    assert [each.name() for each in family].count("sleep") == 2
    if victim != "supervisor":
        supervisor.children()[0].kill()
        server.wait_for(2)
        family += supervisor.children(recursive=True)
    run.signal(signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, family)))


@pytest.mark.slow
def test_a_frozen_worker_is_killed_past_its_deadline(agentd, model):
    run = agentd.start(*job(model([Hang()]), "--deadline", "3s", "--limits.kill_grace", "100ms"))
    worker = psutil.Process(run.wait_for("worker.spawn")["pid"])
    worker.suspend()
    assert (run.finish().code, run.status, is_alive(worker)) == (124, "killed", False)


@pytest.mark.slow
def test_a_worker_that_misses_its_heartbeat_is_replaced(agentd, model):
    server, pipe = model([Hang(), "done"]), subprocess.PIPE
    command = [sys.executable, "-c", IMPATIENT, *job(server)]
    with subprocess.Popen(command, env=agentd.env, cwd=agentd.folder, stdout=pipe, stderr=pipe) as run:
        server.wait_for()
        psutil.Process(run.pid).children()[0].children()[0].suspend()
        stdout, stderr = run.communicate(timeout=PATIENCE)
    assert (run.returncode, stdout) == (0, b"done\n")
    assert b"missed its heartbeat" in stderr


def test_a_killed_worker_is_replaced_with_the_same_transcript(agentd, model):
    server = model([Call("missing"), Hang(), "done"])
    run = agentd.start(*job(server))
    server.wait_for(2)
    os.kill(run.wait_for("worker.spawn")["pid"], signal.SIGKILL)
    assert run.finish().stdout == "done\n"
    assert server.requests[2].body == server.requests[1].body
    assert [each["agent_id"] for each in run.events("worker.spawn")] == ["a1", "a1"]
    assert sorted(each["code"] for each in run.events("worker.exit")) == [-9, 0]


@pytest.mark.slow
def test_a_run_whose_workers_keep_dying_is_stalled(agentd, model):
    run = agentd.start(*job(model(lambda _: Hang())))
    for count in range(1, 6):
        os.kill(run.wait_for("worker.spawn", count)["pid"], signal.SIGKILL)
    assert (run.finish().code, run.status) == (3, "stalled")


@needs_root  # Nobody else can look inside a worker.
def test_a_worker_is_given_the_models_credential_and_no_other(agentd, model, tmp_path):
    key, token = "tool-key-5f2a9c41", "model-token-77d0e3"
    program, *arguments = stubborn_server(tmp_path)
    tools = {"name": "s", "command": program, "args": arguments, "env": {"KEY": "{{secret:TOOL_KEY}}"}}
    config = agentd.config({"mcp": {"servers": [tools]}})
    server = model([Call("s__echo"), Hang()])
    run = agentd.start(*job(server, "-c", config, "--intelligence-token", token), env={"TOOL_KEY": key})
    assert "redacted" in server.wait_for(2).results[0]
    pid = run.wait_for("worker.spawn")["pid"]
    for name in ("environ", "cmdline"):
        shown = Path(f"/proc/{pid}/{name}").read_text()
        assert key not in shown
        assert token not in shown
    assert b"pydantic" not in Path(f"/proc/{pid}/maps").read_bytes()
    with suppress(PermissionError):
        found = {each for region in memory_of(pid) for each in (key, token) if each.encode() in region}
        assert found == {token}


def test_the_deadline_beats_a_silent_model(agentd, model):
    run = agentd.run(*job(model([Hang()]), "--deadline", "1s", "--limits.kill_grace", "60s"))
    assert (run.code, run.status, run.stdout) == (7, "deadline", "")


def test_the_deadline_beats_a_long_retry_after_in_a_run_that_cannot_park(agentd, model):
    server = model([Raw(status=429, headers={"retry-after": "100"})])
    flags = "--deadline", "1s", "--limits.kill_grace", "60s", "--limits.outage", "0"
    assert agentd.run(*job(server, *flags)).status == "deadline"


@pytest.mark.anyio
async def test_the_deadline_beats_a_trickling_model(agentd):
    async def trickle(_, writer):
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
        while not writer.is_closing():
            writer.write(b'data: {"choices": [{"delta": {"content": "and "}}]}\n\n')
            await asyncio.sleep(0.01)

    async with await asyncio.start_server(trickle, "127.0.0.1", family=socket.AF_INET) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        flags = "--model", "m", "--deadline", "1s", "--limits.kill_grace", "60s"
        run = await asyncio.to_thread(agentd.run, "--instruction", "Go on.", "--intelligence", url, *flags)
    assert (run.code, run.status, run.stdout) == (7, "deadline", "")


def test_each_endpoint_gets_its_own_model_token_and_headers(agentd, model):
    first, second = model([Raw("bad key first-token", status=401)]), model(["done"])
    own = {"url": first.url, "model": "own", "token": "{{secret:A}}", "headers": {"X-Team": "own"}}
    shared = {"model": "shared", "token": "{{secret:B}}", "headers": {"x-team": "shared"}, "params": {"seed": 1}}
    config = agentd.config({"intelligence": {"endpoints": [own, second.url], **shared}})
    run = agentd.run("-c", config, "--instruction", "Go on.", env={"A": "first-token", "B": "second-token"})
    assert [
        (each.body["model"], each.body["seed"], each.headers["x-team"], each.headers["authorization"])
        for each in first.requests + second.requests
    ] == [("own", 1, "own", "Bearer first-token"), ("shared", 1, "shared", "Bearer second-token")]
    assert (run.code, run.wait_for("model.failover")["error"]) == (0, "HTTP 401: bad key ***")


@pytest.mark.slow
def test_a_private_authority_is_trusted_only_with_tls_ca(agentd, model, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = model(["private"], tls=context)
    run = agentd.run(*job(server))
    assert (run.code, run.status, run.events("model.retry")) == (4, "intelligence_unavailable", [])
    assert "--tls-ca" in run.wait_for("proc.exit")["error"]
    assert agentd.run(*job(server, "--tls-ca", "ca.pem")).stdout == "private\n"


def test_a_missing_certificate_file_does_not_matter_to_plain_http(agentd, model):
    run = agentd.run(*job(model(["done"])), env={"SSL_CERT_FILE": "missing.pem"})
    assert (run.code, run.stdout) == (0, "done\n")
