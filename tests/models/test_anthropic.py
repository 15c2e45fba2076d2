import json

import pytest

from agentd.base.messages import Assistant, ToolCall, ToolResult, Usage, User
from agentd.base.prices import Prices
from agentd.testing import Raw
from tests.support.models import HELLO, PICTURE, Caller, endpoint, round_of, stream

MARK = {"cache_control": {"type": "ephemeral"}}


def caller_of(server, **settings):
    return Caller(endpoint(server.url, dialect="anthropic", **settings))


def events(*blocks, reason="end_turn", usage=None, **stop):
    """Each block is its start, and then its deltas."""
    yield {"type": "message_start", "message": {"content": [], "usage": usage or {"input_tokens": 5}}}
    for index, (start, *deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "message_delta", "delta": {"stop_reason": reason, **stop}, "usage": {"output_tokens": 7}}
    yield {"type": "message_stop"}


def use(call_id, **given):
    return {"type": "tool_use", "id": call_id, "name": "add", "input": given}


TEXT = {"type": "text", "text": ""}, {"type": "text_delta", "text": "half"}


def test_blocks_go_back_as_they_came_with_results_first_and_in_call_order(model):
    thinking, hidden = {"type": "thinking", "thinking": "", "signature": ""}, {"type": "redacted_thinking", "data": "x"}
    turn = events(
        (thinking, {"thinking": "Hm"}, {"thinking": "m."}, {"signature": "one"}),
        (use("a"), {"partial_json": '{"x":'}, {"partial_json": " 1}"}),
        (hidden,),
        (thinking, {"signature": "replaced"}, {"signature": "two"}),
        ({"type": "text", "text": ""}, {"text": "\n\n"}),
        (use("b"), {"partial_json": ""}),
        reason="tool_use",
    )
    server = model([stream(*turn), "ok"])
    caller = caller_of(server)
    results = [ToolResult("a", "1", attachments=(PICTURE,)), ToolResult("b", "no", is_error=True)]
    caller.ask([*HELLO, caller.ask().message, *results, User("More")])
    _, said, heard = server.requests[1].messages
    first, second = thinking | {"thinking": "Hmm.", "signature": "one"}, thinking | {"signature": "two"}
    assert said["content"] == [first, use("a", x=1), hidden, second, use("b")]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE.data}}
    assert heard["content"] == [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "1"}, image]},
        {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": True},
        {"type": "text", "text": "More", **MARK},
    ]


def test_an_error_with_an_image_is_told_in_words_since_the_mark_would_be_refused(model):
    server = model(["ok"])
    asked = Assistant("", (ToolCall("a", "add", "{}"),))
    caller_of(server).ask([*HELLO, asked, ToolResult("a", "no such button", is_error=True, attachments=(PICTURE,))])
    [result] = server.requests[0].messages[-1]["content"]
    text, image = result["content"]
    assert ("is_error" in result, text["text"], image["type"]) == (False, "Error: no such button", "image")


def test_the_cache_is_marked_after_the_system_prompt_and_where_this_request_and_the_last_one_end(model):
    server = model(lambda _: "ok")
    caller, transcript = caller_of(server), list(HELLO)
    for number in range(5):
        caller.ask(transcript := transcript + round_of(str(number)))
    last = server.requests[-1]
    assert [at for at, each in enumerate(last.messages) if "cache_control" in each["content"][-1]] == [8, 10]
    assert (last.body["system"], json.dumps(last.body).count("cache_control")) == (
        [{"type": "text", "text": "Be brief.", **MARK}],
        3,
    )


@pytest.mark.parametrize("own", [None, {"type": "ephemeral", "ttl": "1h"}])
def test_a_cache_control_in_params_takes_the_place_of_the_marks(model, own):
    caller_of(server := model(["ok"]), params={"cache_control": own}).ask()
    assert json.dumps(server.requests[0].body).count("cache_control") == bool(own)


def test_a_question_without_tools_pays_for_no_cache(model):
    caller_of(server := model(["ok"])).ask(tools=())
    assert "cache_control" not in json.dumps(server.requests[0].body)


def test_input_is_the_sum_of_three_counts_and_each_has_its_price(model):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 20_000, "cache_creation_input_tokens": 4000}
    caller = caller_of(model([stream(*events(TEXT, usage=usage))]), prices=Prices(4, 0, 0.5, 5, 8))
    assert caller.ask().usage == Usage(25_000, 7, 20_000, 0.034)


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


@pytest.mark.parametrize(
    "bad",
    [
        Raw(OVERLOADED, status=529),
        stream(*list(events(TEXT))[:3], f"event: error\ndata: {json.dumps(OVERLOADED)}"),
        stream(*list(events(TEXT))[:-1]),
        stream(*events(TEXT, reason=None)),
        stream(*events((use("a"),), reason="schema_enforcement_failed")),
        Raw({"choices": []}),
    ],
)
def test_a_reply_that_did_not_reach_its_end_is_retried(model, bad):
    caller = caller_of(model([bad, "whole"]))
    assert (caller.ask().message, len(caller.setbacks)) == (Assistant("whole"), 1)


def test_a_call_cut_before_its_arguments_is_not_taken_for_one_with_none(model):
    reply = caller_of(model([stream(*events((use("a"),), reason="max_tokens"))])).ask()
    assert (reply.ending, reply.message.calls) == ("cut", (ToolCall("a", "add", ""),))


def test_a_refusal_gives_its_reason(model):
    reply = caller_of(model([stream(*events(reason="refusal", stop_details={"explanation": "No."}))])).ask()
    assert (reply.ending, reply.message.text) == ("refused", "No.")


@pytest.mark.parametrize(
    ("listed", "given", "sent"), [(4096, None, 4096), (128_000, None, 32_000), (None, None, 8192), (4096, 100, 100)]
)
def test_the_token_limit_comes_from_the_settings_or_the_listing(model, listed, given, sent):
    server = model(["ok"], models=["other", {"id": "m", "max_tokens": listed}])
    caller_of(server, max_output_tokens=given).ask()
    assert server.requests[0].body["max_tokens"] == sent


def test_the_default_token_limit_fits_a_small_window(model):
    caller_of(server := model(["ok"]), context_window=4000).ask()
    assert server.requests[0].body["max_tokens"] == 800
