"""Packs records as JSON text. A large value becomes `{"$blob": HASH}`, and is stored once however often it recurs.

A reference stands for the text of its blob. So a value that was saved in pieces is a row of references, end to end.
"""

import hashlib
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from agentd.base.collector import exempt
from agentd.base.events import Record
from agentd.base.large import Vetted, without_vetted
from agentd.base.messages import attached_to
from agentd.base.values import Json

_LARGE = 1024
_BATCH = 32
_LAST_PIECE = 4096
_SHARED_FROM = 2**16
"""A value with this much JSON is decoded once for all the records that hold it."""
_MARK = b'{"$blob":'
_RESPELT_MARK = rb'{"\u0024blob":'
REFERENCE = r'\{"\$blob":"([0-9a-f]{64})"\}'
_REFERENCE = re.compile(REFERENCE)
DATA_FIELDS = "output", "text", "structured", "value", "payload", "body"
"""These hold a user's own data, or text, so any text can stand in their place."""
_DATA = re.compile(rf'(?P<field>"(?:{"|".join(DATA_FIELDS)})":)(?P<row>(?:{REFERENCE})+)')
_RECORDS = msgspec.json.Decoder(list[Record])


def pack(records: Sequence[Record], blobs: dict[str, str]) -> str:
    """Adds to `blobs` each value that the text refers to, but for the vetted ones, which the store has already."""
    return (b"[" + b",".join(_pack_record(record, blobs) for record in records) + b"]").decode()


def join(first: str, second: str) -> str:
    """Two packed lists of records as one."""
    return "[" + ",".join(filter(None, (first[1:-1], second[1:-1]))) + "]"


def pack_whole(records: Sequence[Record]) -> str:
    """With no blobs. Data that looks like a reference is spelt another way."""
    return msgspec.json.encode(records).replace(_MARK, _RESPELT_MARK).decode()


def references(text: str) -> set[str]:
    return set(_REFERENCE.findall(text))


def unpack(text: str, blobs: Mapping[str, str], decoded: dict[str, Json] | None = None) -> list[Record]:
    """`decoded` keeps each large value by its references, so one that passes through many steps is one object."""
    known, by_stand_in = {} if decoded is None else decoded, dict[str, Json]()

    def set_aside(found: re.Match[str]) -> str:
        row = found["row"]
        pieces = [blobs[digest] for digest in _REFERENCE.findall(row)]
        if (size := sum(map(len, pieces))) < _SHARED_FROM:
            return found[0]
        if row not in known:
            known[row] = exempt(msgspec.json.decode("".join(pieces)), size)
        by_stand_in[stand_in := secrets.token_hex(16)] = known[row]
        return f'{found["field"]}"{stand_in}"'

    if _REFERENCE.search(text):
        text = _REFERENCE.sub(lambda found: blobs[found[1]], _DATA.sub(set_aside, text))
    records = _RECORDS.decode(text)
    return _put_back(records, by_stand_in) if by_stand_in else records


def _put_back(value: Json, by_stand_in: Mapping[str, Json]) -> Json:
    match value:
        case str():
            return by_stand_in.get(value, value)
        case list() | tuple():
            return type(value)(_put_back(item, by_stand_in) for item in value)
        case dict():
            return {key: _put_back(item, by_stand_in) for key, item in value.items()}
        case msgspec.Struct():
            return msgspec.structs.replace(value, **_put_back(msgspec.structs.asdict(value), by_stand_in))
    return value


def _pack_record(record: Record, blobs: dict[str, str]) -> bytes:
    if (light := without_vetted(record, _as_references)) is record:
        return _pack(record, blobs)
    return msgspec.json.encode(light).replace(_MARK, _RESPELT_MARK).replace(b"\0", _MARK)


def _as_references(vetted: Vetted) -> msgspec.Raw:
    """A NUL, which JSON never holds, stands for the start of each until data that looks like one has been respelt."""
    return msgspec.Raw("".join(f'\0"{digest}"}}' for digest in vetted.digests))


def _pack(value: Json, blobs: dict[str, str], may_grow: bool = False) -> bytes:
    encoded = msgspec.json.encode(value)
    # Data that looks like a reference becomes a blob itself, and blobs are not searched for references.
    if len(encoded) < _LARGE and _MARK not in encoded:
        return encoded
    if isinstance(value, msgspec.Struct):
        fields = {name: _pack_field(name, getattr(value, name), blobs) for name in value.__struct_fields__}
        return msgspec.json.encode(msgspec.structs.replace(value, **fields))
    if may_grow:
        return b"".join(_as_blob(piece.encode(), blobs) for piece in _halving_pieces(encoded.decode()))
    return _as_blob(encoded, blobs)


def _halving_pieces(text: str) -> Iterator[str]:
    """Each is as long as a power of two. So a list that grows in a loop shares all but its end with what it was."""
    while len(text) > _LAST_PIECE:
        length = 2 ** ((len(text) - 1).bit_length() - 1)
        yield text[:length]
        text = text[length:]
    yield text


def _as_blob(encoded: bytes, blobs: dict[str, str]) -> bytes:
    digest = hashlib.sha256(encoded).hexdigest()
    blobs[digest] = encoded.decode()
    return b'%b"%b"}' % (_MARK, digest.encode())


def _pack_field(name: str, value: Json, blobs: dict[str, str]) -> Json:
    if name == "messages":
        return list(map(msgspec.Raw, _pack_messages(value, blobs)))
    if name == "attachments" and value:  # One at a time, so that a file is one blob whichever others it is beside.
        return [msgspec.Raw(_pack(each, blobs)) for each in value]
    if name in DATA_FIELDS and isinstance(value, tuple):  # A notice's parts, for which one text could not stand.
        return [msgspec.Raw(_pack(each, blobs)) for each in value]
    may_grow = name in DATA_FIELDS and isinstance(value, list)
    return msgspec.Raw(_pack(value, blobs, may_grow)) if value else value


def _pack_messages(messages: Sequence[Json], blobs: dict[str, str]) -> Iterator[bytes]:
    """Whole batches are blobs, which stand for several items, so that a long transcript takes few references.

    The rest go one at a time, so that a result shares its blob with the outcome that it came from.
    """
    batched = len(messages) - len(messages) % _BATCH
    for at in range(0, batched, _BATCH):
        if any(map(attached_to, batch := messages[at : at + _BATCH])):
            yield from (_pack(message, blobs) for message in batch)
        else:
            yield _as_blob(msgspec.json.encode(batch)[1:-1], blobs)
    yield from (_pack(message, blobs) for message in messages[batched:])
