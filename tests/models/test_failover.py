import json
import socket
import time
from email.utils import formatdate

import pytest

from agentd.base.messages import Assistant
from agentd.base.outcomes import Failure
from agentd.models import transport
from agentd.models.errors import ModelError
from agentd.testing import Hang, Raw
from tests.support.models import Caller, call, choice, endpoint, error, stream


@pytest.mark.parametrize(
    "bad",
    [
        error(429),
        error(500),
        error(529),
        error(400, **{"x-should-retry": "true"}),
        Raw('<html><img src="image.png">Invalid signature</html>', status=504),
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
        stream(choice("function_call_filter: MALFORMED_FUNCTION_CALL", content="I will look that up.")),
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
        (error(503, **{"x-should-retry": "false"}), "intelligence_unavailable", "HTTP 503"),
        (Raw({"error": {"code": "insufficient_quota"}}, status=429), "intelligence_unavailable", "quota"),
        (error(400, "Your credit balance is too low."), "intelligence_unavailable", "credit"),
        (error(400, "You have reached your specified API usage limits."), "intelligence_unavailable", "limits"),
        (stream({"error": {"code": "data_residency_mismatch"}}), "intelligence_unavailable", "residency"),
        (Raw([{"error": {"message": "API key not valid."}}], status=400), "intelligence_unavailable", "key"),
        (stream({"error": {"type": "invalid_request_error", "message": "odd"}}), "failed", "odd"),
        (
            Raw({"error": {"message": "Provider returned error", "metadata": {"raw": "the cause"}}}, status=400),
            "failed",
            "error: the cause",
        ),
        (
            error(400, "Function tools with reasoning_effort are not supported. Please use /v1/responses instead."),
            "failed",
            "Set intelligence.dialect to responses.",
        ),
    ],
)
def test_a_lasting_fault_is_not_retried(model, bad, status, words):
    server = model([bad])
    failure = Caller(endpoint(server.url)).ask()
    assert (failure.status, len(server.requests)) == (status, 1)
    assert words in failure.message


@pytest.mark.parametrize(
    "refusal",
    [
        Raw({"error": {"code": "content_filter"}}, status=400),
        error(400, "Invalid prompt: your prompt was flagged as potentially violating our usage policy."),
        Raw({"error": {"code": 403, "metadata": {"reasons": ["violence"], "flagged_input": "Hello"}}}, status=403),
    ],
)
def test_a_content_filter_is_a_refusal_that_no_other_endpoint_is_asked_about(model, refusal):
    first, second = model([refusal]), model([])
    assert Caller(endpoint(first.url), endpoint(second.url)).ask().ending == "refused"
    assert not second.requests


def test_retry_after_is_obeyed_as_seconds_or_a_date(model):
    waits = "7", formatdate(time.time() + 100, usegmt=True), "soon"
    caller = Caller(endpoint(model([*(error(429, **{"retry-after": each}) for each in waits), "ok"]).url))
    caller.ask()
    seconds, date, nonsense = (setback.delay for setback in caller.setbacks)
    assert (seconds, 40 < date <= 100, nonsense < 2) == (7, True, True)
    assert caller.now == seconds + date + nonsense


def test_a_wait_in_milliseconds_wins_over_one_in_seconds(model):
    caller = Caller(endpoint(model([error(429, **{"retry-after": "2", "retry-after-ms": "1500"}), "ok"]).url))
    caller.ask()
    assert caller.now == 1.5


@pytest.mark.parametrize(
    "refusal",
    [
        Raw([{"error": {"code": 429, "message": "Quota exceeded.\nPlease retry in 41.5s."}}], status=429),
        stream({"error": {"code": "rate_limit_exceeded", "message": "Please try again in 41.5s."}}),
    ],
)
def test_a_wait_that_only_the_message_names_is_obeyed(model, refusal):
    caller = Caller(endpoint(model([refusal, "ok"]).url))
    assert (caller.ask().message.text, caller.now) == ("ok", 41.5)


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
    def unanswered(*_):
        caller.wait(transport.CONNECT_TIMEOUT)
        raise ModelError("unreachable", "timed out")

    caller = Caller(endpoint("void"))
    caller.clients[0].complete = unanswered
    assert caller.ask() == Failure("intelligence_unavailable", "void: timed out")
    assert caller.now < 15


def test_silence_past_the_timeout_is_a_passing_fault(model):
    caller = Caller(endpoint(model(lambda _: Hang()).url, timeout=0.05))
    assert "silent for 50ms" in caller.ask().message
    assert len(caller.setbacks) == 4


def test_a_reply_is_bounded(model, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY", 2048)
    assert "over the limit of 2 KiB" in Caller(endpoint(model([Raw("x" * 5000)]).url)).ask().message


def test_a_proxy_that_cannot_be_used_is_an_error_and_loopback_never_needs_one(model, monkeypatch):
    monkeypatch.setenv("https_proxy", "gopher://127.0.0.1")
    monkeypatch.setenv("http_proxy", "gopher://127.0.0.1")
    server = model(["direct"])
    assert Caller(endpoint(server.url)).ask().message.text == "direct"
    monkeypatch.setattr(transport, "is_loopback", lambda _: False)
    assert "check the proxy" in Caller(endpoint(server.url)).ask().message


def test_an_endpoint_that_is_down_goes_last_for_every_worker_until_a_probe_finds_it_back(model):
    first, second = model([*[error(503)] * 6, "back", "still"]), model(lambda _: "spare")
    caller = Caller(endpoint(first.url), endpoint(second.url))
    assert ([caller.hire().ask().message.text for _ in range(2)], len(first.requests)) == (["spare"] * 2, 5)
    caller.wait(60)
    assert ([caller.hire().ask().message.text for _ in range(2)], len(first.requests)) == (["spare"] * 2, 6)
    caller.wait(60)
    assert [caller.hire().ask().message.text for _ in range(2)] == ["back", "still"]
    assert [(line["endpoint"], line["state"]) for line in caller.log] == [(first.url, "open"), (first.url, "closed")]


def test_an_endpoint_that_is_down_is_still_tried_before_a_call_fails(model):
    first, second = model([error(401), "back"]), model(["spare", error(401)])
    caller = Caller(endpoint(first.url), endpoint(second.url))
    assert [caller.ask().message.text for _ in range(2)] == ["spare", "back"]


def test_a_request_that_is_at_fault_opens_no_breaker(model):
    first, second = model([error(400), "first"]), model(["second"])
    caller = Caller(endpoint(first.url), endpoint(second.url))
    assert ([caller.ask().message.text for _ in range(2)], caller.log) == (["second", "first"], [])


def test_a_long_retry_after_is_how_long_the_breaker_stays_open(model):
    caller = Caller(endpoint(model([error(429, **{"retry-after": "900"})]).url), endpoint(model(["spare"]).url))
    assert (caller.ask().message.text, caller.log[0]["duration_ms"]) == ("spare", 900_000)


@pytest.mark.parametrize(("seconds", "answer"), [("120", "waited"), ("121", "spare")])
def test_a_wait_of_up_to_two_minutes_is_obeyed(model, seconds, answer):
    first = model([error(429, **{"retry-after": seconds}), "waited"])
    assert Caller(endpoint(first.url), endpoint(model(["spare"]).url)).ask().message.text == answer
