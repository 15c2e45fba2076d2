import asyncio
import json
import os
import signal
import socket
import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentd.runtime.observe import health
from agentd.runtime.observe.vitals import Vitals
from agentd.runtime.runs.inbox import Inbox
from agentd.telemetry.log import Log
from agentd.testing import Call, Raw
from tests.support.chains import agent, chain, operate, tool
from tests.support.command import eventually

IDLE = chain("idle", "manual")


def configured(agentd, *workflows, observability=None, **settings):
    shown = {"metrics_addr": "127.0.0.1:0"} if observability is None else observability
    lifecycle = {"run_until": "drained"}
    return agentd.config({"workflows": [IDLE, *workflows], "observability": shown, "lifecycle": lifecycle, **settings})


def port_of(daemon):
    return daemon.wait_for("metrics.listen")["port"]


def fetch(port, path, method="GET"):
    return httpx2.request(method, f"http://127.0.0.1:{port}{path}", trust_env=False, verify=False, timeout=60)


def probe(port, path):
    response = fetch(port, path)
    return response.status_code, response.text.strip()


def scrape(port):
    """Each sample's value, by its name and then its labels' values."""
    samples = (
        each for family in text_string_to_metric_families(fetch(port, "/metrics").text) for each in family.samples
    )
    return {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in samples}


@pytest.mark.slow
def test_metrics_count_what_happened_whatever_the_log_level(agentd, servers, model):
    (server := servers.feed()).put("", "release")
    endpoint = model([Raw(status=503, headers={"retry-after": "0"}), Call("feed__hold"), "Done."])
    config = configured(
        agentd,
        chain("work", "manual", agent()),
        chain("bad", "once", {"kind": "fail", "message": "No."}),
        chain("ask", "once", {"kind": "human", "question": "Go on?"}),
        mcp={"servers": [server.entry()]},
        intelligence={"endpoints": endpoint.url, "model": "m", "pricing": {"input": 2500, "output": 0}},
    )
    daemon = agentd.start("-c", config)
    daemon.wait_for("request.open")
    port = port_of(daemon)
    config.write_text(config.read_text().replace('"metrics_addr"', '"log_level": "error", "metrics_addr"'))
    daemon.signal(signal.SIGHUP)
    eventually(lambda: scrape(port)["agentd_reloads_total",])
    operate(agentd, config, "start", "work")
    eventually(lambda: ("agentd_runs_total", "completed", "work") in scrape(port))
    expected = {
        ("agentd_ready",): 1,
        ("agentd_runs_total", "failed", "bad"): 1,
        ("agentd_run_seconds_count", "work"): 1,
        ("agentd_tokens_total", "input"): 200,
        ("agentd_tokens_total", "output"): 20,
        ("agentd_cost_total", "m", "work"): 0.5,
        ("agentd_model_call_seconds_count",): 2,
        ("agentd_tool_calls_total", "ok", "feed", "hold"): 1,
        ("agentd_tool_call_seconds_count", "feed"): 1,
        ("agentd_troubles_total", "model.retry"): 1,
        ("agentd_troubles_total", "store.error"): 0,
        ("agentd_unfinished_runs", "waiting"): 1,
        ("agentd_unfinished_runs", "running"): 0,
        ("agentd_open_requests",): 1,
    }
    found = scrape(port)
    assert {key: found.get(key) for key in expected} == expected
    assert not daemon.stop().events("tool.result")


@pytest.mark.slow
def test_it_is_live_throughout_and_ready_only_when_it_can_take_work(agentd, servers):
    feed, other = servers.feed(), servers.stub("http")
    feed.argv = ["sh", "-c", 'until [ -e go ]; do sleep 0.01; done; exec "$@"', "sh", *feed.argv]
    config = configured(
        agentd, chain("slow", "once", tool("feed.hold")), mcp={"servers": [feed.entry(), other.entry()]}
    )
    daemon = agentd.start("-c", config)
    port = port_of(daemon)

    def becomes(*answer):
        eventually(lambda: probe(port, "/readyz") == answer)
        assert probe(port, "/healthz") == (200, "ok")
        assert scrape(port)["agentd_ready",] == (answer[0] == 200)

    becomes(503, "starting")
    (agentd.folder / "go").touch()
    becomes(200, "ok")
    feed.wait_for_calls()
    operate(agentd, config, "pause")
    becomes(503, "paused")
    operate(agentd, config, "resume")
    becomes(200, "ok")
    daemon.signal(signal.SIGTERM)
    becomes(503, "draining")
    feed.put("", "release")
    assert daemon.finish().code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outage", "status", "words"),
    [("1h", 200, "ok\nthe MCP server feed is down, since "), ("0", 503, "the MCP server feed is down")],
)
def test_a_required_server_that_is_down_makes_it_unready_only_if_runs_cannot_wait(
    agentd, servers, outage, status, words
):
    needed, spare = servers.feed("http"), servers.stub("http", start=False)
    watch = chain("watch", {"kind": "subscribe", "server": "feed", "uri": "feed://news"})
    config = configured(agentd, watch, mcp={"servers": [needed.entry(), spare.entry(required=False)]})
    daemon = agentd.start("-c", config, "--limits.outage", outage)
    daemon.wait_for("proc.ready")
    port = port_of(daemon)
    assert probe(port, "/readyz") == (200, "ok")
    needed.kill()
    eventually(lambda: (answer := probe(port, "/readyz"))[0] == status and answer[1].startswith(words))
    needed.start()
    eventually(lambda: probe(port, "/readyz") == (200, "ok"))


def test_odd_clients_disturb_neither_the_checks_nor_the_exit(agentd):
    daemon = agentd.start("-c", configured(agentd))
    port = port_of(daemon)
    daemon.wait_for("proc.ready")
    with ExitStack() as stack:
        for data in [b"\x16\x03\x01 not HTTP\r\n\r\n", b"GET /healthz HT", *[b""] * 100]:
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(data)
        assert probe(port, "/healthz?verbose") == (200, "ok")
        assert probe(port, "/")[0] == 404
        head = fetch(port, "/metrics", "HEAD")
        assert (head.status_code, head.text) == (200, "")
        assert daemon.stop().code == 0
    assert {each["level"] for each in daemon.events()} == {"info"}


def test_a_taken_port_exits_2_before_any_work(agentd):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = agentd.run("-c", configured(agentd, chain("w", "once"), observability={"metrics_addr": port}))
    assert done.code == 2
    error = f"observability.metrics_addr: cannot listen on 127.0.0.1 port {port}: Address already in use."
    assert done.events("proc.exit")[0]["error"] == error
    assert not done.events("run.start")


def test_the_health_file_tells_of_readiness_and_goes_at_a_clean_end(agentd):
    daemon, path = agentd.start("-c", configured(agentd, observability={"health_file": "beat"})), agentd.folder / "beat"
    eventually(lambda: path.exists() and json.loads(path.read_text())["ready"])
    assert daemon.stop().code == 0
    assert not list(agentd.folder.glob("*beat*"))


@pytest.mark.parametrize("name", ["missing/beat", "pipe"])
def test_a_health_file_that_cannot_be_one_exits_2_and_harms_nothing(agentd, name):
    os.mkfifo(pipe := agentd.folder / "pipe")
    done = agentd.start("-c", configured(agentd, observability={"health_file": name}))
    assert "observability.health_file: cannot write" in done.wait_for("proc.exit", code=2)["error"]
    assert pipe.is_fifo()


@pytest.mark.anyio
async def test_a_stuck_loop_fails_both_checks_and_stops_the_heartbeat_until_it_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "_LIVENESS_TIMEOUT", 0.01)
    monkeypatch.setattr(health, "REWRITE_INTERVAL", 0.01)
    lines, path, vitals = [], tmp_path / "beat", Vitals(inbox := Inbox())
    vitals.watch(
        SimpleNamespace(
            runs=SimpleNamespace(on_end=[], journal=SimpleNamespace(saving_since=None)), unreadiness=lambda: None
        )
    )
    wait = partial(asyncio.to_thread, eventually)

    async def turn():
        while True:
            await inbox.work()
            inbox.answer()
            await inbox.wait(None)

    async with asyncio.TaskGroup() as group:
        log = Log(lines.append)
        companions = health.serve_health(("127.0.0.1", 0), log, vitals), health.keep_health_file(path, log, vitals)
        tasks = list(map(group.create_task, companions))
        port = (await wait(lambda: lines))[0]["port"]
        for check in ("/healthz", "/readyz"):
            assert await asyncio.to_thread(probe, port, check) == (503, "the supervisor's loop is stuck")
        assert not path.exists()
        tasks.append(group.create_task(turn()))
        await wait(lambda: probe(port, "/healthz") == (200, "ok") and path.exists())
        first = path.read_text()
        await wait(lambda: path.read_text() != first)
        for task in tasks:
            task.cancel()


@pytest.mark.anyio
@pytest.mark.parametrize(("saving_for", "is_stuck"), [(0, False), (10**6, True)])
async def test_a_check_does_not_wait_for_a_slow_disk_but_fails_on_a_hung_one(saving_for, is_stuck):
    class Journal:
        saving_since = property(lambda _: time.monotonic() - saving_for)

    vitals = Vitals(Inbox())
    vitals.watch(SimpleNamespace(runs=SimpleNamespace(on_end=[], journal=Journal())))
    assert await vitals.is_stuck(0.5) == is_stuck
