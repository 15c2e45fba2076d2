"""What the dialects' scripted replies share."""

import json
import re
import secrets
from collections.abc import Iterable
from typing import Any

from agentd.testing.script import Call, Raw, Reply

_PIECE = 24


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(8)


def arguments_of(call: Call) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(dict(call.arguments))


def pieces(text: str, pace: float = 0) -> list[str]:
    size = max(_PIECE, len(text) // 100)
    return re.findall(r"\s*\S+|\s+", text) if pace else [text[at : at + size] for at in range(0, len(text), size)]


def stream(reply: Reply, events: Iterable[dict[str, Any]], end: str = "") -> Raw:
    """An event that has a `type` is named by it."""
    return Raw("".join(map(_event, events)) + end, headers={"content-type": "text/event-stream"}, pace=reply.pace)


def _event(data: dict[str, Any]) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"
