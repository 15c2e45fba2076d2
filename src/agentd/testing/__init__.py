"""For testing agents and workflows without a model or a key, and nodes without a server."""

from agentd.testing.nodes import answering
from agentd.testing.script import Call, Hang, Raw, Reply, Request, Turn
from agentd.testing.server import ScriptedModel
from agentd.testing.workflows import run_workflow

__all__ = ["Call", "Hang", "Raw", "Reply", "Request", "ScriptedModel", "Turn", "answering", "run_workflow"]
