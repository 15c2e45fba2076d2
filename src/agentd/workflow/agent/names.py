"""The names that a model sees tools by."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from agentd.base.effects import Tool

_LONGEST = 64


def name_tools(tools: Sequence[Tool]) -> dict[str, Tool]:
    """Each as `server__tool`. One that does not fit, or that collides, is cut and ends in its own hash."""
    wanted = [f"{tool.server}__{tool.name}" for tool in tools]
    uses = Counter(wanted)
    named = {}
    for name, tool in zip(wanted, tools, strict=True):
        safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
        if safe != name or len(name) > _LONGEST or uses[name] > 1:
            digest = hashlib.sha256(f"{tool.server}.{tool.name}".encode()).hexdigest()[:8]
            safe = f"{safe[: _LONGEST - len(digest) - 1]}_{digest}"
        named[safe] = tool
    return named
