"""Reading attachments, their limits, their weight and how they are stored."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.artifacts import file_name
from agentd.base.attachments import as_file, attachment_of, attachments_in, within_limits, without_files
from agentd.base.effects import AskModel
from agentd.base.events import Record, Requested, RunStarted
from agentd.base.messages import BYTES_PER_TOKEN, Assistant, Attachment, User, weight
from agentd.base.outcomes import ToolOutput
from agentd.base.redaction import Redactor
from agentd.journal.packing import pack, unpack
from tests.support import fuzzing
from tests.support.files import PNG, as_part, encoded, pdf

MIB = 2**20


@pytest.mark.parametrize(
    ("content", "media_type"), [(PNG, "image/png"), (pdf(), "application/pdf"), ("héllo".encode(), "text/plain")]
)
def test_the_bytes_decide_the_type_and_survive_being_data(content, media_type):
    file = attachment_of("misnamed.jpg", content)
    assert (file.media_type, file.size, attachments_in(as_file(file))) == (media_type, len(content), (file,))


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (as_part("a.zip", b"PK\x03\x04\0"), "a.zip is not UTF-8 text, a PDF"),
        (as_part("a.txt", b"caf\xe9"), "a.txt is not UTF-8 text"),
        (as_part("a.png", PNG) | {"raw": "é!"}, "a.png is not base64"),
        ({"filename": "a", "mediaType": "image/png", "url": "https://example.com/a"}, "fetches none"),
        ("scan.pdf", "A path is not read"),
    ],
)
def test_what_no_model_can_take_is_refused(value, said):
    with pytest.raises(ValueError, match=said):
        attachments_in(value)


@pytest.mark.limit("Attachments of one message")
@pytest.mark.parametrize(
    ("make", "count", "said"),
    [
        (lambda: PNG, 21, "the limit is 20"),
        (lambda: PNG + bytes(15 * MIB // 4), 1, "over the limit of 3.75 MiB"),
        (lambda: pdf(padding=20 * MIB), 1, "over the limit of 20 MiB"),
        (lambda: pdf(padding=7 * MIB), 3, "20 MiB in all"),
    ],
)
def test_too_much_is_refused(make, count, said):
    with pytest.raises(ValueError, match=said):
        within_limits([attachment_of("file", make())] * count)


def test_a_file_weighs_by_its_pages_and_not_by_its_bytes():
    def tokens(content):
        return (weight(User("", attachments=(attachment_of("a", content),))) - weight(User(""))) // BYTES_PER_TOKEN

    assert list(map(tokens, [PNG + bytes(MIB), pdf(3, padding=MIB), b"x" * 400])) == [2000, 6000, 100]


def test_files_in_a_payload_are_taken_out_and_other_data_stays():
    other = {"n": [1], "zip": as_part("a.zip", b"\0"), "none": []}
    rest, files = without_files({"scan": as_part("a.pdf", pdf()), **other})
    assert (rest, [each.name for each in files]) == ({"scan": "[attached: a.pdf]", **other}, ["a.pdf"])


def test_a_secret_in_a_text_file_is_redacted():
    started = RunStarted("start", "job", attachments=(attachment_of("a.env", b"KEY=a-secret-value"),))
    assert Redactor([("KEY", "a-secret-value")]).with_markers(started).attachments[0].data == "KEY=[redacted:KEY]"


def test_a_file_is_stored_once_wherever_it_recurs():
    scan, other = attachment_of("a.pdf", pdf(padding=5000)), attachment_of("b.png", PNG)
    long = (User("Read it", attachments=(scan,)), *[Assistant("Yes"), User("Go on")] * 20)
    events = RunStarted("start", "job", attachments=(other, scan)), Requested("agent/1", AskModel(long))
    records, blobs = [Record(0, each) for each in events], {}
    text = pack(records, blobs)
    assert ("".join([text, *blobs.values()]).count(scan.data), unpack(text, blobs)) == (1, records)


def test_an_image_that_an_earlier_release_stored_is_an_attachment():
    stored = {"type": "tool_output", "text": "", "images": [{"media_type": "image/png", "data": encoded(PNG)}]}
    stored[ToolOutput.__struct_config__.tag_field] = stored.pop("type")
    assert msgspec.convert(stored, ToolOutput).attachments == (Attachment("image/png", encoded(PNG)),)


FILE_KEYS = "content", "filename", "mediaType", "mimeType", "raw", "data", "url"
FILES = st.builds(
    as_part, fuzzing.texts("a.png", "/"), st.sampled_from([PNG, b"%PDF-", b"\xef\xbb\xbfa"]) | st.binary()
)


@given(FILES | fuzzing.values(FILE_KEYS, ["image/png", "YQ==", "YQ="]))
def test_any_value_is_refused_or_gives_files_that_survive_being_data(value):
    try:
        files = attachments_in(value)
    except ValueError:
        assert without_files({"field": value}) == ({"field": value}, [])
    else:
        assert attachments_in([as_file(each) for each in files]) == files
        assert all(each.name.isprintable() for each in files)


@pytest.mark.limit("The name of an attachment or an artifact")
def test_a_long_name_is_cut():
    name = "é" * MIB + ".png"
    assert len(attachment_of(name, PNG).name) == len(file_name(name).encode()) == 200
