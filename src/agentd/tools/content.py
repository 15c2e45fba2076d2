"""What a server returns, as text, images and PDFs that a model can take."""

import binascii
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import mcp_types as types
from msgspec.structs import replace

from agentd.base.attachments import LARGEST_IMAGE, LARGEST_TOTAL, attachment_of, media_type_of
from agentd.base.messages import PDF, Attachment
from agentd.base.outcomes import ToolOutput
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
    output = _gather(result.content)
    text = output.text
    if (rest := structured.rest) is not None:
        text = f"{text}\n{rest}" if text else rest
    return replace(output, text=text, structured=structured.value, error="failed" if result.is_error else None)


def of_resource(result: types.ReadResourceResult) -> ToolOutput:
    return _gather(result.contents)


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


def _gather(parts: Iterable[Part]) -> ToolOutput:
    binaries = _Binaries()
    text = "\n".join(_text(part, binaries) for part in parts)
    for file in binaries.files:  # Some servers repeat their structured result as text, with the file in it.
        text = text.replace(file.data, "(the file)" if file.media_type == PDF else "(the image)")
    return ToolOutput(text, attachments=tuple(binaries.files), left_out=tuple(binaries.left_out))


@dataclass
class _Binaries:
    """The binary content of one result: the files that a model can take, and a note for each of the rest."""

    files: list[Attachment] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def add(self, kind: str, encoded: str) -> str:
        """Returns the note that stands for it in the text."""
        about = f"{kind}, {show_size(len(encoded) * 3 // 4)}"
        try:
            self.files.append(self._file(kind, encoded))
        except ValueError as why:
            self.left_out.append(note := f"[{about}, not shown: {why}]")
            return note
        return f"[{about}]"

    def _file(self, kind: str, encoded: str) -> Attachment:
        """Raises `ValueError`, with why it cannot be shown."""
        is_image = kind.lower().startswith("image/")
        if not (is_image or encoded.startswith(_PDF_IN_BASE64)):
            raise ValueError("it is not an image or a PDF")
        limit = LARGEST_IMAGE if is_image else LARGEST_TOTAL - sum(each.size for each in self.files)
        if len(encoded) * 3 // 4 > limit:
            raise ValueError(f"it is over {show_size(max(limit, 0))}")
        if len(self.files) == MOST_FILES:
            raise ValueError(f"a result may hold {MOST_FILES} files")
        with suppress(ValueError):
            if media_type_of(content := binascii.a2b_base64(encoded)):
                return attachment_of("", content)
        raise ValueError("it is not a PNG, JPEG, GIF or WebP image")


def _text(part: Part, binaries: _Binaries) -> str:
    match part:
        case types.TextContent() | types.TextResourceContents():
            return part.text
        case types.ImageContent() | types.AudioContent():
            return binaries.add(part.mime_type, part.data)
        case types.BlobResourceContents():
            return binaries.add(part.mime_type or "binary data", part.blob)
        case types.ResourceLink():
            return f"[resource {part.name}: {part.uri}] {part.description or ''}".rstrip()
        case types.EmbeddedResource():
            return _text(part.resource, binaries)
