"""AWS's binary event stream, in which Bedrock sends a reply."""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator

from agentd.base.values import Json
from agentd.models.errors import ModelError, broke_off, from_body
from agentd.models.lenient import loads

MEDIA_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")
"""The length of the frame, that of its headers, and a checksum of those two."""
_CHECKSUM = 4
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""Of a header's value, by its type. Text and bytes give their own."""
_STATUSES = {"validationexception": 400, "throttlingexception": 429, "serviceunavailableexception": 503}


def events_in(chunks: Iterable[bytes], on_event: Callable[[], None]) -> Iterator[Json]:
    """Each as `{its type: its payload}`, as AWS's SDKs give them. Raises `ModelError`."""
    for headers, payload in _frames(chunks):
        body = loads(payload.decode(errors="replace"))
        if headers.get(":message-type") == "event":
            on_event()
            yield {headers.get(":event-type"): body}
        else:
            name = headers.get(":exception-type") or headers.get(":error-code", "")
            raise from_body(body or headers.get(":error-message") or name, _STATUSES.get(name.lower(), 500))


def _frames(chunks: Iterable[bytes]) -> Iterator[tuple[dict[str, str], bytes]]:
    unread = bytearray()
    for chunk in chunks:
        unread += chunk
        while len(unread) >= _PRELUDE.size:
            length, headers_length, checksum = _PRELUDE.unpack_from(unread)
            if zlib.crc32(unread[:8]) != checksum or length < _PRELUDE.size + headers_length + _CHECKSUM:
                raise _damaged()
            if len(unread) < length:
                break
            frame, start_of_payload = bytes(unread[:length]), _PRELUDE.size + headers_length
            del unread[:length]
            if zlib.crc32(frame[:-_CHECKSUM]) != int.from_bytes(frame[-_CHECKSUM:]):
                raise _damaged()
            yield _headers(frame[_PRELUDE.size : start_of_payload]), frame[start_of_payload:-_CHECKSUM]
    if unread:
        raise broke_off("in the middle of an event")


def _headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        name, at = data[at + 1 : at + 1 + data[at]], at + 1 + data[at]
        if at >= len(data):
            raise _damaged()
        if (size := _FIXED_SIZES.get(data[at])) is None:
            size, at = int.from_bytes(data[at + 1 : at + 3]), at + 2
        headers[name.decode(errors="replace")] = data[at + 1 : at + 1 + size].decode(errors="replace")
        at += 1 + size
    return headers


def _damaged() -> ModelError:
    return ModelError("garbled", "an event of the reply is damaged")
