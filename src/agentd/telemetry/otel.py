"""OpenTelemetry spans in the GenAI conventions, each made from the event that tells of its end."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from agentd import __version__
from agentd.base.tracing import span_id, trace_id
from agentd.telemetry.log import Line, Log

_FLUSH_TIMEOUT = 3.0
_SUPERVISOR = "0"


def is_wanted(environ: Mapping[str, str]) -> bool:
    exporter = environ.get("OTEL_TRACES_EXPORTER", "").lower()
    has_endpoint = environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    is_off = environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or exporter == "none"
    return not is_off and bool(has_endpoint or exporter)


@contextmanager
def exporting(log: Log, name: str) -> Iterator[None]:
    """Exports spans if the standard variables ask for it. They may be the platform's, so trouble stops no agent."""
    spans = None
    if is_wanted(os.environ):
        try:
            spans = Spans(name, log)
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
    def __init__(self, name: str, log: Log) -> None:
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
        self._delivery: Any = Delivery(OTLPSpanExporter(), log)
        self._provider.add_span_processor(BatchSpanProcessor(self._delivery))
        self._tracer = self._provider.get_tracer("agentd", __version__)
        self._name = name
        self._process = span_id()
        self._ids = "", ""
        self._working: dict[str, tuple[Line, float]] = {}
        """For each agent that has not ended, its first event and when that was."""

    def on_event(self, line: Line) -> None:
        path = line["agent_path"]
        own = self._span_at(line, path)
        usage = {
            "gen_ai.usage.input_tokens": line.get("input_tokens"),
            "gen_ai.usage.output_tokens": line.get("output_tokens"),
        }
        match line["event"]:
            case "model.call":
                self._working.setdefault(path, (line, time.monotonic()))
            case "run.end":
                attributes = {"gen_ai.workflow.name": line["workflow"], **usage}
                self._emit(line, "invoke_workflow", line["workflow"], own, None, attributes, line["status"])
            case "agent.end":
                self._working.pop(path, None)
                above = self._span_at(line, path.rpartition(".")[0])
                attributes = {"gen_ai.agent.name": self._name, "gen_ai.agent.id": line["agent_id"], **usage}
                attributes |= {"gen_ai.provider.name": "openai", "agentd.step": line.get("step")}
                self._emit(line, "invoke_agent", self._name, own, above, attributes, line.get("status"))
            case "model.result" | "model.error":
                attributes = {"gen_ai.provider.name": "openai", "gen_ai.request.model": line.get("model"), **usage}
                self._emit(line, "chat", line.get("model", ""), span_id(), own, attributes, line.get("status"))
            case "tool.result":
                attributes = {
                    "gen_ai.tool.name": line["tool"],
                    "gen_ai.tool.type": "extension",
                    "agentd.server": line["server"],
                }
                self._emit(line, "execute_tool", line["tool"], line["span_id"], own, attributes, line["outcome"])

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

    def _span_at(self, line: Line, path: str) -> str:
        """An agent's span, or for the supervisor the run's."""
        return span_id(line["run_id"]) if path == _SUPERVISOR else span_id(self._process, path)

    def _emit(
        self,
        line: Line,
        operation: str,
        subject: str,
        own: str,
        parent: str | None,
        attributes: Line,
        outcome: str | None,
    ) -> None:
        from opentelemetry import trace
        from opentelemetry.context import Context
        from opentelemetry.sdk.trace.sampling import Decision

        self._ids, context, end = (trace_id(line["run_id"]), own), Context(), time.time_ns()
        if parent is not None:  # Its span is made later, so ask the sampler now what it will say of that.
            decision = self._provider.sampler.should_sample(context, self.generate_trace_id(), "").decision
            is_sampled = decision is Decision.RECORD_AND_SAMPLE
            above = trace.SpanContext(self.generate_trace_id(), int(parent, 16), False, trace.TraceFlags(is_sampled))
            context = trace.set_span_in_context(trace.NonRecordingSpan(above), context)
        attributes = {"gen_ai.operation.name": operation, "agentd.run.id": line["run_id"], **attributes}
        span = self._tracer.start_span(
            f"{operation} {subject}".strip(),
            context,
            trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            {key: value for key, value in attributes.items() if value is not None},
            start_time=end - line["duration_ms"] * 10**6,
        )
        if outcome not in (None, "ok", "completed"):
            span.set_attribute("error.type", str(outcome))
            span.set_status(trace.StatusCode.ERROR)
        span.end(end)
