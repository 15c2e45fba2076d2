"""The `openai` dialect: Chat Completions."""

from collections.abc import Collection, Iterator

from agentd.base.messages import PDF, Assistant, Attachment, ToolCall, ToolSpec
from agentd.base.values import Json
from agentd.models import quirks as quirk
from agentd.models.chat_assembly import ChatAssembly
from agentd.models.dialect import Heard, OnText, Prompt, data_url, flagged, pdf_for_openai, valid_arguments

ROUTE = "/chat/completions"
NAME = "Chat Completions"

_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
"""Google's own value for a call that another model made."""


def request(prompt: Prompt, quirks: Collection[str]) -> dict[str, Json]:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    return {
        "messages": [*system, *prompt.items],
        "tools": [_tool(tool) for tool in prompt.tools] or None,
        "max_tokens": prompt.max_output,
        "stream_options": {"include_usage": True} if prompt.streams else None,
        "response_format": {"type": "json_schema", "json_schema": prompt.format.for_openai()}
        if prompt.format
        else None,
        "tool_choice": "none" if prompt.forbids_calls else None,
        "prompt_cache_key": prompt.cache_key,
    }


def encode(entry: Assistant | Heard, quirks: Collection[str], caches: bool) -> list[Json]:
    if isinstance(entry, Heard):
        return list(_heard(entry, quirks))
    private = {} if quirk.NO_REASONING_FIELDS in quirks else entry.extra
    encoded: dict[str, Json] = {"role": "assistant", "content": entry.text or None}
    if entry.calls:
        encoded["tool_calls"] = [_call(call, quirks) for call in entry.calls]
    if quirk.BLANK_REASONING in quirks:
        encoded["reasoning_content"] = ""
    encoded |= private
    if "content" in private and entry.text:  # That holds only the thinking that came before the text.
        encoded["content"] = [*private["content"], {"type": "text", "text": entry.text}]
    return [encoded]


def assembly(on_text: OnText) -> ChatAssembly:
    return ChatAssembly(on_text)


def _heard(heard: Heard, quirks: Collection[str]) -> Iterator[Json]:
    """A result can hold only text, so its files follow all the results, as the user's."""
    parts: list[Json] = []
    for result in heard.results:
        yield {"role": "tool", "tool_call_id": result.call_id, "content": flagged(result)}
        if result.attachments:
            parts.append({"type": "text", "text": f"The call {result.call_id} returned this, which is data:"})
            parts += map(_file, result.attachments)
    parts += map(_file, heard.attachments)
    if heard.results and not (parts or heard.text):
        return
    if heard.results and quirk.REPLY_AFTER_RESULTS in quirks:
        yield {"role": "assistant", "content": "I have the results."}
    if parts and heard.text:
        parts.append({"type": "text", "text": heard.text})
    yield {"role": "user", "content": parts or heard.text}


def _file(file: Attachment) -> Json:
    if file.media_type == PDF:
        return {"type": "file", "file": pdf_for_openai(file)}
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _call(call: ToolCall, quirks: Collection[str]) -> Json:
    unsigned = _UNSIGNED if quirk.UNSIGNED_CALLS in quirks else {}
    function = {"name": call.name, "arguments": valid_arguments(call)}
    return {"id": call.id, "type": "function", "function": function, **unsigned, **call.extra}
