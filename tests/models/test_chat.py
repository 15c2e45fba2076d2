import json
import re
import socket
import time
from email.utils import formatdate

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from agentd.base.effects import Failure
from agentd.base.messages import Assistant, System, ToolCall, ToolResult, ToolSpec, Usage, User
from agentd.base.wire import Endpoint
from agentd.models import chat
from agentd.models.errors import ModelError
from agentd.models.failover import Failover
from agentd.testing import Call, Hang, Raw, Reply

HELLO = [System("Be brief."), User("Hello")]
TOOLS = [ToolSpec("add", "Adds.", {"type": "object"})]


def endpoint(url, model="m", params=None, timeout=60):
    return chat.ChatEndpoint(Endpoint(url, model, {}, params or {}, timeout), None)


def choice(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def call(arguments="{}", **fields):
    return {"type": "function", "function": {"name": "add", "arguments": arguments}, **fields}


def stream(*events, drop=False):
    text = "".join(f"{e}\n\n" if isinstance(e, str) else f"data: {json.dumps(e)}\n\n" for e in events)
    return Raw(text, headers={"content-type": "text/event-stream"}, drop=drop)


def error(status, **headers):
    return Raw({"error": {"message": "no luck", "code": status}}, status=status, headers=headers)


class Caller:
    """Failover on a clock that only its own waits move."""

    def __init__(self, *endpoints):
        self.now, self.setbacks = 0, []
        self._failover = Failover(endpoints, self.setbacks.append, self.wait, lambda: self.now)

    def wait(self, seconds):
        self.now += seconds

    def ask(self, transcript=HELLO):
        return self._failover.complete(transcript, TOOLS)


@pytest.mark.parametrize(
    "bad",
    [
        error(429),
        error(500),
        error(529),
        Raw({"error": {"message": "Warming up", "type": "unavailable_error", "code": 503}}, status=503),
        Raw("<html>Bad gateway</html>", status=502),
        Raw("<html>Sign in</html>"),
        Raw(""),
        Raw({"error": {"code": 500}}),
        stream(choice(content="half")),
        stream(choice(content="half"), "data: [DONE]"),
        stream(choice(content="half"), drop=True),
        stream(choice(content="half"), 'data: {"choi', choice("stop")),
        stream(choice(content="half"), {"error": {"code": 502}}, choice("stop")),
        stream(choice("error", content="half")),
        stream(choice(content="half"), 'event: error\ndata: {"type": "overloaded_error"}'),
        stream(choice("stop", tool_calls=[call(deep=json.loads("[" * 400 + "]" * 400))])),
    ],
)
def test_a_passing_fault_is_retried_and_nothing_of_it_is_kept(model, bad):
    caller = Caller(endpoint(model([bad, "whole"]).url))
    assert caller.ask().message == Assistant("whole")
    assert len(caller.setbacks) == 1


@pytest.mark.parametrize(
    ("bad", "status", "words"),
    [
        (error(401), "intelligence_unavailable", "HTTP 401: no luck"),
        (error(403), "intelligence_unavailable", "HTTP 403: no luck"),
        (Raw({"error": {"code": 401, "message": "bad key"}}), "intelligence_unavailable", "bad key"),
        (Raw(status=307, headers={"location": "/v2?key=k"}), "intelligence_unavailable", "redirected to /v2"),
        (error(429, **{"retry-after": "9" * 400}), "intelligence_unavailable", "asked to wait"),
        (Raw([{"error": {"code": 400, "message": "in an array"}}], status=400), "failed", ": in an array"),
        (
            Raw({"error": {"message": "over 512", "type": "exceed_context_size_error"}}, status=400),
            "failed",
            "over 512",
        ),
    ],
)
def test_a_lasting_fault_is_not_retried(model, bad, status, words):
    server = model([bad])
    failure = Caller(endpoint(server.url)).ask()
    assert (failure.status, len(server.requests)) == (status, 1)
    assert words in failure.message


def test_a_content_filter_is_a_refusal_that_no_other_endpoint_is_asked_about(model):
    first, second = model([Raw({"error": {"code": "content_filter"}}, status=400)]), model([])
    assert Caller(endpoint(first.url), endpoint(second.url)).ask().ending == "refused"
    assert not second.requests


def test_retry_after_is_obeyed_as_seconds_or_a_date(model):
    waits = "7", formatdate(time.time() + 100, usegmt=True), "soon"
    caller = Caller(endpoint(model([*(error(429, **{"retry-after": each}) for each in waits), "ok"]).url))
    caller.ask()
    seconds, date, nonsense = (setback.delay for setback in caller.setbacks)
    assert (seconds, 40 < date <= 100, nonsense < 2) == (7, True, True)
    assert caller.now == seconds + date + nonsense


def test_retries_back_off_then_fail_over_and_stay_with_the_endpoint_that_answered(model):
    first, second = model(lambda _: error(503)), model(["one", "two"])
    caller = Caller(endpoint(first.url), endpoint(second.url))
    assert [caller.ask().message.text for _ in range(2)] == ["one", "two"]
    *delays, last = (setback.delay for setback in caller.setbacks)
    assert (delays, last, len(first.requests)) == (sorted(delays), None, 5)


def test_an_endpoint_that_refuses_connections_is_given_up_within_15_seconds():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        caller = Caller(endpoint(f"http://127.0.0.1:{closed.getsockname()[1]}/v1?key=hidden"))
        failure = caller.ask()
    assert (failure.status, caller.now < 15) == ("intelligence_unavailable", True)
    assert "/v1: cannot connect" in failure.message


def test_an_endpoint_that_ignores_connections_is_given_up_within_15_seconds():
    class Unanswered:
        name = "void"

        def complete(self, *_):
            caller.wait(chat.CONNECT_TIMEOUT)
            raise ModelError("unreachable", "timed out")

    caller = Caller(Unanswered())
    assert caller.ask() == Failure("intelligence_unavailable", "void: timed out")
    assert caller.now < 15


def test_silence_past_the_timeout_is_a_passing_fault(model):
    with pytest.raises(ModelError, match="silent for 50ms") as caught:
        endpoint(model([Hang()]).url, timeout=0.05).complete(HELLO, ())
    assert caught.value.kind == "transient"


def test_a_reply_is_bounded(model, monkeypatch):
    monkeypatch.setattr(chat, "MAX_REPLY", 2048)
    assert "over the limit of 2 KiB" in Caller(endpoint(model([Raw("x" * 5000)]).url)).ask().message


def test_a_proxy_that_cannot_be_used_is_an_error_and_loopback_never_needs_one(model, monkeypatch):
    monkeypatch.setenv("https_proxy", "gopher://127.0.0.1")
    monkeypatch.setenv("http_proxy", "gopher://127.0.0.1")
    server = model(["direct"])
    assert endpoint(server.url).complete(HELLO, ()).message.text == "direct"
    monkeypatch.setattr(chat, "is_loopback", lambda _: False)
    assert "check the proxy" in Caller(endpoint(server.url)).ask().message


def test_a_connection_lost_after_the_end_of_the_stream_costs_nothing(model):
    server = model([stream(": keep-alive", choice("stop", content="all"), "data: [DONE]", drop=True)])
    assert endpoint(server.url).complete(HELLO, ()).message.text == "all"


@given(st.data(), st.text("a\n\r\u2028\x85é😀"), st.sampled_from(["\n", "\r\n"]))
def test_a_reply_does_not_depend_on_how_its_bytes_arrive(data, text, newline):
    event = json.dumps(choice("stop", content=text), ensure_ascii=False)
    body = f"data: {event}\n\ndata: [DONE]\n\n".replace("\n", newline).encode()
    size = data.draw(st.integers(1, 9))
    chunks = (body[at : at + size] for at in range(0, len(body), size))
    request, headers = httpx2.Request("POST", "http://localhost"), {"content-type": "text/event-stream"}
    response = httpx2.Response(200, headers=headers, content=chunks, request=request)
    assert chat._read(response).finish("") == (Assistant(text), "whole")


def test_a_call_streamed_with_its_usage_last_is_read(model):
    turn = stream(
        choice(role="assistant", content=None),
        choice(tool_calls=[call("{", index=0, id="k" * 32)]),
        choice(tool_calls=[{"index": 0, "function": {"arguments": "}"}}]),
        choice("tool_calls"),
        {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}, "timings": {"cache_n": 1}},
        "data: [DONE]",
    )
    reply = endpoint(model([turn]).url).complete(HELLO, TOOLS)
    assert (reply.message.calls, reply.usage) == ((ToolCall("k" * 32, "add", "{}"),), Usage(9, 2))


def test_missing_usage_is_estimated(model):
    server = model([Reply("word " * 400, usage=None), stream(choice(content=None), choice("length"))])
    client = endpoint(server.url)
    usage = client.complete([User("word " * 800)], ()).usage
    assert 900 < usage.input_tokens < 1100
    assert 450 < usage.output_tokens < 550
    assert client.complete([User("word " * 800)], ()).ending == "cut"


def test_a_cut_off_call_is_replayed_as_valid_json(model):
    message = {"role": "assistant", "content": "", "tool_calls": [call('{"x": 2,', id="a")]}
    server = model([Raw({"choices": [{"finish_reason": "length", "message": message}]}), "ok"])
    client = endpoint(server.url)
    reply = client.complete(HELLO, TOOLS)
    assert (reply.ending, reply.message.calls[0].arguments) == ("cut", '{"x": 2,')
    client.complete([*HELLO, reply.message, ToolResult("a", "cut", is_error=True)], TOOLS)
    assert server.requests[1].messages[2]["tool_calls"] == [call("{}", id="a")]
    assert server.requests[1].results == ["Error: cut"]


def test_an_absent_or_repeated_id_is_replaced_by_nine_letters_and_digits(model):
    calls = [call(index=place, id=each) for place, each in enumerate(["new", "new", "", "old"])]
    past = [*HELLO, Assistant(calls=(ToolCall("old", "add", "{}"),)), ToolResult("old", "3")]
    reply = endpoint(model([stream(choice("stop", tool_calls=calls))]).url).complete(past, TOOLS)
    kept, *minted = (each.id for each in reply.message.calls)
    assert (kept, len(set(minted))) == ("new", 3)
    assert all(re.fullmatch("[a-zA-Z0-9]{9}", each) for each in minted)


@pytest.mark.parametrize("reasoning", ["", "Let me see."])
def test_signatures_and_reasoning_go_back_only_to_where_they_came_from(model, reasoning):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    turn = stream(
        choice(reasoning_content=reasoning, **signed),
        choice(tool_calls=[call(id="a")]),
        choice("stop", tool_calls=[signed]),
    )
    home, away = model([turn, "ok", "ok"]), model(["ok"])
    transcript = [*HELLO, endpoint(home.url).complete(HELLO, TOOLS).message, ToolResult("a", "3")]
    for client in endpoint(home.url), endpoint(home.url, "another"), endpoint(away.url):
        client.complete(transcript, TOOLS)
    plain = {"role": "assistant", "content": None, "tool_calls": [call(id="a")]}
    private = {"reasoning_content": reasoning, "tool_calls": [call(id="a", **signed)], **signed}
    assert [each.messages[2] for each in home.requests[1:] + away.requests] == [plain | private, plain, plain]


@pytest.mark.parametrize(("listed", "sent"), [(["m/a.gguf"], "m/a.gguf"), (["a", "b"], None), ([], None)])
def test_the_only_model_listed_is_used_and_otherwise_none_is_sent(model, listed, sent):
    server = model(["ok"], models=listed)
    endpoint(server.url, model=None).complete(HELLO, ())
    assert server.requests[0].body.get("model") == sent


@pytest.mark.parametrize("suffix", ["", "/", "/chat/completions", "/chat/completions/?version=1"])
def test_a_base_url_and_a_full_one_both_work(model, suffix):
    assert endpoint(model(["ok"]).url + suffix, model=None).complete(HELLO, ()).model == "scripted"


def test_params_are_merged_and_streaming_can_be_turned_off(model):
    server = model(["ok"])
    endpoint(server.url, params={"temperature": 0, "stream": False, "model": None}).complete([User("a")], ())
    messages = [{"role": "user", "content": "a"}]
    assert server.requests[0].body == {"messages": messages, "temperature": 0, "stream": False}


def test_requests_fit_the_types_of_the_openai_sdk(model):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    def unrolled(value):  # Pydantic checks an `Iterable` only as it is read.
        if isinstance(value, dict):
            return {key: unrolled(each) for key, each in value.items()}
        return [unrolled(each) for each in value] if hasattr(value, "__next__") else value

    server = model([Call("add", {"a": 1}), "ok"])
    client = endpoint(server.url)
    asked = client.complete(HELLO, TOOLS).message
    client.complete([*HELLO, asked, ToolResult(asked.calls[0].id, "3"), Assistant("3"), User("More")], TOOLS)
    adapter = TypeAdapter(CompletionCreateParamsStreaming)
    for request in server.requests:
        assert unrolled(adapter.validate_python(request.body)) == request.body
