"""Converse, against a mock that checks each request with botocore's own model of the service."""

from urllib.parse import quote

import pytest
from botocore.eventstream import EventStream
from botocore.parsers import EventStreamJSONParser

from agentd.base.effects import Shape
from agentd.base.messages import PDF, Attachment, ToolCall, ToolResult, Usage, User
from agentd.base.outcomes import Overflow
from agentd.models.event_stream import events_in
from tests.support.cloud import Cloud, Response, bedrock_operation, converse_stream, frame, streamed
from tests.support.models import HELLO, PICTURE, Caller, endpoint, round_of

ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
CALL = [{"toolUse": {"toolUseId": "a", "name": "add"}}, {"toolUse": {"input": '{"x":'}}, {"toolUse": {"input": " 1}"}}]
THOUGHT = [{"reasoningContent": each} for each in ({"text": "Hm"}, {"text": "m."}, {"signature": "signed"})]
HIDDEN = [{"reasoningContent": {"redactedContent": each}} for each in ("YQ==", "Yg==")]
WHOLE = {
    "output": {"message": {"role": "assistant", "content": [{"toolUse": CALL[0]["toolUse"] | {"input": {"x": 1}}}]}},
    "stopReason": "tool_use",
}


@pytest.fixture
def cloud(tmp_path):
    with Cloud(tmp_path) as made:
        yield made


def caller_of(cloud, *replies, **settings):
    cloud.replies += replies
    return Caller(endpoint(cloud.url, ARN, dialect="bedrock", **settings))


def test_events_are_read_as_botocore_reads_them_wherever_the_chunks_are_cut():
    data = converse_stream([{"text": "é"}], CALL, metrics=None).body
    chunks = [data[at : at + 7] for at in range(0, len(data), 7)]
    shape = bedrock_operation("ConverseStream").output_shape.members["stream"]
    raw = type("Raw", (), {"stream": lambda _: iter(chunks)})()
    theirs, ours = list(EventStream(raw, shape, EventStreamJSONParser(), "")), list(events_in(chunks, lambda: None))
    assert (len(ours), ours[1:-1]) == (9, theirs[1:-1])


def test_a_reply_goes_back_as_it_came_with_results_first_and_cache_marks(cloud):
    turn = converse_stream(THOUGHT, HIDDEN, [{"text": "\n"}], CALL, reason="tool_use", cacheReadInputTokens=100)
    caller = caller_of(cloud, turn)
    reply = caller.ask()
    assert (reply.message.calls, reply.usage) == ((ToolCall("a", "add", '{"x": 1}'),), Usage(105, 7, 100))
    files = PICTURE, Attachment(PDF, "JVBERi0="), Attachment(PDF, "JVBERi0=")
    assert (
        caller.ask([*HELLO, reply.message, ToolResult("a", "no", True, files), User("More")]).message.text == "Hello."
    )
    _, said, heard = (each["content"] for each in cloud.calls[1].body["messages"])
    assert said == [
        {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "signed"}}},
        {"reasoningContent": {"redactedContent": "YWI="}},
        {"toolUse": {"toolUseId": "a", "name": "add", "input": {"x": 1}}},
    ]
    assert [next(iter(block)) for block in heard] == [
        "toolResult",
        "image",
        "document",
        "document",
        "text",
        "cachePoint",
    ]
    assert heard[0]["toolResult"]["content"] == [{"text": "Error: no"}]
    assert heard[2]["document"]["name"] != heard[3]["document"]["name"]
    assert cloud.calls[1].path == f"/model/{quote(ARN, safe='')}/converse-stream"


def test_params_and_a_schema_go_where_converse_has_them(cloud):
    params = {"temperature": 0, "stop": "END", "top_k": 5, "requestMetadata": {"team": "a"}, "stream": False}
    caller = caller_of(cloud, Response(WHOLE), params=params, max_output_tokens=99)
    assert caller.ask(shape=Shape({"type": "object"}, is_due=True)).message.calls[0].name == "add"
    [call] = cloud.calls
    assert call.body["inferenceConfig"] == {"maxTokens": 99, "temperature": 0, "stopSequences": ["END"]}
    assert (call.body["additionalModelRequestFields"], call.path.rpartition("/")[2]) == ({"top_k": 5}, "converse")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (403, "You invoked an unsupported model or your request did not allow prompt caching."),
        (400, "Malformed input request: #/messages/2/content/0: extraneous key [cachePoint] is not permitted"),
    ],
)
def test_a_model_that_takes_no_cache_marks_is_sent_none(cloud, status, message):
    caller = caller_of(cloud, Response({"message": message}, status))
    assert caller.ask([*HELLO, *round_of()]).message.text == "Hello."
    assert [b"cachePoint" in each.data for each in cloud.calls] == [True, False]


def test_a_model_that_cannot_stream_its_calls_is_asked_for_whole_replies(cloud):
    refusal = Response({"message": "This model doesn't support tool use in streaming mode."}, 400)
    assert caller_of(cloud, refusal, Response(WHOLE)).ask().message.calls
    assert [each.path.rpartition("/")[2] for each in cloud.calls] == ["converse-stream", "converse"]


GOOD = converse_stream([{"text": "half"}]).body
TEXT = frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "half"}})


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (
            streamed(TEXT, frame("throttlingException", {"message": "Too many tokens"}, "exception")),
            "HTTP 429: Too many",
        ),
        (streamed(TEXT), "no stop reason"),
        (streamed(GOOD[:-9]), "in the middle of an event"),
        (streamed(GOOD.replace(b"half", b"hulf")), "damaged"),
        (converse_stream([{"text": "half"}], reason="malformed_tool_use"), "malformed_tool_use"),
        (converse_stream([{"text": 5}]), "not in the Bedrock Converse format"),
    ],
)
def test_a_broken_reply_is_never_taken_for_an_answer(cloud, reply, problem):
    caller = caller_of(cloud, reply)
    assert (caller.ask().message.text, problem in caller.setbacks[0].error) == ("Hello.", True), caller.setbacks


@pytest.mark.parametrize(("reason", "ending"), [("max_tokens", "cut"), ("guardrail_intervened", "refused")])
def test_how_a_reply_ended_is_passed_on(cloud, reason, ending):
    assert (
        caller_of(cloud, converse_stream([{"text": "No"}], reason=reason), max_output_tokens=7).ask().ending == ending
    )


def test_a_prompt_that_is_too_long_is_an_overflow(cloud):
    refusal = Response({"message": "Input is too long for requested model."}, 400)
    assert isinstance(caller_of(cloud, refusal).ask(), Overflow)
