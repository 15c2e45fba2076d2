"""agentd, the init system for agents. Only the names in `__all__` here and in `agentd.testing` are public."""

from agentd.base.version import __version__ as __version__

__all__ = [
    "Answer",
    "Approve",
    "AsyncClient",
    "Client",
    "ConfigError",
    "Decision",
    "Denied",
    "Event",
    "Incomplete",
    "Reject",
    "Rejected",
    "Request",
    "Result",
    "RunInfo",
    "Unreachable",
    "Usage",
    "aconnect",
    "arun",
    "connect",
    "interrupt",
    "node",
    "resource",
    "run",
    "step",
    "tool",
]

# Every command imports this module, so it loads nothing else, not even `typing`, until a name is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentd.app.api import (
        Answer,
        Approve,
        AsyncClient,
        Client,
        ConfigError,
        Decision,
        Denied,
        Event,
        Incomplete,
        Reject,
        Request,
        Result,
        RunInfo,
        Unreachable,
        Usage,
        aconnect,
        arun,
        connect,
        run,
    )
    from agentd.serve.declare import Rejected, interrupt, node, resource, step, tool
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'agentd' has no attribute {name!r}")
        from agentd.serve import declare

        if name in declare.__all__:
            return getattr(declare, name)
        from agentd.app import api

        return getattr(api, name)
