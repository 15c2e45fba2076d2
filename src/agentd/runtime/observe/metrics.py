"""Prometheus metrics, counted from the same events that are logged, whatever the log level."""

from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_LATEST as CONTENT_TYPE
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from agentd.runtime.observe.vitals import Vitals
from agentd.telemetry.log import Line

__all__ = ["CONTENT_TYPE", "Metrics"]

_BUCKETS = 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800
_TROUBLES = {
    *("model.retry", "model.failover", "model.error", "worker.restart", "mcp.disconnect", "tool.refused"),
    *("model.warning", "model.breaker", "outage.start", "fleet.error", "fleet.takeover", "fleet.rescue"),
    *("model.unpriced", "prices.error", "budget.degrade"),
    *("notify.retry", "notify.failing", "notify.dropped", "heartbeat.error"),
    *("call.in_doubt", "subscription.lost", "trigger.dropped", "trigger.skipped", "trigger.error"),
    *("store.error", "pressure.shed", "budget.wait", "config.reload.invalid", "mcp.breaker", "otel.error"),
}


class Metrics(Collector):
    """The Prometheus collector of one supervisor."""

    def __init__(self, vitals: Vitals) -> None:
        self._vitals = vitals
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"agentd_{name}", meaning, labels, registry=registry)

        def seconds(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"agentd_{name}_seconds", meaning, labels, registry=registry, buckets=_BUCKETS)

        self._runs = counter("runs", "Runs that ended.", "workflow", "status")
        self._tokens = counter("tokens", "Tokens spent.", "direction")
        self._cached = counter("cached_tokens", "Input tokens that a provider read from its cache.")
        self._cost = counter("cost", "What the calls with a known price cost.", "workflow", "model")
        self._unpriced = counter("unpriced_calls", "Model calls whose price is unknown.", "workflow", "model")
        self._compactions = counter("compactions", "Times that an agent's context was compacted.")
        self._tool_calls = counter("tool_calls", "Tool calls that were sent.", "server", "tool", "outcome")
        self._troubles = counter("troubles", "Events that tell of something going wrong.", "event")
        self._reloads = counter("reloads", "Reloads that took effect.")
        self._run_seconds = seconds("run", "From a run's start to its end.", "workflow")
        self._model_seconds = seconds("model_call", "Model calls that were answered.")
        self._tool_seconds = seconds("tool_call", "Tool calls that were sent.", "server")
        for event in _TROUBLES:
            self._troubles.labels(event)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, line: Line) -> None:
        match line["event"]:
            case "run.end":
                self._runs.labels(line["workflow"], line["status"]).inc()
                self._run_seconds.labels(line["workflow"]).observe(line["duration_ms"] / 1000)
            case "model.result":
                self._tokens.labels("input").inc(line["input_tokens"])
                self._tokens.labels("output").inc(line["output_tokens"])
                self._cached.inc(line["cached_tokens"])
                self._count_cost(line)
                self._model_seconds.observe(line["duration_ms"] / 1000)
            case "tool.result":
                self._tool_calls.labels(line["server"], line["tool"], line["outcome"]).inc()
                self._tool_seconds.labels(line["server"]).observe(line["duration_ms"] / 1000)
            case "context.compacted":
                self._compactions.inc()
            case "config.reloaded":
                self._reloads.inc()
            case event if event in _TROUBLES:
                self._troubles.labels(event).inc()

    def _count_cost(self, line: Line) -> None:
        labels = line["workflow"], line.get("model") or ""
        if (cost := line.get("cost")) is None:
            self._unpriced.labels(*labels).inc()
        else:
            self._cost.labels(*labels).inc(cost)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("agentd_ready", "1 if it can take work.", int(self._vitals.unreadiness() is None))
        if (runs := self._vitals.runs) is None:
            return
        unfinished = GaugeMetricFamily("agentd_unfinished_runs", "Runs that have not ended.", labels=["status"])
        for status, number in runs.census().items():
            unfinished.add_metric([status], number)
        yield unfinished
        began = GaugeMetricFamily("agentd_outage_start_time_seconds", "When each outage began.", labels=["dependency"])
        for outage in self._vitals.outages:
            began.add_metric([outage.dependency], outage.since)
        yield began
        parked = GaugeMetricFamily("agentd_parked_runs", "Runs that wait out an outage.", labels=["dependency"])
        for (dependency,) in runs.waiters.topics("outage"):
            parked.add_metric([dependency], len({run for run, _ in runs.waiters.on("outage", dependency)}))
        yield parked
        yield GaugeMetricFamily(
            "agentd_open_requests", "Requests that wait for a person.", len(runs.waiters.topics("person"))
        )
        if load := self._vitals.replica_load:
            yield GaugeMetricFamily("agentd_replicas", "Replicas that are alive, this one too.", load.replicas)
            yield GaugeMetricFamily("agentd_executing_runs", "Runs that execute on this replica.", load.executing_runs)
            yield CounterMetricFamily("agentd_turn_seconds", "Time with the fleet's turn.", load.turn_seconds)

    def render(self) -> bytes:
        return generate_latest(self._registry)
