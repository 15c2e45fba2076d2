"""What `--capabilities` prints: what the settings set an instance up to do. It holds no secret and no endpoint."""

import copy

from agentd.app.cases.loading import NoSecrets
from agentd.app.settings import Settings
from agentd.app.sources import Sources, with_servers
from agentd.app.workflows import include_workflows
from agentd.base.errors import ConfigError
from agentd.base.values import Json
from agentd.base.version import __version__
from agentd.config.validation import validate
from agentd.runtime.control import ops

_A2A_METHODS = "SendMessage", "SendStreamingMessage", "GetTask", "CancelTask", "ListTasks", "SubscribeToTask"


def capabilities_of(sources: Sources) -> Json:
    """Raises `ConfigError`. No secret need be set."""
    sources = copy.deepcopy(sources)
    raw = with_servers(sources)
    include_workflows(raw, sources.problems)
    settings, _ = validate(Settings, raw, NoSecrets({}), sources.problems)
    if sources.problems:
        raise ConfigError(*sources.problems)
    return {
        "version": __version__,
        "agent": {"name": settings.agent.name, "instruction": settings.agent.instruction is not None},
        "intelligence": {"model": settings.intelligence.model, "endpoints": len(settings.intelligence.endpoints)},
        "mcp_servers": [server.name for server in settings.mcp.servers],
        "internal_tools": settings.control_tools,
        "workflows": [
            {"name": workflow.name, "starts": [start.kind for _, start in workflow.starts()]}
            for workflow in settings.workflows
        ],
        "a2a": _listener(settings),
        "interface": {"enabled": settings.interface.enabled},
        "store": settings.store_kind,
        "lifecycle": {"run_until": settings.lifecycle.run_until, "daemon": settings.is_daemon},
    }


def _listener(settings: Settings) -> Json:
    if (place := (a2a := settings.a2a).listen) is None:
        return None
    return {
        "listen": place.url,
        "tls": place.scheme == "https",
        "mtls": a2a.tls.client_ca is not None,
        "bearer": a2a.bearer is not None,
        "methods": _A2A_METHODS,
        "admin": [],
        "command_ops": list(ops.ON_LISTENER),
        "principals": [{"role": rule.role, "grants": rule.grants} for rule in a2a.principals],
    }
