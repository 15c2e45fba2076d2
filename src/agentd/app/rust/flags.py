"""The Rust agentd's flags and variables for settings, where they are not ours too."""

from agentd.app.rust.rewrites import Exec
from agentd.app.rust.spellings import OVER_WORKFLOWS, SETTINGS
from agentd.config.paths import Setting

_AAUTH = "provider", "key-file", "enroll-token", "enroll-assertion-file", "person-server"
_PATHS = [
    *(rule.at for rule in (*SETTINGS, *OVER_WORKFLOWS) if "." in rule.at and "[]" not in rule.at),
    *(f"security.exec.{key}" for key in Exec.model_fields),
]

THEIR_SETTINGS = {path: Setting(tuple(path.split(".")), str if path == "agent.prompt" else dict) for path in _PATHS}
"""Each key of the table is a flag and a variable, as each of ours is. The table then has its say."""

THEIR_FLAGS = {
    "--prompt": "agent.prompt",
    "--max-depth": "limits.subagents.depth",
    "--model-swap": "intelligence.swap_policy",
    "--serve-mcp": "a2a.listen",
    "--serve-cert": "a2a.tls.cert",
    "--serve-key": "a2a.tls.key",
    "--serve-client-ca": "a2a.tls.client_ca",
    "--serve-bearer": "a2a.bearer",
    "--budget-tokens": "intelligence.budget.lifetime_tokens",
    "--events-ring": "observability.events_ring",
    "--report-file": "observability.report_file",
    **{f"--aauth-{name}": "security.aauth" for name in _AAUTH},
}
"""Short flags, each with the key that it sets. Each is a variable too."""

REFUSED_FLAGS = {
    "--login": "Run `agentd login SERVER`.",
    "--logout": "Run `agentd login SERVER --logout`.",
    "--prompt-missing": "Export the secrets, or load them with `--env FILE`.",
}
