import gzip
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from agentd.telemetry.log import Log
from agentd.telemetry.otel import exporting
from agentd.testing import Call, Raw
from tests.support.chains import agent, chain, tool
from tests.support.command import eventually, job

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
SUPERVISOR = {"run_id": "r", "agent_id": "sup"}


class Collector(ThreadingHTTPServer):
    """Receives OTLP over HTTP."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 200
        self.posts = []

    @property
    def batches(self):
        return [each for post in self.posts for each in ExportTraceServiceRequest.FromString(post.body).resource_spans]

    @property
    def spans(self):
        return [span for batch in self.batches for scope in batch.scope_spans for span in scope.spans]

    def tree(self, parent=b""):
        """Each span's name, with those under it, sorted."""
        return sorted((span.name, *self.tree(span.span_id)) for span in self.spans if span.parent_span_id == parent)

    def named(self, name):
        return next(span for span in self.spans if span.name == name)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        self.server.posts.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        self.send_response(self.server.status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def trace(monkeypatch):
    """Ends some runs in this process, under these variables, and returns the errors in the log."""

    def trace(runs=1, **variables):
        monkeypatch.setattr("os.environ", variables)
        with exporting(log := Log((lines := []).append, context=SUPERVISOR), "name"):
            for number in range(runs):
                run = log.bind(run_id=f"r{number}")
                run.info("tool.result", server="s", tool="t", outcome="ok", duration_ms=1, span_id=f"{number + 1:016x}")
                run.info("run.end", workflow="w", status="completed", duration_ms=1)
        return [line["error"] for line in lines if line["event"] == "otel.error"]

    return trace


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


@pytest.mark.slow
def test_a_run_is_one_trace_in_the_genai_conventions_with_no_content(agentd, servers, model, collector):
    (server := servers.feed()).put("", "release")
    endpoint = model([Call("feed__hold", {"text": "private-argument"}), "private-answer"])
    workflow = chain("w", "once", tool("feed.state.list"), agent(instruction="private-task"))
    settings = {"workflows": [workflow], "mcp": {"servers": [server.entry()]}, "agent": {"name": "clerk"}}
    settings["intelligence"] = {"endpoints": endpoint.url, "token": "{{secret:KEY}}", "params": {"temperature": 0}}
    settings["observability"] = {"log_content": True, "log_level": "error"}
    done = agentd.run(
        "-c", agentd.config(settings), "--run-id", "r", env={ENDPOINT: collector.url, "KEY": "private-key"}
    )
    assert done.code == 0
    chat, call = ("chat scripted",), ("execute_tool hold",)
    assert collector.tree() == [
        ("invoke_workflow w", ("execute_tool state.list",), ("invoke_agent clerk", chat, chat, call))
    ]
    assert len({span.trace_id for span in collector.spans}) == 1
    assert {span.status.code for span in collector.spans} == {Status.STATUS_CODE_UNSET}
    assert collector.named(*chat).kind == Span.SPAN_KIND_CLIENT
    told = attributes(collector.named(*chat))
    assert told.pop("gen_ai.response.id") and told.pop("gen_ai.response.time_to_first_chunk") > 0
    assert [each.string_value for each in told.pop("gen_ai.response.finish_reasons").values] in (
        ["tool_call"],
        ["stop"],
    )
    assert told == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "127.0.0.1",
        "server.address": "127.0.0.1",
        "server.port": urlsplit(endpoint.url).port,
        "gen_ai.request.model": "scripted",
        "gen_ai.request.stream": True,
        "gen_ai.request.temperature": 0.0,
        "gen_ai.response.model": "scripted",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "agentd.run.id": "r",
    }
    [made] = endpoint.requests[1].messages[-2]["tool_calls"]
    assert attributes(collector.named(*call))["gen_ai.tool.call.id"] == made["id"]
    assert attributes(collector.named("invoke_agent clerk"))["gen_ai.usage.input_tokens"] == 200
    assert attributes(span := collector.named(*call))["gen_ai.tool.name"] == "hold"
    assert server.calls[1]["_meta"]["traceparent"] == f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01"
    assert attributes(collector.batches[0].resource)["service.name"] == "agentd"
    assert not any(b"private" in post.body for post in collector.posts)


def test_a_subagent_is_under_the_agent_that_started_it(agentd, model, collector):
    endpoint = model([Call("subagent_run", {"instruction": "Help."}), "Helped.", "Done."])
    assert agentd.run(*job(endpoint), env={ENDPOINT: collector.url}).code == 0
    chat, name = ("chat scripted",), "invoke_agent default"
    assert collector.tree() == [("invoke_workflow job", (name, chat, chat, (name, chat)))]


@pytest.mark.slow
def test_a_traceparent_puts_the_run_and_its_calls_in_that_trace(agentd, servers, model, collector):
    trace, span = "a" * 32, "b" * 16
    (server := servers.feed()).put("", "release")
    flags = *job(model([Call("feed__hold", {"text": "hi"}), "Done."])), *server.flags
    assert agentd.run(*flags, "--traceparent", f"00-{trace}-{span}-01", env={ENDPOINT: collector.url}).code == 0
    assert {each.trace_id.hex() for each in collector.spans} == {trace}
    assert collector.named("invoke_workflow job").parent_span_id.hex() == span
    assert server.calls[0]["_meta"]["traceparent"].startswith(f"00-{trace}-")


def test_a_failure_is_marked_by_its_kind_and_not_its_words(agentd, model, collector):
    done = agentd.run(*job(model([Raw("private-complaint", status=400)])), env={ENDPOINT: collector.url})
    assert collector.tree() == [("invoke_workflow job", ("invoke_agent default", ("chat scripted",)))]
    assert {span.status.code for span in collector.spans} == {Status.STATUS_CODE_ERROR}
    assert attributes(collector.named("invoke_workflow job"))["error.type"] == done.status
    assert not any(b"private" in post.body for post in collector.posts)


@pytest.mark.slow
def test_a_resumed_run_stays_in_one_tree(agentd, model, collector):
    endpoint = model([Call("ask_human", {"question": "Go on?"}), "Done."])
    flags, env = job(endpoint, "--store.kind", "file", "--run-id", "r"), {ENDPOINT: collector.url}
    first = agentd.run(*flags, env=env)
    assert first.status == "waiting"
    request = first.events("request.open")[0]["id"]
    assert agentd.run("runs", "answer", request, "yes", "--store.kind", "file").code == 0
    assert agentd.run(*flags, env=env).code == 0
    ids = [span.span_id for span in collector.spans]
    assert len(ids) == len(set(ids))
    assert {span.parent_span_id for span in collector.spans} <= {b"", *ids}
    assert len(collector.tree()) == len({span.trace_id for span in collector.spans}) == 1


@pytest.mark.slow
def test_a_collector_that_never_answers_does_not_hold_up_the_exit(agentd):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        env = {ENDPOINT: f"http://127.0.0.1:{mute.getsockname()[1]}", "OTEL_EXPORTER_OTLP_TIMEOUT": "3600"}
        done = agentd.run("-c", agentd.config({"workflows": [chain("w", "once", output="done")]}), env=env)
    assert (done.status, done.stdout) == ("completed", "done\n")
    assert "could not be delivered" in done.events("otel.error")[0]["error"]


def test_a_daemon_says_once_that_its_collector_rejects_spans(agentd, collector):
    collector.status = 401
    (agentd.folder / "otel.env").write_text(f"{ENDPOINT}={collector.url}\nOTEL_BSP_SCHEDULE_DELAY=10")
    config = agentd.config({"workflows": [chain("w", {"kind": "loop", "interval": "50ms"})]})
    daemon = agentd.start("-c", config, "--env", "otel.env")
    eventually(lambda: len(collector.posts) > 2)
    assert len(daemon.stop().events("otel.error")) == 1
    assert daemon.status == "drained"


def test_the_standard_variables_are_followed(trace, collector):
    assert not trace(
        OTEL_TRACES_EXPORTER="OTLP",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/own",
        OTEL_EXPORTER_OTLP_HEADERS="x-key=abc",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_SERVICE_NAME="billing",
        OTEL_RESOURCE_ATTRIBUTES="team=blue",
    )
    [post] = collector.posts
    assert (post.path, post.headers["x-key"], post.headers["content-encoding"]) == ("/own", "abc", "gzip")
    assert attributes(collector.batches[0].resource).items() >= {"service.name": "billing", "team": "blue"}.items()


def test_a_sampler_keeps_or_drops_a_run_whole(trace, collector):
    sampler = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
    trace(40, **sampler, **{ENDPOINT: collector.url})
    assert 0 < len(collector.tree()) < 40
    assert collector.tree() == [("invoke_workflow w", ("execute_tool t",))] * (len(collector.spans) // 2)


@pytest.mark.parametrize("off", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_it_can_be_turned_off(trace, collector, off):
    assert not trace(**off, **{ENDPOINT: collector.url})
    assert not collector.posts


@pytest.mark.parametrize("odd", [{"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, {"OTEL_TRACES_EXPORTER": "zipkin"}])
def test_another_protocol_is_an_error_that_stops_nothing(trace, collector, odd):
    assert trace(**odd, **{ENDPOINT: collector.url}) == ["spans are exported only by OTLP, as http/protobuf"]
    assert not collector.posts


@pytest.mark.parametrize(
    "name",
    [
        "BSP_MAX_QUEUE_SIZE",
        "EXPORTER_OTLP_TIMEOUT",
        "EXPORTER_OTLP_COMPRESSION",
        "TRACES_SAMPLER",
        "SPAN_LINK_COUNT_LIMIT",
    ],
)
def test_a_bad_value_is_either_ignored_or_reported(trace, collector, name):
    assert bool(trace(**{ENDPOINT: collector.url, f"OTEL_{name}": "nonsense"})) != bool(collector.posts)


def test_a_missing_extra_is_named_but_only_if_tracing_is_asked_for(trace, collector, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    assert not trace()
    assert "otel extra" in trace(**{ENDPOINT: collector.url})[0]
