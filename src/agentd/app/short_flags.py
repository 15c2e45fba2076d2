"""The short names of the most used settings. Each is a flag, and a variable too."""

from typing import NamedTuple


class Short(NamedTuple):
    """A short flag: the setting that it stands for, and how `--help` shows it."""

    path: str
    metavar: str | None
    help: str


SHORT_FLAGS = {
    "--instruction": Short("agent.instruction", "TEXT", "The task: text, a file, a URI, or - for stdin."),
    "--intelligence": Short("intelligence.endpoints", "URL", "Model endpoint. Commas give a failover order."),
    "--model": Short("intelligence.model", "NAME", "The model to ask for."),
    "--intelligence-token": Short("intelligence.token", "TOKEN", "Its key. Prefer AGENTD_INTELLIGENCE_TOKEN."),
    "--intelligence-token-file": Short("intelligence.token_file", "FILE", "A file that holds its key."),
    "--read-only": Short("agent.tools.read_only", None, "Allow only read-only tools."),
    "--allow-trifecta": Short("security.allow_trifecta", None, "Let one agent hold all three tags."),
    "--max-steps": Short("limits.run.steps", "N", "Model calls in a run (500)."),
    "--max-tokens": Short("limits.run.tokens", "N", "Tokens in a run (5000000 uncached)."),
    "--max-cost": Short("limits.run.cost", "AMOUNT", "What a run may spend, in US dollars."),
    "--budget-tokens-lifetime": Short("intelligence.budget.lifetime_tokens", "N", "Tokens over all runs."),
    "--deadline": Short("limits.run.deadline", "TIME", "Time that a run may execute (1h)."),
    "--drain-timeout": Short("lifecycle.drain_timeout", "TIME", "Time to finish after SIGTERM (25s)."),
    "--listen": Short("a2a.listen", "URL", "Take A2A messages there, as a daemon."),
    "--run-id": Short("lifecycle.run_id", "ID", "The run's id."),
    "--watch-config": Short("lifecycle.watch_config", None, "Reload when a file of settings changes."),
    "--cgroup": Short("security.cgroup.spec", "auto|DIR", "Give each child a cgroup under this one."),
    "--cgroup-memory-max": Short("security.cgroup.memory_max", "SIZE", "Memory for each child."),
    "--cgroup-pids-max": Short("security.cgroup.pids_max", "N", "Processes and threads for each child."),
    "--health-file": Short("observability.health_file", "FILE", "Rewrite it while the loop is live."),
    "--metrics-addr": Short("observability.metrics_addr", "HOST:PORT", "Serve metrics and health checks."),
    "--traceparent": Short("observability.traceparent", "HEADER", "The W3C trace that runs belong to."),
    "--tls-ca": Short("security.tls_ca", "FILE", "More certificates to trust."),
    "--log-level": Short("observability.log_level", "LEVEL", "debug, info, warn or error."),
    "--log-format": Short("observability.log_format", "FORMAT", "auto, json or text."),
    "--log-content": Short("observability.log_content", None, "Log content, and not only sizes."),
}
