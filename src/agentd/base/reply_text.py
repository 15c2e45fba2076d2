"""Shapes in a model's text that both the worker and the core must recognise."""

import re

TOOL_NAME = r"[\w.-]{1,200}"
BARE_CALL = rf'^(?:\[\s*+)?\{{\s*+"name"\s*+:\s*+"(?P<bare>{TOOL_NAME})"\s*+,\s*+"(?:arguments|parameters)"'
"""With `re.MULTILINE`, the start of a call that is written as JSON with no markup. The group `bare` is its tool."""

_CODE_BLOCK = re.compile(r"```\w*\n(?>(.*?)(?:\n```|```\Z))", re.DOTALL)
"""The group is atomic and not possessive, since Python before 3.11.5 mismatches a possessive one that fails midway."""


def unfenced(reply: str) -> str:
    """The reply without the space around it, and without its fence if it is all one code block."""
    reply = reply.strip()
    block = _CODE_BLOCK.fullmatch(reply)
    return block[1].strip() if block else reply
