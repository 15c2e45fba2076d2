"""Noticing a tool call that a server left in a reply's text, where it would pass for the answer."""

import re
from collections.abc import Collection

from agentd.base.patterns import lazy_pattern
from agentd.base.reply_text import BARE_CALL, unfenced
from agentd.base.values import json_or_text

_MARKUP = lazy_pattern(
    r"<[|\uff5c]?(?:tool[_\u2581]calls?|function_calls?|python_tag)"
    r"|<function[= ]|<invoke |\[TOOL_CALLS\]|to=functions\."
)
_BARE = lazy_pattern(BARE_CALL, re.MULTILINE)
_NAME_WITHIN = 200


def leaked_call(text: str, tools: Collection[str], may_be_json: bool) -> str | None:
    """The tool's name. Markup that is quoted as code is an answer about calls, and not one."""
    reply = unfenced(text)
    is_one_block = reply != text.strip()
    prose = reply if is_one_block else "".join(re.split("`+", reply)[::2])
    for markup in _MARKUP.finditer(prose):
        for word in re.findall(r"[\w-]+", prose[markup.end() : markup.end() + _NAME_WITHIN], re.ASCII):
            if word in tools:
                return str(word)
    if may_be_json:
        return None
    if bare := next((found["bare"] for found in _BARE.finditer(prose) if found["bare"] in tools), None):
        return bare
    value = json_or_text(reply)
    match value[0] if isinstance(value, list) and value else value:
        case {"name": str(name), "arguments": _} | {"name": str(name), "parameters": _} if name in tools:
            return name
    return None
