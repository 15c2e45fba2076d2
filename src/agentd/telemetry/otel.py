"""OpenTelemetry spans in the GenAI conventions, each made from the event that tells of its end."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

from agentd.base.tracing import Upstream, span_id, trace_id
from agentd.base.version import __version__
from agentd.telemetry.gen_ai import chat_attributes, provider_name
from agentd.telemetry.log import Line, Log

_FLUSH_TIMEOUT = 3.0
_SUBAGENT = "/@sub-"
"""Comes between an agent's step and its subagent's name."""


def is_wanted(environ: Mapping[str, str]) -> bool:
    exporter = environ.get("OTEL_TRACES_EXPORTER", "").lower()
    has_endpoint = environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    is_off = environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or exporter == "none"
    return not is_off and bool(has_endpoint or exporter)


@contextmanager
def exporting(log: Log, name: str, upstream: Upstream | None = None) -> Iterator[None]:
    """Exports spans if the standard variables ask for it. They may be the platform's, so trouble stops no agent."""
    spans = None
    if is_wanted(os.environ):
        try:
            spans = Spans(name, log, upstream)
            log.observe(spans.on_event)
        except ImportError:
            log.error("otel.error", error="tracing needs the otel extra. In agentd's clone, run: pip install '.[otel]'")
        except ValueError as error:
            log.error("otel.error", error=str(error))
    try:
        yield
    finally:
        if spans is not None:
            spans.close()


class Delivery:
    """An exporter that says when it begins to lose spans, which the SDK tells only to its own logger."""

    def __init__(self, exporter: Any, log: Log) -> None:
        self.log: Log | None = log
        self.shutdown = exporter.shutdown
        self._exporter = exporter
        self._is_failing = False

    def export(self, spans: Sequence[object]) -> object:
        result = self._exporter.export(spans)
        self.note(is_failing=result.name != "SUCCESS")
        return result

    def note(self, is_failing: bool) -> None:
        if is_failing and not self._is_failing and self.log:
            self.log.warn("otel.error", error="spans could not be delivered to the collector")
        self._is_failing = is_failing


class Spans:
    """Turns the log's events into spans. It is also the SDK's generator of ids, since ours derive from the runs'."""

    def __init__(self, name: str, log: Log, upstream: Upstream | None = None) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        exporter = os.environ.get("OTEL_TRACES_EXPORTER")
        if (exporter or "otlp").lower() != "otlp" or (protocol or "http/protobuf").lower() != "http/protobuf":
            raise ValueError("spans are exported only by OTLP, as http/protobuf")
        resource = Resource.create({"service.version": __version__})
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "agentd"}))
        ids: Any = self
        # Not the global provider, or the MCP SDK would add traces of its own, and put those in `_meta`.
        self._provider = TracerProvider(resource=resource, id_generator=ids, shutdown_on_exit=False)
        self._delivery = Delivery(OTLPSpanExporter(), log)
        self._provider.add_span_processor(BatchSpanProcessor(cast(Any, self._delivery)))
        self._tracer = self._provider.get_tracer("agentd", __version__)
        self._name = name
        self._upstream = upstream
        self._process = span_id()
        self._ids = "", ""
        self._working: dict[str, tuple[Line, float]] = {}
        """For each agent that has not ended, its first event and when that was."""
        self._exchanges: dict[str, Line] = {}
        """For each of those, its latest request to a model."""
        self._conversations: dict[str, str] = {}
        """For each run that has not ended, its conversation if it has one."""
        self._ended: list[Line] = []
        """Subagents that have ended before their parents. Only an agent's last event tells which step it is."""

    def on_event(self, line: Line) -> None:
        match line["event"]:
            case "model.call":
                self._working.setdefault(line["agent_id"], (line, time.monotonic()))
            case "model.exchange":
                self._exchanges[line["agent_id"]] = line
            case "agent.end":
                exchange = self._exchanges.pop(line["agent_id"], {})
                self._on_agent_end(line | {"end": time.time_ns(), "exchange": exchange})
            case "run.start" if "conversation" in line:
                self._conversations[line["run_id"]] = line["conversation"]
            case "run.end":
                attributes = {"gen_ai.workflow.name": line["workflow"]}
                parent = self._upstream.span if self._upstream else None
                self._emit(line, "invoke_workflow", line["workflow"], self._doer(line), parent, attributes)
                self._conversations.pop(line["run_id"], None)
            case "model.result" | "model.error":
                attributes = chat_attributes(self._exchanges.get(line["agent_id"], {}), line)
                self._emit(
                    line, "chat", attributes["gen_ai.request.model"] or "", span_id(), self._doer(line), attributes
                )
            case "tool.result":
                attributes = {"gen_ai.tool.name": line["tool"], "gen_ai.tool.type": "extension"}
                attributes |= {"gen_ai.tool.call.id": line.get("call_id"), "agentd.server": line["server"]}
                self._emit(line, "execute_tool", line["tool"], line["span_id"], self._doer(line), attributes)

    def close(self) -> None:
        """Ends the spans of agents that will go on elsewhere. A dead collector must not hold up the exit."""
        for first, since in list(self._working.values()):
            duration_ms = round((time.monotonic() - since) * 1000)
            self.on_event(first | {"event": "agent.end", "step": None, "duration_ms": duration_ms})
        (flush := threading.Thread(target=self._provider.shutdown, daemon=True)).start()
        flush.join(_FLUSH_TIMEOUT)
        self._delivery.note(is_failing=flush.is_alive())
        self._delivery.log = None  # Nothing may follow `proc.exit`.

    def generate_trace_id(self) -> int:
        return int(self._ids[0], 16)

    def generate_span_id(self) -> int:
        return int(self._ids[1], 16)

    def is_trace_id_random(self) -> bool:
        return False

    def _doer(self, line: Line) -> str:
        """The span of the event's agent, or else of its run."""
        return span_id(line["run_id"]) if line["agent_id"] == "sup" else span_id(self._process, line["agent_id"])

    def _on_agent_end(self, line: Line) -> None:
        run, step = line["run_id"], line["step"] or ""
        self._working.pop(line["agent_id"], None)
        is_last = all(first["run_id"] != run for first, _ in self._working.values())
        if _SUBAGENT in step and not is_last:
            self._ended.append(line)
            return
        self._emit_agent(line, span_id(run))
        for other in [each for each in self._ended if each["run_id"] == run]:
            if (is_child := other["step"].rpartition(_SUBAGENT)[0] == step) or is_last:
                self._ended.remove(other)
                self._emit_agent(other, self._doer(line) if is_child else span_id(run))

    def _emit_agent(self, line: Line, parent: str) -> None:
        attributes = {"gen_ai.agent.name": self._name, "gen_ai.agent.id": line["agent_id"]}
        attributes |= {"gen_ai.provider.name": provider_name(line["exchange"]), "agentd.step": line["step"]}
        attributes["gen_ai.request.model"] = line["exchange"].get("model") or None
        self._emit(line, "invoke_agent", self._name, self._doer(line), parent, attributes)

    def _emit(self, line: Line, operation: str, subject: str, own: str, parent: str | None, attributes: Line) -> None:
        from opentelemetry import trace
        from opentelemetry.context import Context
        from opentelemetry.sdk.trace.sampling import Decision

        self._ids = trace_id(line["run_id"], self._upstream), own
        context, end = Context(), line.get("end") or time.time_ns()
        if parent is not None:  # Its span is made later, so ask the sampler now what it will say of that.
            decision = self._provider.sampler.should_sample(context, self.generate_trace_id(), "").decision
            is_sampled = decision is Decision.RECORD_AND_SAMPLE
            above = trace.SpanContext(self.generate_trace_id(), int(parent, 16), False, trace.TraceFlags(is_sampled))
            context = trace.set_span_in_context(trace.NonRecordingSpan(above), context)
        attributes = {"gen_ai.operation.name": operation, "agentd.run.id": line["run_id"], **attributes}
        attributes |= {f"gen_ai.usage.{key}": line.get(key) for key in ("input_tokens", "output_tokens")}
        attributes["gen_ai.usage.cache_read.input_tokens"] = line.get("cached_tokens") or None
        attributes |= {
            "gen_ai.conversation.id": self._conversations.get(line["run_id"]),
            "agentd.cost": line.get("cost"),
        }
        span = self._tracer.start_span(
            f"{operation} {subject}".strip(),
            context,
            trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            {key: value for key, value in attributes.items() if value is not None},
            start_time=end - line["duration_ms"] * 10**6,
        )
        if (outcome := line.get("status") or line.get("outcome")) not in (None, "ok", "completed"):
            span.set_attribute("error.type", str(outcome))
            span.set_status(trace.StatusCode.ERROR)
        span.end(end)
