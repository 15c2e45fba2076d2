"""Attachments: images, PDFs and text files that a model takes as its own input. This reads them, and bounds them.

A provider refuses a file whose label is wrong, and then every later request of that run. So the bytes decide its type.
"""

import binascii
import re
from collections.abc import Sequence
from pathlib import Path

from agentd.base.messages import PDF, TEXT, Attachment
from agentd.base.text import clip
from agentd.base.units import show_size
from agentd.base.values import Json

MOST_FILES = 20
LARGEST_TOTAL = 20 * 2**20
"""Of the files of one message. As base64, they still fit in the 32 MB that Anthropic takes in a request."""
LARGEST_IMAGE = 15 * 2**18
"""As base64 it is 5 MiB, the least that a provider takes."""
STDIN = "stdin"
"""The name of what was piped to a job."""

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    PDF: rb"%PDF-",
}
MEDIA_TYPES = tuple(_SIGNATURES)
_PAGE = re.compile(rb"/Type\s{0,8}/Page(?![A-Za-z])")
_BYTES_PER_PAGE = 50_000
"""A guess, for a PDF whose list of pages is compressed."""
_LONGEST_NAME = 200


def media_type_of(content: bytes) -> str | None:
    """`None` unless it is an image or a PDF that providers take."""
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, content)), None)


def attachment_of(name: str, content: bytes) -> Attachment:
    """Raises `ValueError` for a file that no model can take."""
    name, kind = _plain_name(name), media_type_of(content)
    limit = LARGEST_TOTAL if kind in (None, PDF) else LARGEST_IMAGE
    if len(content) > limit:
        raise ValueError(f"{name or 'it'} is over the limit of {show_size(limit)}")
    if kind is None:
        return Attachment(TEXT, _text_in(content, name or "it"), name)
    pages = _pages_in(content) if kind == PDF else 1
    return Attachment(kind, binascii.b2a_base64(content, newline=False).decode(), name, pages)


def attachment_at(path: Path) -> Attachment:
    """Raises `OSError`, or `ValueError` as `attachment_of` does. It reads no more than the limit allows."""
    with path.open("rb") as file:
        return attachment_of(path.name, file.read(LARGEST_TOTAL + 1))


def within_limits(attachments: Sequence[Attachment]) -> tuple[Attachment, ...]:
    """Those of one message. Raises `ValueError`."""
    if len(attachments) > MOST_FILES:
        raise ValueError(f"{len(attachments):,} files are attached, and the limit is {MOST_FILES}")
    if sum(each.size for each in attachments) > LARGEST_TOTAL:
        raise ValueError(f"the attached files are over the limit of {show_size(LARGEST_TOTAL)} in all")
    return tuple(attachments)


def as_file(attachment: Attachment) -> dict[str, str]:
    """As a workflow's data holds a file, which is how A2A spells a file part."""
    raw = attachment.data
    if attachment.is_text:
        raw = binascii.b2a_base64(raw.encode(), newline=False).decode()
    return {"filename": attachment.name, "mediaType": attachment.media_type, "raw": raw}


def attachments_in(value: Json) -> tuple[Attachment, ...]:
    """Reads a file, or a list of them. Raises `ValueError`."""
    return within_limits([_attachment_from(each) for each in _flattened(value)])


def without_files(payload: Json) -> tuple[Json, list[Attachment]]:
    """The payload with a note in place of each field that holds images or PDFs, and those files."""
    if not isinstance(payload, dict):
        return payload, []
    rest, found = dict(payload), list[Attachment]()
    for key, value in payload.items():
        try:
            files = attachments_in(value) if isinstance(value, dict | list) else ()
        except ValueError:  # It is data like any other.
            continue
        if files:
            rest[key] = f"[attached: {', '.join(each.name or each.media_type for each in files)}]"
            found += files
    return rest, found


def _pages_in(pdf: bytes) -> int:
    return len(_PAGE.findall(pdf)) or len(pdf) // _BYTES_PER_PAGE + 1


def _flattened(value: Json) -> list[Json]:
    match value:
        case None:
            return []
        case list(items) | {"content": list(items)}:  # The latter is how some MCP servers structure their result.
            return [each for item in items for each in _flattened(item)]
    return [value]


def _attachment_from(value: Json) -> Attachment:
    match value:
        case {"mediaType": str(), "raw": str(encoded)} | {"mimeType": str(), "data": str(encoded)}:
            name = str(value.get("filename") or "")
            try:
                content = binascii.a2b_base64(encoded, strict_mode=True)
            except ValueError:
                raise ValueError(f"{_plain_name(name) or 'a file'} is not base64") from None
            return attachment_of(name, content)
        case {"mediaType": str(), "url": str()}:
            raise ValueError("a file is given by its URL, and agentd fetches none")
    raise ValueError("a file is a map of filename, mediaType and raw (base64). A path is not read")


def _text_in(content: bytes, name: str) -> str:
    try:
        if b"\0" not in content:
            return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        pass
    raise ValueError(f"{name} is not UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image")


def _plain_name(name: str) -> str:
    """A name is shown to the model on a line of ours, which it must not be able to end."""
    return clip("".join(each if each.isprintable() else "_" for each in name[: _LONGEST_NAME + 1]), _LONGEST_NAME)
