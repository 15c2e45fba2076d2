"""The idempotency key of a call that a model makes."""

from typing import TypeVar

from msgspec.structs import replace

from agentd.base.effects import CallPeer, CallTool, Effect
from agentd.base.values import canonical
from agentd.workflow.agent.subagents import PREFIX
from agentd.workflow.context import Context

C = TypeVar("C", CallTool, CallPeer)


def keyed(cx: Context, name: str, call: C) -> C:
    """The call with a key of its own, or if it repeats a call in doubt with that one's, so a server can tell."""
    if (node := cx.node.children.get(name)) and isinstance(recorded := node.effect, CallTool | CallPeer):
        return replace(call, idempotency_key=recorded.idempotency_key)
    return replace(call, idempotency_key=_key_in_doubt(cx, call) or cx.key_for(f"{cx.node.key}/{name}"))


def _key_in_doubt(cx: Context, call: CallTool | CallPeer) -> str | None:
    """Looks among the calls of an agent and its subagents. The same call by another step is other work."""
    agent = cx.node.key.partition(f"/{PREFIX}")[0]
    for idempotency_key, (key, latest) in cx.run.unanswered.items():
        if key.startswith(f"{agent}/"):
            first = cx.run.find(key.partition("+")[0])  # Before a person corrected it, or a peer took it on.
            if _gist(call) in (_gist(latest), _gist(first.effect if first else None)):
                return idempotency_key
    return None


def _gist(effect: Effect | None) -> bytes | None:
    if isinstance(effect, CallTool):
        return canonical([effect.server, effect.tool, effect.arguments])
    return canonical([effect.peer, effect.parts]) if isinstance(effect, CallPeer) else None
