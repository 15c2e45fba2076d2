"""Every dialect against another's reading of it: llama.cpp's own server speaks all three. Its model is a tiny one."""

import subprocess
import sys

import msgspec
import pytest

from agentd.base import wire
from agentd.base.effects import Shape
from agentd.base.messages import User
from agentd.runtime.effects import llama
from tests.support.gguf import write_model
from tests.support.models import DIALECTS, HELLO, PICTURE, Caller, round_of

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("dialect", DIALECTS)]

KEY, WINDOW = "a-key", 1024
LONG = [User("word " * 2000)]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    order = llama.Order(str(write_model(tmp_path_factory.mktemp("model") / "tiny.gguf")), KEY, 0, WINDOW)
    with subprocess.Popen(
        [sys.executable, "-m", llama.__name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        server.stdin.write(msgspec.json.encode(order) + b"\n")
        server.stdin.flush()
        yield f"http://127.0.0.1:{msgspec.json.decode(server.stdout.readline(), type=llama.Serving).port}/v1"


@pytest.fixture
def caller(url, dialect):
    headers = {"authorization": f"Bearer {KEY}"}
    return Caller(wire.Endpoint(url, None, headers, {"temperature": 0}, 60, dialect, max_output_tokens=3))


def test_it_takes_a_transcript_with_calls_and_counts_what_it_had_cached(caller):
    first, second = (caller.ask([*HELLO, *round_of()]) for _ in range(2))
    assert (first.model, first.usage.output_tokens, caller.told(wire.Adapted), caller.setbacks) == ("tiny", 3, [], [])
    assert (first.ending, "".join(caller.text)) == ("cut", first.message.text + second.message.text)
    assert first.usage.input_tokens == second.usage.input_tokens > second.usage.cached_tokens > 0


def test_its_window_is_read_from_its_listing_and_from_its_refusal(caller):
    foreseen, refused = caller.ask(LONG), caller.ask(LONG, on_overflow="report")
    assert [(each.refused, each.room) for each in (foreseen, refused)] == [(False, 819), (True, 819)]


def test_a_reply_that_fills_the_window_is_cut(url, dialect):
    caller = Caller(wire.Endpoint(url, None, {"authorization": f"Bearer {KEY}"}, {"temperature": 0}, 60, dialect))
    assert caller.ask([User("w" * 900)], (), on_overflow="report").ending == "cut"


def test_it_holds_even_this_model_to_a_schema(url, dialect):
    """In its other dialects it ignores a format."""
    caller = Caller(
        wire.Endpoint(url, None, {"authorization": f"Bearer {KEY}"}, {}, 60, dialect, max_output_tokens=200)
    )
    reply = caller.ask(tools=(), shape=Shape({"type": "string", "enum": ["billing", "repairs"]}))
    assert (reply.message.text in ('"billing"', '"repairs"'), caller.told(wire.Adapted)) == (dialect == "openai", [])


def test_an_image_that_it_cannot_see_fails_the_call_and_is_named(caller):
    failure = caller.ask([*HELLO, *round_of(attachments=(PICTURE,))], on_overflow="report")
    assert failure.status == "failed" and "image" in failure.message, failure
