import json
import re

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.messages import Assistant, ToolCall, ToolResult, Usage, User
from agentd.models import chat, transport
from agentd.testing import Raw
from tests.support.models import HELLO, PICTURE, Caller, call, choice, endpoint, round_of, stream


def arriving(chunks, **headers):
    headers["content-type"] = "text/event-stream"
    return httpx2.Response(200, headers=headers, content=chunks, request=httpx2.Request("POST", "http://localhost"))


def test_a_connection_lost_after_the_end_of_the_stream_costs_nothing(model):
    server = model([stream(": keep-alive", choice("stop", content="all"), "data: [DONE]", drop=True)])
    assert Caller(endpoint(server.url)).ask().message.text == "all"


@given(st.data(), st.text("a\n\r\u2028\x85é😀"), st.sampled_from(["\n", "\r\n"]))
def test_a_reply_does_not_depend_on_how_its_bytes_arrive(data, text, newline):
    event = json.dumps(choice("stop", content=text), ensure_ascii=False)
    body = f"data: {event}\n\ndata: [DONE]\n\n".replace("\n", newline).encode()
    size = data.draw(st.integers(1, 9))
    chunks = (body[at : at + size] for at in range(0, len(body), size))
    response = arriving(chunks)
    assert transport.read(response, chat, print, print) == (Assistant(text), "whole", None)


@pytest.mark.parametrize(("server", "unread"), [("uvicorn", []), ("llama.cpp", [b": end"])])
def test_a_stream_is_read_to_its_end_to_keep_the_connection_unless_the_server_will_hang_up(server, unread):
    reply = stream(choice("stop", content="all"), "data: [DONE]")
    chunks = iter([reply.body.encode(), b": end"])
    response = arriving(chunks, server=server)
    assert (transport.read(response, chat, print, print), list(chunks)) == ((Assistant("all"), "whole", None), unread)


def test_a_call_streamed_with_its_usage_last_is_read(model):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
    turn = stream(
        choice(role="assistant", content=None),
        choice(tool_calls=[call("{", index=0, id="k" * 32)]),
        choice(tool_calls=[{"index": 0, "function": {"arguments": "}"}}]),
        choice("tool_calls"),
        {"choices": [], "usage": usage, "timings": {"cache_n": 1}},
        "data: [DONE]",
    )
    reply = Caller(endpoint(model([turn]).url)).ask()
    assert (reply.message.calls, reply.usage) == ((ToolCall("k" * 32, "add", "{}"),), Usage(9, 2, 4))


def test_reasoning_that_shows_only_in_the_total_counts_as_output(model):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 50}
    assert Caller(endpoint(model([stream(choice("stop") | {"usage": usage})]).url)).ask().usage == Usage(9, 41)


def test_a_cut_off_call_is_replayed_as_valid_json(model):
    message = {"role": "assistant", "content": "", "tool_calls": [call('{"x": 2,', id="a")]}
    server = model([Raw({"choices": [{"finish_reason": "length", "message": message}]}), "ok"])
    caller = Caller(endpoint(server.url))
    reply = caller.ask()
    assert (reply.ending, reply.message.calls[0].arguments) == ("cut", '{"x": 2,')
    caller.ask([*HELLO, reply.message, ToolResult("a", "cut", is_error=True)])
    assert server.requests[1].messages[2]["tool_calls"] == [call("{}", id="a")]
    assert server.requests[1].results == ["Error: cut"]


def test_an_absent_repeated_or_overlong_id_is_replaced_by_nine_letters_and_digits(model):
    calls = [call(index=place, id=each) for place, each in enumerate(["new", "new", "", "old", "x" * 65])]
    reply = Caller(endpoint(model([stream(choice("stop", tool_calls=calls))]).url)).ask([*HELLO, *round_of("old")])
    kept, *minted = (each.id for each in reply.message.calls)
    assert (kept, len(set(minted))) == ("new", 4)
    assert all(re.fullmatch("[a-zA-Z0-9]{9}", each) for each in minted)


@pytest.mark.parametrize("reasoning", [{"reasoning_content": ""}, {"reasoning_content": "So."}, {"reasoning": "So."}])
def test_signatures_and_reasoning_go_back_only_to_where_they_came_from(model, reasoning):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    turn = stream(
        choice(**reasoning, **signed), choice(tool_calls=[call(id="abcde1234")]), choice("stop", tool_calls=[signed])
    )
    home, away = model([turn, "ok", "ok"]), model(["ok"])
    transcript = [*HELLO, Caller(endpoint(home.url)).ask().message, ToolResult("abcde1234", "3")]
    for each in endpoint(home.url), endpoint(home.url, "another"), endpoint(away.url):
        Caller(each).ask(transcript)
    plain = {"role": "assistant", "content": None, "tool_calls": [call(id="abcde1234")]}
    private = {**reasoning, "tool_calls": [call(id="abcde1234", **signed)], **signed}
    assert [each.messages[2] for each in home.requests[1:] + away.requests] == [plain | private, plain, plain]


def test_reasoning_details_go_back_whole_and_in_order(model):
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = [{"type": "reasoning.encrypted", "data": data, "index": 0} for data in "xy"]
    details = [text | {"text": "Let", "signature": ""}, text | {"text": " me"}, text | {"signature": "s"}, *sealed]
    chunks = (choice(reasoning=each.get("text"), reasoning_details=[each]) for each in details)
    server = model([stream(*chunks, choice("stop", content="Hi", reasoning_details=[])), "ok"])
    caller = Caller(endpoint(server.url))
    caller.ask([*HELLO, caller.ask().message, User("More")])
    whole = [text | {"text": "Let me", "signature": "s"}, *sealed]
    assert server.requests[1].messages[2] == {"role": "assistant", "content": "Hi", "reasoning_details": whole}


def thought(*texts, **fields):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text} for text in texts], **fields}


@pytest.mark.parametrize("streams", [True, False])
def test_thinking_inside_the_content_is_no_part_of_the_answer_and_goes_back_only_to_its_model(model, streams):
    whole = [thought("Let me", signature="s"), {"type": "text", "text": "Hi there"}]
    closing = [thought("me", signature="s", closed=True), {"type": "text", "text": "Hi"}]
    pieces = choice(content=[thought("Let", " ", closed=False)]), choice(content=closing), choice(content=" there")
    at_once = Raw({"choices": [{"finish_reason": "stop", "message": {"content": whole}}]})
    server = model([stream(*pieces, choice("stop")) if streams else at_once, "ok", "ok"])
    said = Caller(endpoint(server.url)).ask().message
    for each in endpoint(server.url), endpoint(server.url, "another"):
        Caller(each).ask([*HELLO, said, User("More")])
    assert [said.text, *(each.messages[2]["content"] for each in server.requests[1:])] == [
        "Hi there",
        whole,
        "Hi there",
    ]


def test_thinking_that_led_to_a_call_goes_back_with_no_empty_text(model):
    server = model([stream(choice(content=[thought("So.")]), choice("stop", tool_calls=[call(id="a")])), "ok"])
    caller = Caller(endpoint(server.url))
    caller.ask([*HELLO, caller.ask().message, ToolResult("a", "3")])
    assert server.requests[1].messages[2]["content"] == [thought("So.")]


def test_images_follow_all_the_results_of_their_turn(model):
    server = model(["ok"])
    asked = Assistant("", (ToolCall("a", "add", "{}"), ToolCall("b", "add", "{}")))
    Caller(endpoint(server.url)).ask(
        [*HELLO, asked, ToolResult("a", "1", attachments=(PICTURE,)), ToolResult("b", "2")]
    )
    *_, first, _, shown = server.requests[0].messages
    label, image = shown["content"]
    assert (server.requests[0].results, shown["role"], first["tool_call_id"] in label["text"]) == (
        ["1", "2"],
        "user",
        True,
    )
    assert image == {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE.data}"}}


def test_params_are_merged_and_streaming_can_be_turned_off(model):
    server = model(["ok"])
    Caller(endpoint(server.url, params={"temperature": 0, "stream": False, "model": None})).ask([User("a")], ())
    messages = [{"role": "user", "content": "a"}]
    assert server.requests[0].body == {"messages": messages, "temperature": 0, "stream": False}


def test_params_can_choose_the_name_of_the_token_limit(model):
    server = model(["ok"])
    Caller(endpoint(server.url, params={"max_completion_tokens": 5}, max_output_tokens=9)).ask()
    assert {key: value for key, value in server.requests[0].body.items() if "max" in key} == {
        "max_completion_tokens": 5
    }
