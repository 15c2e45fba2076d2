"""A scripted model endpoint on loopback, for testing agents without a model or a key."""

from agentd.testing.script import Call, Hang, Raw, Reply, Request, Turn
from agentd.testing.server import ScriptedModel

__all__ = ["Call", "Hang", "Raw", "Reply", "Request", "ScriptedModel", "Turn"]
