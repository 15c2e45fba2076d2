import struct
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.models.errors import ModelError
from agentd.models.event_stream import events_in
from tests.support import fuzzing
from tests.support.cloud import frame


def read(*chunks):
    return list(events_in(chunks, lambda: None))


@given(st.lists(fuzzing.values(), max_size=3), st.integers(1, 50))
def test_events_do_not_depend_on_how_their_bytes_arrive(payloads, size):
    stream = b"".join(frame("delta", {"is": each}) for each in payloads)
    chunks = (stream[at : at + size] for at in range(0, len(stream), size))
    assert read(*chunks) == [{"delta": {"is": each}} for each in payloads]


@given(st.data())
def test_a_change_to_any_byte_is_noticed(data):
    stream = bytearray(frame("delta", {"text": "So"}))
    stream[data.draw(st.integers(0, len(stream) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(ModelError):
        read(stream)


HEADERS = st.sampled_from([b"\x0d:message-type\x07\0\x05event", b"\x0f:exception-type\x07\0\x01x", b"\x01n\x04"])


@given(st.lists(HEADERS | st.binary(max_size=4)).map(b"".join), fuzzing.texts("{", "}", '"message":', '"a"', "[]"))
def test_any_frame_with_sound_checksums_is_an_event_or_an_error(headers, payload):
    def with_checksum(data):
        return data + struct.pack(">I", zlib.crc32(data))

    rest = headers + payload.encode()
    with suppress(ModelError):
        assert len(read(with_checksum(with_checksum(struct.pack(">II", 16 + len(rest), len(headers))) + rest))) == 1
