"""The names that a model sees tools by."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from agentd.base.outcomes import Tool

_LONGEST = 64
_UNSAFE = re.compile(r"[^a-zA-Z0-9_-]|^[0-9-]")  # Gemini takes no name that starts with a digit.


def name_tools(tools: Sequence[Tool]) -> dict[str, Tool]:
    """Each as `server__tool`. One that does not fit, or that collides, is cut and ends in its own hash."""
    wanted = [f"{tool.server}__{tool.name}" for tool in tools]
    hashed = [_hashed(name, tool) for name, tool in zip(wanted, tools, strict=True)]
    uses = Counter(wanted + hashed)
    return {
        name if uses[name] == 1 and len(name) <= _LONGEST and not _UNSAFE.search(name) else instead: tool
        for name, instead, tool in zip(wanted, hashed, tools, strict=True)
    }


def _hashed(name: str, tool: Tool) -> str:
    digest = hashlib.sha256(f"{tool.server}.{tool.name}".encode()).hexdigest()[:8]
    return f"{_UNSAFE.sub('_', name)[: _LONGEST - len(digest) - 1]}_{digest}"
