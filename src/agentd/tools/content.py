"""What a server returns, as text and images that a model can take."""

import binascii
import re
from collections.abc import Iterable

import mcp_types as types

from agentd.base.effects import ToolOutput
from agentd.base.messages import Image
from agentd.base.units import show_size
from agentd.base.values import as_text

MOST_IMAGES = 8
LARGEST_IMAGE = 5 * 2**20
"""As base64. It is the least that a provider takes."""

# A provider refuses an image whose label is wrong, and then every later request of that run. So the bytes decide.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}

Part = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


def of_call(result: types.CallToolResult) -> ToolOutput:
    text, images = _gather(result.content)
    if not result.content and result.structured_content is not None:  # Otherwise it repeats the content.
        text = as_text(result.structured_content)
    return ToolOutput(text, result.structured_content, "failed" if result.is_error else None, images=images)


def of_resource(result: types.ReadResourceResult) -> ToolOutput:
    text, images = _gather(result.contents)
    return ToolOutput(text, images=images)


def _gather(parts: Iterable[Part]) -> tuple[str, tuple[Image, ...]]:
    images: list[Image] = []
    text = "\n".join(_text(part, images) for part in parts)
    for image in images:  # Some servers repeat their structured result as text, with the image in it.
        text = text.replace(image.data, "(the image)")
    return text, tuple(images)


def _text(part: Part, images: list[Image]) -> str:
    match part:
        case types.TextContent() | types.TextResourceContents():
            return part.text
        case types.ImageContent() | types.AudioContent():
            return _note(part.mime_type, part.data, images)
        case types.BlobResourceContents():
            return _note(part.mime_type or "binary data", part.blob, images)
        case types.ResourceLink():
            return f"[resource {part.name}: {part.uri}]"
        case types.EmbeddedResource():
            return _text(part.resource, images)


def _note(kind: str, encoded: str, images: list[Image]) -> str:
    """Stands for binary data in the text. If that is an image that can be shown, it joins `images`."""
    about = f"{kind}, {show_size(len(encoded) * 3 // 4)}"
    if not kind.lower().startswith("image/"):
        return f"[{about}, not shown]"
    if len(encoded) > LARGEST_IMAGE:
        return f"[{about}, not shown: it is over {show_size(LARGEST_IMAGE * 3 // 4)}]"
    if len(images) == MOST_IMAGES:
        return f"[{about}, not shown: a result may hold {MOST_IMAGES} images]"
    if (image := _image(encoded)) is None:
        return f"[{about}, not shown: it is not a PNG, JPEG, GIF or WebP image]"
    images.append(image)
    return f"[{about}]"


def _image(encoded: str) -> Image | None:
    try:
        data = binascii.a2b_base64(encoded)
    except ValueError:
        return None
    kind = next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data)), None)
    return Image(kind, binascii.b2a_base64(data, newline=False).decode()) if kind else None
