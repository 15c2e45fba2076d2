"""What a server returns, as text, images and PDFs that a model can take."""

import binascii
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import mcp_types as types

from agentd.base.attachments import LARGEST_IMAGE, LARGEST_TOTAL, attachment_of, media_type_of
from agentd.base.effects import ToolOutput
from agentd.base.messages import PDF, Attachment
from agentd.base.units import show_size
from agentd.base.values import Json, as_text, check_depth, parse_json
from agentd.tools.large_results import Beside, Structured, claim

MOST_FILES = 8
_PDF_IN_BASE64 = "JVBERi"
_LONGEST_REPEAT = 200
"""A longer text is not repeated in the structured content that follows it."""

Part = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


def of_call(result: types.CallToolResult) -> ToolOutput:
    """The text is the content, and then the structured content, unless the two say the same."""
    return _output(result, claim(result.structured_content) or Structured(result.structured_content, rest_of(result)))


async def of_large_call(result: types.CallToolResult, beside: Beside) -> ToolOutput:
    """Like `of_call`, for large structured content. Raises `ValueError` if that is nested too deep."""
    blocks = [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in result.content]
    rest, problem = await beside(_checked_rest, {"content": blocks, "structuredContent": result.structured_content})
    if problem:
        raise ValueError(problem)
    return _output(result, Structured(result.structured_content, rest))


def _checked_rest(result: Json) -> list[str | None]:
    try:
        check_depth(result["structuredContent"])
    except ValueError as error:
        return [None, str(error)]
    return [rest_of(types.CallToolResult.model_validate(result)), None]


def rest_of(result: types.CallToolResult) -> str | None:
    """What the structured content adds to the rest, as text."""
    structured = result.structured_content
    if structured is None or (result.content and _repeats(structured, result.content)):
        return None
    return as_text(_without(structured, _copies(result.content)))


def _output(result: types.CallToolResult, structured: Structured) -> ToolOutput:
    text, files = _gather(result.content)
    if (rest := structured.rest) is not None:
        text = f"{text}\n{rest}" if text else rest
    return ToolOutput(text, structured.value, "failed" if result.is_error else None, attachments=files)


def of_resource(result: types.ReadResourceResult) -> ToolOutput:
    text, files = _gather(result.contents)
    return ToolOutput(text, attachments=files)


def _repeats(structured: Json, blocks: Sequence[types.ContentBlock]) -> bool:
    """Whether it adds nothing to the blocks. SDKs wrap a value that is no object, and give each item a block."""
    values = [structured]
    if isinstance(structured, dict) and structured.keys() in ({"result"}, {"content"}):
        values += structured.values()
    return structured == {} or any(_is_said(value, blocks) for value in values)


def _is_said(value: Json, blocks: Sequence[types.ContentBlock]) -> bool:
    if any(_says(block, value) for block in blocks):
        return True
    return isinstance(value, list) and len(value) == len(blocks) and all(map(_says, blocks, value))


def _says(block: types.ContentBlock, value: Json) -> bool:
    if isinstance(block, types.TextContent):
        with suppress(ValueError):
            if block.text == value or parse_json(block.text) == value:
                return True
    return bool(block.model_dump(by_alias=True, exclude_none=True) == value)


def _copies(parts: Iterable[Part]) -> dict[str, str]:
    """What to write in place of each long string that the content holds."""
    copies = {}
    for part in parts:
        match part.resource if isinstance(part, types.EmbeddedResource) else part:
            case types.TextContent(text=text) | types.TextResourceContents(text=text):
                copies[text] = "(the text above)"
            case types.ImageContent(data=data) | types.AudioContent(data=data) | types.BlobResourceContents(blob=data):
                copies[data] = "(the data above)"
    return {copy: note for copy, note in copies.items() if len(copy) > _LONGEST_REPEAT}


def _without(value: Json, copies: Mapping[str, str]) -> Json:
    match value:
        case str():
            return copies.get(value, value)
        case list() if copies:
            return [_without(each, copies) for each in value]
        case dict() if copies:
            return {key: _without(each, copies) for key, each in value.items()}
    return value


def _gather(parts: Iterable[Part]) -> tuple[str, tuple[Attachment, ...]]:
    files: list[Attachment] = []
    text = "\n".join(_text(part, files) for part in parts)
    for file in files:  # Some servers repeat their structured result as text, with the file in it.
        text = text.replace(file.data, "(the file)" if file.media_type == PDF else "(the image)")
    return text, tuple(files)


def _text(part: Part, files: list[Attachment]) -> str:
    match part:
        case types.TextContent() | types.TextResourceContents():
            return part.text
        case types.ImageContent() | types.AudioContent():
            return _note(part.mime_type, part.data, files)
        case types.BlobResourceContents():
            return _note(part.mime_type or "binary data", part.blob, files)
        case types.ResourceLink():
            return f"[resource {part.name}: {part.uri}] {part.description or ''}".rstrip()
        case types.EmbeddedResource():
            return _text(part.resource, files)


def _note(kind: str, encoded: str, files: list[Attachment]) -> str:
    """Stands for binary data in the text. If that is an image or a PDF that can be shown, it joins `files`."""
    size, is_image = len(encoded) * 3 // 4, kind.lower().startswith("image/")
    about = f"{kind}, {show_size(size)}"
    if not (is_image or encoded.startswith(_PDF_IN_BASE64)):
        return f"[{about}, not shown]"
    if size > (limit := LARGEST_IMAGE if is_image else LARGEST_TOTAL - sum(each.size for each in files)):
        return f"[{about}, not shown: it is over {show_size(max(limit, 0))}]"
    if len(files) == MOST_FILES:
        return f"[{about}, not shown: a result may hold {MOST_FILES} files]"
    with suppress(ValueError):
        if media_type_of(content := binascii.a2b_base64(encoded)):
            files.append(attachment_of("", content))
            return f"[{about}]"
    return f"[{about}, not shown: it is not a PNG, JPEG, GIF or WebP image]"
