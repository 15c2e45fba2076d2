import base64

import mcp_types as types
import pytest

from agentd.base.messages import Attachment
from agentd.tools import content
from tests.support.gate import connected

PNG = b"\x89PNG\r\n\x1a\n" + bytes(200)


def encoded(data):
    return base64.b64encode(data).decode()


def image(data=PNG, kind="image/png"):
    return {"type": "image", "mimeType": kind, "data": data if isinstance(data, str) else encoded(data)}


def output(*blocks, **more):
    return content.of_call(types.CallToolResult.model_validate({"content": blocks, **more}))


def text(words):
    return {"type": "text", "text": words}


LONG = "word " * 100
AUDIO = image(kind="audio/wav") | {"type": "audio"}


@pytest.mark.parametrize(
    ("blocks", "structured", "shown"),
    [
        ([text("Found 1.")], {"ids": [7]}, 'Found 1.\n{"ids":[7]}'),
        ([text("Found 1.")], [7], "Found 1.\n[7]"),
        ([text("")], {"ids": [7]}, '{"ids":[7]}'),
        ([], {"result": None}, '{"result":null}'),
        ([text('{"a": 1}')], {"a": 1, "b": 2}, '{"a": 1}\n{"a":1,"b":2}'),
        ([text("3")], {"failed": 3}, '3\n{"failed":3}'),
        ([text(LONG)], {"body": LONG, "id": 7}, LONG + '\n{"body":"(the text above)","id":7}'),
        (
            [AUDIO],
            {"clips": [AUDIO["data"]]},
            '[audio/wav, 210 B, not shown: it is not an image or a PDF]\n{"clips":["(the data above)"]}',
        ),
    ],
    ids=["ids", "list", "blank", "null", "more", "named", "long", "binary"],
)
def test_structured_content_that_says_more_follows_the_text(blocks, structured, shown):
    result = output(*blocks, structuredContent=structured)
    assert (result.text, result.structured) == (shown, structured)


@pytest.mark.parametrize(
    ("blocks", "structured"),
    [
        ([text('{\n "b": 2.0,\n "a": "\\u00e9"\n}')], {"a": "é", "b": 2}),
        ([text("Found 1."), text('{"ids": [7]}')], {"ids": [7]}),
        ([text("5")], {"result": 5}),
        ([text("5")], {"result": "5"}),
        ([text("")], {"content": ""}),
        ([text("a"), text('{"b": 1}')], {"result": ["a", {"b": 1}]}),
        ([image()], {"content": [image()]}),
        ([text("Done.")], {}),
    ],
    ids=["respelt", "second", "number", "digits", "blank", "items", "blocks", "empty"],
)
def test_structured_content_that_says_the_same_is_not_repeated(blocks, structured):
    assert output(*blocks, structuredContent=structured).text == output(*blocks).text


@pytest.mark.anyio
async def test_a_real_servers_file_is_shown_once(servers, tmp_path):
    (path := tmp_path / "note").write_text("Sales rose.")
    async with connected(servers.filesystem(tmp_path).entry()) as rig:
        result = await rig.call("fs.read_text_file", path=str(path))
    assert (result.text, result.structured) == ("Sales rose.", {"content": "Sales rose."})


def test_a_link_keeps_its_description():
    link = {"type": "resource_link", "name": "q3", "uri": "a://b", "description": "The final figures"}
    assert output(link).text == "[resource q3: a://b] The final figures"


@pytest.mark.anyio
async def test_a_real_servers_image_arrives_as_an_image(servers):
    async with connected(servers.everything().entry()) as rig:
        result = await rig.call("everything.get-tiny-image")
    (shown,) = result.attachments
    assert shown.media_type == "image/png" and base64.b64decode(shown.data).startswith(b"\x89PNG")
    assert "[image/png, " in result.text and len(result.text) < 300


@pytest.mark.parametrize(
    ("data", "kind"),
    [(PNG, "png"), (b"\xff\xd8\xff\xe0", "jpeg"), (b"GIF89a", "gif"), (b"RIFF\n\0\0\0WEBPVP8", "webp")],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_images_bytes_decide_its_type(data, kind):
    assert output(image(data, "image/jpg")).attachments == (Attachment(f"image/{kind}", encoded(data)),)


def test_base64_in_lines_is_sent_on_without_them():
    assert output(image(base64.encodebytes(PNG).decode())).attachments == (Attachment("image/png", encoded(PNG)),)


def test_an_image_that_is_a_resource_counts_too():
    blob = {"uri": "file:///a.png", "mimeType": "image/png", "blob": encoded(PNG)}
    read = content.of_resource(types.ReadResourceResult.model_validate({"contents": [blob]}))
    assert (
        read.attachments
        == output({"type": "resource", "resource": blob}).attachments
        == output(image()).attachments
        != ()
    )


def test_an_images_copies_stay_out_of_the_text():
    copy = {"type": "text", "text": f'{{"data": "{encoded(PNG)}"}}'}
    result = output(copy, image(), structuredContent={"data": encoded(PNG)})
    assert result.text == '{"data": "(the image)"}\n[image/png, 210 B]'


@pytest.mark.parametrize(
    ("block", "note"),
    [
        (image(b"<svg/>", "image/svg+xml"), "not a PNG"),
        (image("not base64 é"), "not a PNG"),
        (image(""), "not a PNG"),
        (image(PNG + bytes(content.LARGEST_IMAGE)), "it is over 3.75 MiB"),
        (image(kind="audio/wav") | {"type": "audio"}, "[audio/wav, 210 B, not shown: it is not an image or a PDF]"),
    ],
    ids=["svg", "garbled", "empty", "large", "audio"],
)
def test_what_a_provider_would_refuse_becomes_a_note(block, note):
    result = output(block)
    assert not result.attachments and note in result.text and len(result.text) < 100
    assert result.left_out == (result.text,)


@pytest.mark.limit("Images in a result")
def test_images_past_the_most_become_notes():
    result = output(*[image()] * (content.MOST_FILES + 2))
    assert (len(result.attachments), result.text.count("not shown")) == (content.MOST_FILES, 2)
