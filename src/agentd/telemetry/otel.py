"""OpenTelemetry spans in the GenAI conventions, each made from the event that tells of its end."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from agentd import __version__
from agentd.base.tracing import span_id, trace_id
from agentd.telemetry.log import Line, Log

_FLUSH_TIMEOUT = 3.0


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
            spans = Spans(name)
            log.observe(spans.on_event)
        except ImportError:
            log.error("otel.error", error="tracing needs the otel extra. In agentd's clone, run: pip install '.[otel]'")
        except ValueError as error:
            log.error("otel.error", error=str(error))
    try:
        yield
    finally:
        if spans is not None and not spans.close():
            log.warn("otel.error", error="the last spans could not be delivered")


class Spans:
    def __init__(self, name: str) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        if protocol not in (None, "", "http/protobuf") or os.environ.get("OTEL_TRACES_EXPORTER", "") not in (
            "",
            "otlp",
        ):
            raise ValueError("spans are exported only by OTLP, as http/protobuf")
        resource = Resource.create({"service.version": __version__})
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "agentd"}))
        ids: Any = self
        # Not the global provider, or the MCP SDK would add traces of its own, and put those in `_meta`.
        self._provider = TracerProvider(resource=resource, id_generator=ids, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("agentd", __version__)
        self._name = name
        self._process = span_id()
        self._ids = "", ""

    def on_event(self, line: Line) -> None:
        run, agent = span_id(line["run_id"]), span_id(self._process, line["agent_id"])
        caller = run if line["agent_id"] == "sup" else agent
        usage = {
            "gen_ai.usage.input_tokens": line.get("input_tokens"),
            "gen_ai.usage.output_tokens": line.get("output_tokens"),
        }
        match line["event"]:
            case "run.end":
                attributes = {"gen_ai.workflow.name": line["workflow"], **usage}
                self._emit(line, "invoke_workflow", line["workflow"], run, None, attributes, line["status"])
            case "agent.end":
                attributes = {"gen_ai.agent.name": self._name, "gen_ai.agent.id": line["agent_id"], **usage}
                attributes |= {"gen_ai.provider.name": "openai", "agentd.step": line["step"]}
                self._emit(line, "invoke_agent", self._name, agent, run, attributes, line["status"])
            case "model.result" | "model.error":
                attributes = {"gen_ai.provider.name": "openai", "gen_ai.request.model": line.get("model"), **usage}
                self._emit(line, "chat", line.get("model", ""), span_id(), agent, attributes, line.get("status"))
            case "tool.result":
                attributes = {
                    "gen_ai.tool.name": line["tool"],
                    "gen_ai.tool.type": "extension",
                    "agentd.server": line["server"],
                }
                self._emit(line, "execute_tool", line["tool"], line["span_id"], caller, attributes, line["outcome"])

    def close(self) -> bool:
        """Whether all was sent in time. A dead collector must not hold up the exit."""
        (flush := threading.Thread(target=self._provider.shutdown, daemon=True)).start()
        flush.join(_FLUSH_TIMEOUT)
        return not flush.is_alive()

    def generate_trace_id(self) -> int:
        return int(self._ids[0], 16)

    def generate_span_id(self) -> int:
        return int(self._ids[1], 16)

    def is_trace_id_random(self) -> bool:
        return False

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
