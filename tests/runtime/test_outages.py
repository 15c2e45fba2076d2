"""Outages, as someone who runs the command meets them."""

import json
import signal
import threading
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import psutil
import pytest

from agentd.testing import Call
from agentd.workflow.node import QUEUED
from tests.support.command import DIRECT, eventually, free_port, job
from tests.support.durable import chain, tool
from tests.support.models import error
from tests.support.servers import declare

pytest_plugins = ["tests.support.durable"]
pytestmark = pytest.mark.slow

THINK = {"kind": "think", "prompt": "Think."}
NOWHERE = "http://127.0.0.1:{}/v1"


def write(text):
    return {"kind": "mcp.tool", "server": "stub", "tool": "write", "args": {"text": text}}


def children(process):
    return psutil.Process(process.pid).children(recursive=True)


def test_200_webhooks_outlast_each_kind_of_outage_and_a_kill_in_each(site, servers, model):
    stub, address, health = servers.stub("http"), f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    steps = write("before {{steps.s0.output.body.n}}"), THINK, write("after {{steps.s0.output.body.n}}")
    site.configure(
        chain("hook", *steps, start={"kind": "webhook", "path": "/hook"}, concurrency={"max_runs": 8}),
        mcp={"servers": [stub.entry()]},
        webhooks={"listen": f"http://{address}"},
        observability={"metrics_addr": health},
    )

    def start_with(url):
        site.configure(intelligence={"endpoints": url, "model": "scripted"})
        return site.daemon()

    def all_park(daemon, dependency):
        """No run has a slot, and the only child is the keeper."""
        line = f'agentd_parked_runs{{dependency="{dependency}"}} 200.0'
        eventually(lambda: line in httpx2.get(f"http://{health}/metrics", **DIRECT).text and len(children(daemon)) == 1)

    daemon = start_with(NOWHERE.format(free_port()))
    with httpx2.Client(base_url=f"http://{address}", **DIRECT) as client:
        assert {client.post("/hook", json={"n": n}).status_code for n in range(200)} == {202}
    all_park(daemon, "model")
    assert "cannot connect" in daemon.wait_for("outage.start")["error"]
    daemon.kill()

    overloaded = model(lambda _: error(503))
    daemon = start_with(overloaded.url)
    overloaded.wait_for(2)
    all_park(daemon, "model")
    daemon.kill()

    limited = model(lambda _: error(429, **{"retry-after": "1800"}))
    daemon = start_with(limited.url)
    eventually(lambda: any(run["outages"][0]["retry_at"] for run in site.runs("list", "--limit", 0) if run["outages"]))
    daemon.kill()
    daemon = site.daemon()
    assert daemon.wait_for("outage.start")["delay_ms"] > 1_000_000
    all_park(daemon, "model")
    assert len(limited.requests) == 1
    daemon.kill()

    stub.kill()
    working = model(lambda _: "Fine.")
    daemon = start_with(working.url)
    all_park(daemon, "mcp:stub")
    daemon.kill()

    daemon = site.daemon()
    stub.start()
    daemon.wait_for("run.end", 200, status="completed")
    made = Counter(call["arguments"]["text"] for call in stub.calls)
    assert made == {f"{when} {n}": 1 for when in ("before", "after") for n in range(200)}
    assert len(working.requests) == 200


def test_a_job_waits_and_goes_on_from_its_last_turn(agentd, model, servers):
    stub = servers.stub()
    endpoint = model([Call("stub__write", {"text": "once"}), *[error(529, **{"retry-after": "0"})] * 5, "Done."])
    run = agentd.run(*job(endpoint, *stub.flags, "--limits.run.steps", "2"))
    assert (run.code, run.stdout, stub.called) == (0, "Done.\n", ["write"])
    assert endpoint.requests[-1].messages == endpoint.requests[1].messages
    assert (run.wait_for("outage.start")["limit_ms"], run.wait_for("outage.end")["dependency"]) == (600_000, "model")


@pytest.mark.parametrize(
    ("answer", "flags", "words"),
    [
        (error(401), [], "HTTP 401"),
        (error(429, **{"retry-after": "601"}), [], "asked to wait 10m1s"),
        (error(503), ["--limits.outage", "1s"], "the model was not back within limits.outage (1s)"),
    ],
)
def test_a_job_exits_4_when_no_wait_within_its_limit_would_help(agentd, model, answer, flags, words):
    run = agentd.run(*job(model(lambda _: answer), *flags))
    assert run.code == 4 and words in run.wait_for("proc.exit")["error"]


def test_a_job_that_ran_out_of_its_limit_goes_on_when_it_is_run_again(agentd, model, servers):
    stub, limited = servers.stub(), error(429, **{"retry-after": "0"})
    script = [Call("stub__write", {"text": "once"})]
    endpoint = model(lambda _: script.pop() if script else limited)
    flags = job(endpoint, *stub.flags, "--run-id", "monday", "--limits.outage", "100ms")
    assert agentd.run(*flags).code == 4
    script.append("Done.")
    assert (agentd.run(*flags).stdout, stub.called) == ("Done.\n", ["write"])
    assert endpoint.requests[-1].messages == endpoint.requests[1].messages


def test_a_job_does_not_wait_for_an_endpoint_that_it_has_never_reached(agentd):
    run = agentd.run("--instruction", "Hi.", "--intelligence", NOWHERE.format(free_port()), "--model", "m")
    assert (run.code, run.events("outage.start")) == (4, [])


def test_a_refused_key_parks_a_daemon_visibly_until_a_reload_brings_another(site, model):
    endpoint = model(lambda it: "Fine." if it.headers["authorization"] == "Bearer second-key" else error(401, "Who?"))
    (key := site.agentd.folder / "key").write_text("first-key")
    health = f"127.0.0.1:{free_port()}"
    site.configure(
        chain("main", THINK),
        intelligence={"endpoints": endpoint.url, "model": "scripted", "token_file": "key"},
        observability={"metrics_addr": health},
    )
    daemon, run = site.daemon(), site.start("main")
    since = daemon.wait_for("outage.start", dependency="model")["since"]
    [shown] = eventually(lambda: site.runs("list")[0]["outages"])
    assert (shown["dependency"], shown["since"], shown["cause"].endswith("HTTP 401: Who?")) == ("model", since, True)
    assert "needs the model, down since" in eventually(lambda: "waiting" in (text := site.text("list")) and text)
    assert "wait for the model, down since" in site.text("show", run)
    ready = httpx2.get(f"http://{health}/readyz", **DIRECT)
    assert (ready.status_code, ready.text) == (200, f"ok\nthe model is down, since {since}\n")
    assert (
        'agentd_outage_start_time_seconds{dependency="model"}' in httpx2.get(f"http://{health}/metrics", **DIRECT).text
    )
    key.write_text("second-key")
    daemon.signal(signal.SIGHUP)
    assert site.ending(run)["output"] == "Fine."


def test_a_daemon_starts_without_its_server_and_an_agent_waits_for_its_tools(site, servers):
    stub = servers.stub("http", start=False)
    endpoint = site.with_model(["Done."])
    site.configure(chain("main", {"kind": "agent", "instruction": "Go."}), mcp={"servers": [stub.entry()]})
    daemon, run = site.daemon(), site.start("main")
    daemon.wait_for("run.wait", on="outage")
    stub.start()
    assert site.ending(run)["status"] == "completed"
    assert "stub__write" in endpoint.requests[0].tools


@pytest.mark.parametrize(("name", "status", "calls"), [("look", "completed", 2), ("pay", "failed", 1)])
def test_only_a_safe_call_that_a_dying_server_cut_off_waits_and_is_made_again(site, name, status, calls):
    bank = site.with_bank()
    site.configure(chain("main", tool(name, "it", hold="it")))
    daemon, run = site.daemon(), site.start("main")
    bank.wait_for_calls()
    bank.kill()
    eventually(lambda: daemon.events("run.wait", on="outage") or daemon.events("run.end"))
    bank.release("it")
    bank.start()
    assert site.ending(run)["status"] == status
    assert bank.keys_of("it") == bank.keys_of("it")[:1] * calls


def test_after_a_call_is_cut_off_a_ping_goes_ahead_of_the_next(site, servers):
    stub = servers.stub("http", sse=True)
    drop = {"kind": "mcp.tool", "server": "stub", "tool": "drop", "on_error": "continue"}
    site.configure(chain("main", drop, write("next"), start="once"), mcp={"servers": [stub.entry()]})
    assert site.job().code == 0
    assert [each["method"] for each in stub.ledger][-3:] == ["tools/call", "ping", "tools/call"]


def test_a_safe_call_that_kills_its_program_is_made_only_once_more(site, servers):
    stub = servers.stub()
    crash = {"kind": "mcp.tool", "server": "stub", "tool": "crash", "idempotent": True}
    site.configure(chain("main", crash, start="once"), mcp={"servers": [stub.entry()]})
    assert (site.job().code, stub.called) == (1, ["crash", "crash"])


def test_a_call_that_waited_for_its_server_to_connect_at_a_crash_is_not_in_doubt(site, servers):
    stub = servers.stub()
    site.configure(chain("main", write("once")), mcp={"servers": [stub.entry()]})
    daemon = site.daemon()
    stub.behave(slow=1000)
    stub.kill()
    daemon.wait_for("mcp.disconnect")
    run = site.start("main")
    eventually(lambda: any(each.get("key", "").endswith(QUEUED) for each in site.runs("show", run)))
    daemon.kill()
    stub.behave()
    site.daemon()
    assert (site.ending(run)["status"], stub.called) == ("completed", ["write"])


def test_settings_are_checked_against_a_late_server_before_any_run_uses_it(site, servers):
    stub = servers.stub("http", start=False)
    site.configure(chain("main", write("x")), mcp={"servers": [stub.entry()]}, agent={"tools": {"deny": "stub.wirte"}})
    daemon = site.daemon()
    site.start("main")
    stub.start()
    assert (daemon.finish().code, stub.calls) == (2, [])
    assert "'stub.wirte' matches no tool" in daemon.wait_for("proc.exit")["error"]


def test_a_daemon_does_not_wait_for_a_program_that_is_not_there(site):
    site.configure(chain("main"), mcp={"servers": [{"name": "typo", "command": "no-such-program"}]})
    assert site.job().code == 6


class Busy(ThreadingHTTPServer):
    """Answers with `status` and `Retry-After` until it `is_open`, and then with an instruction."""

    def __init__(self, status, wait):
        self.is_open, self.requests = False, 0
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.requests += 1
                self.rfile.read(int(self.headers.get("content-length", 0)))
                self.send_response(200 if server.is_open else status)
                for name, value in {"retry-after": wait, "content-length": "7"}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"Say hi.")

            do_POST = do_GET

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/it"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


def test_a_job_waits_for_a_server_that_limits_its_handshake_and_heeds_retry_after(agentd, model):
    with closing(Busy(429, "300")) as busy:
        flags = declare({"name": "busy", "endpoint": busy.url, "protocol": "legacy"})
        run = agentd.run(*job(model([]), *flags, "--limits.outage", "1s"))
        assert (run.code, run.events("outage.start"), busy.requests) == (6, [], 1)
        run = agentd.start(*job(model([]), *flags))
        assert "429" in run.wait_for("outage.start", dependency="mcp:busy")["error"]
        run.wait_for("run.wait", on="outage")
        assert (run.stop().status, busy.requests) == ("interrupted", 2)


def test_a_503_for_the_instruction_is_waited_out(agentd, model):
    endpoint = model(["Hi."])
    with closing(Busy(503, "0")) as busy:
        flags = "--instruction", busy.url, "--intelligence", endpoint.url
        assert agentd.run(*flags, "--limits.outage", "0").code == 1
        run = agentd.start(*flags)
        run.wait_for("outage.start", dependency="instruction")
        busy.is_open = True
        assert run.finish().code == 0
    assert "Say hi." in json.dumps(endpoint.requests[0].messages)
