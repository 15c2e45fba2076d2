import base64

import mcp_types as types
import pytest

from agentd.base.messages import Image
from agentd.tools import content
from tests.support.gate import connected

PNG = b"\x89PNG\r\n\x1a\n" + bytes(200)


def encoded(data):
    return base64.b64encode(data).decode()


def image(data=PNG, kind="image/png"):
    return {"type": "image", "mimeType": kind, "data": data if isinstance(data, str) else encoded(data)}


def output(*blocks, **more):
    return content.of_call(types.CallToolResult.model_validate({"content": blocks, **more}))


@pytest.mark.anyio
async def test_a_real_servers_image_arrives_as_an_image(servers):
    async with connected(servers.everything().entry()) as rig:
        result = await rig.call("everything.get-tiny-image")
    (shown,) = result.images
    assert shown.media_type == "image/png" and base64.b64decode(shown.data).startswith(b"\x89PNG")
    assert "[image/png, " in result.text and len(result.text) < 300


@pytest.mark.parametrize(
    ("data", "kind"),
    [(PNG, "png"), (b"\xff\xd8\xff\xe0", "jpeg"), (b"GIF89a", "gif"), (b"RIFF\n\0\0\0WEBPVP8", "webp")],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_images_bytes_decide_its_type(data, kind):
    assert output(image(data, "image/jpg")).images == (Image(f"image/{kind}", encoded(data)),)


def test_base64_in_lines_is_sent_on_without_them():
    assert output(image(base64.encodebytes(PNG).decode())).images == (Image("image/png", encoded(PNG)),)


def test_an_image_that_is_a_resource_counts_too():
    blob = {"uri": "file:///a.png", "mimeType": "image/png", "blob": encoded(PNG)}
    read = content.of_resource(types.ReadResourceResult.model_validate({"contents": [blob]}))
    assert read.images == output({"type": "resource", "resource": blob}).images == output(image()).images != ()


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
        (image(PNG + bytes(content.LARGEST_IMAGE * 3 // 4)), "it is over 3.8 MiB"),
        (image(kind="audio/wav") | {"type": "audio"}, "[audio/wav, 210 B, not shown]"),
    ],
    ids=["svg", "garbled", "empty", "large", "audio"],
)
def test_what_a_provider_would_refuse_becomes_a_note(block, note):
    result = output(block)
    assert not result.images and note in result.text and len(result.text) < 100


@pytest.mark.limit("Images in a result")
def test_images_past_the_most_become_notes():
    result = output(*[image()] * (content.MOST_IMAGES + 2))
    assert (len(result.images), result.text.count("not shown")) == (content.MOST_IMAGES, 2)
