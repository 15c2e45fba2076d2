"""Tool calls as plain text, for a server that does not parse them: how they are asked for, shown and read."""

import json
import re
from collections.abc import Collection, Sequence

from agentd.base.messages import Assistant, ToolCall, ToolSpec
from agentd.base.reply_text import BARE_CALL, TOOL_NAME, unfenced
from agentd.base.text import well_formed
from agentd.base.values import Json
from agentd.models.dialect import Heard, flagged, valid_arguments

_OFFER = """### Tools

You can call the functions whose signatures are within these <tools></tools> XML tags:

<tools>
{}
</tools>

To call a function, return a JSON object with its name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>"""

_WRITTEN: dict[str, Json] = {"calls_were_text": True}
_LANDMARK = re.compile(
    r"(?P<code>```.*?(?:```|\Z)|`[^`\n]*`)"
    rf"|{BARE_CALL}"
    # Hermes, Qwen, Granite, Llama and older Mistral: the JSON holds the name.
    r"|(?P<json>(?:<\|?(?:tool_calls?|function_calls?|python_tag)\|?>|\[TOOL_CALLS\])\s*+(?=\{|\[\s*+\{))"
    # Mistral, DeepSeek, Qwen's coders and MiniMax: the markup holds the name.
    rf"|\[TOOL_CALLS\](?P<mistral>{TOOL_NAME})\[ARGS\]"
    rf"|<\uff5ctool\u2581call\u2581begin\uff5c>(?P<deepseek>{TOOL_NAME})<\uff5ctool\u2581sep\uff5c>"
    rf"|<(?:function=|invoke name=\")(?P<xml>{TOOL_NAME})\"?>\s*+",
    re.DOTALL | re.MULTILINE,
)
_TAG = re.compile(r"<[^<>]{1,40}>")
_PARAMETER = re.compile(rf"\s*+<parameter(?:=| name=\")({TOOL_NAME})\"?>\n?(.*?)\n?</parameter>", re.DOTALL)
_XML_END = re.compile(r"\s*+</(?:function|invoke)>")
_OPEN_WRAPPER = re.compile(r"<[^<>\s]{0,20}(?:tool.calls?|function_calls|tool_response)[^<>\s]{0,20}>\Z")
_NAMED = re.compile(rf"""["']name["']\s*+:\s*+["']({TOOL_NAME})["']""")
_SEPARATOR = re.compile(r"[\s,;]*")
_DECODER = json.JSONDecoder(strict=False)  # Small models put real line breaks in strings.


def offer(tools: Sequence[ToolSpec]) -> str:
    """The tools, for the system prompt, in the form that most open models were trained on."""
    signatures = ({"name": each.name, "description": each.description, "parameters": each.schema} for each in tools)
    return _OFFER.format("\n".join(json.dumps(each, ensure_ascii=False) for each in signatures))


def written_out(entry: Assistant | Heard) -> Assistant | Heard:
    """The entry with its calls or results as part of its text."""
    if isinstance(entry, Assistant):
        calls = (f'{{"name": "{call.name}", "arguments": {valid_arguments(call)}}}' for call in entry.calls)
        return Assistant(_lines(entry.text, *(f"<tool_call>\n{call}\n</tool_call>" for call in calls)))
    # A result must not be able to close its own tag, and then speak as the user.
    results = (flagged(result).replace("</tool_response", "<\\/tool_response") for result in entry.results)
    text = _lines(*(f"<tool_response>\n{result}\n</tool_response>" for result in results), entry.text)
    return Heard((), text, (*(file for each in entry.results for file in each.attachments), *entry.attachments))


def with_calls_read(message: Assistant, tools: Collection[str], may_be_json: bool) -> Assistant:
    """The reply with the calls that its text holds, and only the text that came before them.

    Markup that is quoted as code is an answer about calls, and not one. JSON with no markup counts if it starts a line
    and names a tool on offer, unless the answer itself `may_be_json`. The calls end where the model goes on in words,
    since those are mostly results that it made up.
    """
    text = unfenced(message.text)
    prose, calls, at = "", list[ToolCall](), 0
    while found := _LANDMARK.search(text, at):
        if calls and _TAG.sub("", text[at : found.start()]).strip():
            break
        if found["code"] or (found["bare"] and (may_be_json or found["bare"] not in tools)):
            at = found.end()
            continue
        if not calls:
            prose = _OPEN_WRAPPER.sub("", text[: found.start()].rstrip()).rstrip()
        more, at = _calls_at(text, found)
        calls += more
    return Assistant(prose, tuple(calls), _WRITTEN) if calls else message


def was_written(message: Assistant) -> bool:
    """Whether its calls were read from its text. They go back as text: the server's template may not show others."""
    return message.extra == _WRITTEN


def _calls_at(text: str, markup: re.Match[str]) -> tuple[list[ToolCall], int]:
    """The calls that follow the markup, and where they end.

    One that cannot be read is a call all the same, so that the model is told what is wrong with it.
    """
    start = markup.start() if markup["bare"] else markup.end()
    name = markup["mistral"] or markup["deepseek"] or markup["xml"]
    if markup["xml"] and not text.startswith("{", start):
        arguments, end = {}, start
        while parameter := _PARAMETER.match(text, end):
            arguments[parameter[1]], end = parameter[2], parameter.end()
        if _XML_END.match(text, end):
            return [_call(name, arguments)], end
        return [ToolCall("", name, text[start:] or "<")], len(text)
    values, end = _json_values(text, start)
    if name and values:
        return [_call(name, values[0])], end
    if not name and (calls := _as_calls(values)):
        return calls, end
    broken, closer, _ = text[start:].partition("</tool_call>")
    if closer and not name and (calls := _as_calls(_json_values(broken + "}", 0)[0])):  # It forgot its last brace.
        return calls, start + len(broken)
    if not name and (named := _NAMED.search(broken)):
        name = named[1]
    return [ToolCall("", name or "unnamed", broken or "{")], len(text)


def _json_values(text: str, at: int) -> tuple[list[Json], int]:
    """The objects that follow each other from there, whether or not they are in a list, and where they end."""
    values: list[Json] = []
    while text.startswith(("{", "["), at):
        try:
            value, end = _DECODER.raw_decode(text, at)
        except (ValueError, RecursionError):
            break
        values += value if isinstance(value, list) else [value]
        at = _SEPARATOR.match(text, end).end()  # type: ignore[union-attr]  # It matches nothing too.
    return values, at


def _as_calls(values: list[Json]) -> list[ToolCall]:
    """All of them, or none."""
    calls = []
    for value in values:
        match value:
            case {"name": str(name), "arguments": arguments} | {"name": str(name), "parameters": arguments}:
                calls.append(_call(name, arguments))
            case {"name": str(name), **arguments}:
                calls.append(_call(name, arguments))
            case _:
                return []
    return calls


def _call(name: str, arguments: Json) -> ToolCall:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall("", well_formed(name), well_formed(text))


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
