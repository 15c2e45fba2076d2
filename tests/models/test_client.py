"""What holds in every dialect."""

import json
import re
from itertools import pairwise, permutations

import pytest
from pydantic import TypeAdapter

from agentd.base import wire
from agentd.base.messages import Assistant, ToolCall, ToolResult, Usage, User
from agentd.base.outcomes import Overflow
from agentd.base.prices import Prices
from agentd.models.encoder import Unpaired
from agentd.testing import Call, Raw, Reply, ScriptedModel
from tests.support.models import DIALECTS, HELLO, PICTURE, Caller, endpoint, error, round_of

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
LONG = [*HELLO, Assistant("Yes?"), User("word " * 4000)]


@pytest.fixture
def listings(monkeypatch):
    """Counts the requests for `/models`."""
    asked, real = [], ScriptedModel._list
    monkeypatch.setattr(ScriptedModel, "_list", lambda self, *how: asked.append(how) or real(self, *how))
    return asked


def sdk_type(dialect):
    if dialect == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    elif dialect == "responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params
    else:
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params
    return TypeAdapter(Params)


def unrolled(value):
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {key: unrolled(each) for key, each in value.items()}
    return [unrolled(each) for each in value] if isinstance(value, list) or hasattr(value, "__next__") else value


@each_dialect
def test_requests_fit_the_types_of_the_vendors_sdk_with_no_field_left_over(model, dialect):
    reasoning = None if dialect == "openai" else "Hm."  # There, it is no field of OpenAI's own.
    server = model([Reply("So", [Call("add", {"a": 1}), Call("add", "{")], reasoning=reasoning), "ok"])
    caller = Caller(endpoint(server.url, dialect=dialect, max_output_tokens=99))
    first, second = (asked := caller.ask().message).calls
    results = [ToolResult(first.id, "3", attachments=(PICTURE,)), ToolResult(second.id, "bad", is_error=True)]
    caller.ask(
        [*HELLO, asked, *results, User("And"), *round_of(), Assistant(""), User("Go on"), Assistant("3"), User("More")]
    )
    adapter = sdk_type(dialect)
    for request in server.requests:
        assert unrolled(adapter.validate_python(request.body)) == request.body
    assert PICTURE.data in json.dumps(server.requests[1].body)


@each_dialect
@pytest.mark.parametrize("streams", [True, False])
def test_text_calls_and_usage_are_read_and_the_text_is_shown_as_it_comes(model, dialect, streams):
    text = "Héllo 😀\n\ndata: x\u2028" * 9
    turn = Reply(text, [Call("add", {"text": text}), Call("add")], usage=(70, 3), cached_tokens=50, reasoning="Hm.")
    caller = Caller(endpoint(model([turn]).url, dialect=dialect, params={"stream": streams}))
    reply = caller.ask()
    assert (reply.message.text, reply.usage, reply.ending) == (text, Usage(70, 3, 50), "whole")
    assert [json.loads(call.arguments) for call in reply.message.calls] == [{"text": text}, {}]
    assert ("".join(caller.text), len(caller.text) > 1) == (text, streams)


@each_dialect
@pytest.mark.parametrize(("finish", "ending"), [("length", "cut"), ("content_filter", "refused")])
def test_a_reply_that_the_model_did_not_end_says_so(model, dialect, finish, ending):
    assert Caller(endpoint(model([Reply("Half", finish_reason=finish)]).url, dialect=dialect)).ask().ending == ending


@each_dialect
def test_missing_usage_is_estimated(model, dialect):
    server = model([Reply("word " * 400, usage=None)])
    usage = Caller(endpoint(server.url, dialect=dialect)).ask([User("word " * 800)], ()).usage
    assert (900 < usage.input_tokens < 1100, 450 < usage.output_tokens < 550) == (True, True)


@each_dialect
def test_each_request_begins_as_the_last_did(model, dialect):
    server = model(lambda _: Reply("So", [Call("add"), Call("add")], reasoning="Hm."))
    caller, transcript = Caller(endpoint(server.url, dialect=dialect)), list(HELLO)
    for turn in range(6):
        asked = (caller.hire() if turn == 4 else caller).ask(transcript).message
        transcript += [asked, *(ToolResult(call.id, "3") for call in asked.calls)]
    sent = [
        json.dumps(each.messages).replace(', "cache_control": {"type": "ephemeral"}', "") for each in server.requests
    ]
    assert all(later.startswith(earlier[:-1]) for earlier, later in pairwise(sent))


@pytest.mark.parametrize(("home", "away"), list(permutations(DIALECTS, 2)))
def test_a_run_goes_on_in_another_dialect_with_nothing_private_and_ids_that_any_provider_takes(model, home, away):
    first = model([Reply("So", [Call("add", {"a": 1})], reasoning="private thought"), error(401)])
    second = model(["ok"])
    caller = Caller(endpoint(first.url, dialect=home), endpoint(second.url, dialect=away))
    asked = caller.ask().message
    assert caller.ask([*HELLO, asked, ToolResult(asked.calls[0].id, "three")]).message.text == "ok"
    there, here = (json.dumps(each.requests[-1].messages) for each in (first, second))
    assert ("private thought" in there, asked.calls[0].id in there) == (True, True)
    assert not re.search("private thought|signed|sealed", here)
    called, answered = re.findall(r'"\w*id": "([^"]*)"', here)
    assert (called, second.requests[0].results) == (answered, ["three"])
    assert re.fullmatch("[a-zA-Z0-9]{9}", called)


@pytest.mark.parametrize("rest", [round_of()[:1], round_of()[1:], [round_of("a")[0], round_of("b")[1]]])
def test_a_call_without_its_result_is_never_sent(model, rest):
    with pytest.raises(Unpaired):
        Caller(endpoint(model([]).url)).ask([*HELLO, *rest])


def test_a_name_that_the_model_made_up_cannot_fail_later_requests(model):
    server = model(["ok"])
    Caller(endpoint(server.url)).ask(
        [*HELLO, Assistant("", (ToolCall("a", "my.tool!" * 20, ""),)), ToolResult("a", "No.")]
    )
    assert server.requests[0].messages[2]["tool_calls"][0]["function"] == {"name": "my_tool_" * 8, "arguments": "{}"}


@each_dialect
def test_cached_tokens_have_their_own_price(model, dialect):
    server = model([Reply("ok", usage=(3_000_000, 100_000), cached_tokens=2_000_000)])
    assert Caller(endpoint(server.url, dialect=dialect, prices=Prices(3, 15, 0.3, 3.75, 6))).ask().usage.cost == 5.1


@each_dialect
@pytest.mark.parametrize(("listed", "sent"), [(["m/a.gguf"], "m/a.gguf"), (["a", "b"], None), ([], None)])
def test_the_only_model_listed_is_used_and_otherwise_none_is_sent(model, listings, dialect, listed, sent):
    server = model(["ok"] * 3, models=listed)
    caller = Caller(endpoint(server.url, model=None, dialect=dialect))
    for _ in range(3):
        caller.hire().ask()
    assert ([each.body.get("model") for each in server.requests], len(listings)) == ([sent] * 3, 1)


def test_an_endpoint_that_was_down_is_asked_for_its_model_again(model):
    server = model(["ok", error(404), "ok"], models=["old"])
    caller = Caller(endpoint(server.url, model=None))
    assert caller.ask().model == "old"
    server._models = [{"id": "new"}]
    assert (caller.ask().status, caller.ask().model) == ("intelligence_unavailable", "new")


@pytest.mark.parametrize(
    "fields",
    [
        {"meta": {"n_ctx": 4096, "n_ctx_train": 8192}},
        *({name: 4096} for name in ("max_model_len", "context_length", "context_window", "max_input_tokens")),
    ],
)
def test_the_window_is_looked_up_once_a_prompt_is_long_enough_to_need_it(model, listings, fields):
    server = model(["ok"], models=["other", {"id": "m", **fields}])
    caller = Caller(endpoint(server.url))
    assert (caller.ask().message.text, listings) == ("ok", [])
    for _ in range(2):
        assert caller.hire().ask(LONG) == Overflow(pytest.approx(5000, rel=0.05), 3277)
    assert (len(listings), len(server.requests)) == (1, 1)


def test_a_window_in_the_settings_wins_and_leaves_room_for_the_longest_reply(model, listings):
    server = model(["ok"], models=[{"id": "m", "context_length": 4096}])
    assert Caller(endpoint(server.url, context_window=8000)).ask(LONG).message.text == "ok"
    assert Caller(endpoint(server.url, context_window=8000, max_output_tokens=3500)).ask(LONG).room == 4500
    assert listings == []


def test_the_providers_own_count_corrects_the_estimate(model):
    caller = Caller(endpoint(model([Reply("ok", usage=(9000, 1))]).url, context_window=10_000))
    assert caller.ask([*LONG, caller.ask(LONG).message, User("More")]).tokens > 9000


LLAMA = {"code": 400, "type": "exceed_context_size_error", "n_prompt_tokens": 5031, "n_ctx": 4096}


@pytest.mark.parametrize(
    ("refusal", "window"),
    [
        (
            Raw(
                {"error": LLAMA | {"message": "5031 tokens, over the available context size (4096 tokens)"}}, status=400
            ),
            4096,
        ),
        (Raw("the request exceeds the available context size", status=500), None),
        (error(400, "This model's maximum context length is 4096 tokens. However, you sent 5031."), 4096),
        (error(400, "prompt is too long: 5031 tokens > 4096 maximum"), 4096),
        (error(400, "input length and `max_tokens` exceed context limit: 3000 + 2000 > 4096"), 4096),
        (Raw([{"error": {"message": "exceeds the maximum number of tokens allowed (4096)."}}], status=400), 4096),
        (Raw({"object": "error", "message": "too large for model with 4096 maximum context length"}, status=400), 4096),
        (Raw({"error": {"code": "context_length_exceeded", "message": "Too long."}}), None),
        (error(500, "no user query found in messages"), None),
    ],
)
def test_an_overflow_is_recognised_and_a_window_that_it_names_is_known_to_every_worker(model, refusal, window):
    server = model([refusal])
    caller = Caller(endpoint(server.url))
    overflow = caller.ask(LONG)
    assert (overflow.refused, overflow.room) == (True, pytest.approx(0.8 * (window or overflow.tokens), abs=1))
    assert caller.breakers.routes(caller.endpoints)[0].facts.window == window
    assert (caller.ask(LONG), len(server.requests)) == (Overflow(overflow.tokens, overflow.room), 1)


@pytest.mark.parametrize(
    "refusal",
    [
        Raw("<html>Too large</html>", status=413),
        error(400, "Too much media: 0 document pages + 101 images > 100"),
        error(429, "Request too large on tokens per min (TPM). The input or output tokens must be reduced."),
    ],
)
def test_a_request_that_is_too_large_is_an_overflow_that_teaches_no_window(model, refusal):
    caller = Caller(endpoint(model([refusal, "ok"]).url))
    assert (caller.ask(LONG).refused, caller.ask(LONG).message.text) == (True, "ok")


def test_a_prompt_that_cannot_shrink_goes_to_the_next_endpoint_and_then_fails(model):
    small, large = model(lambda _: error(400, "prompt is too long")), model(["ok", error(400, "prompt is too long")])
    caller = Caller(endpoint(small.url), endpoint(large.url))
    assert caller.ask(LONG, on_overflow="fail").message.text == "ok"
    assert caller.ask(LONG, on_overflow="fail").status == "failed"


def test_a_prompt_that_seems_to_have_been_cut_is_warned_of_once(model):
    caller = Caller(endpoint(model([Reply("ok", usage=(tokens, 1)) for tokens in (4000, 2051, 2051)]).url))
    assert (caller.ask(LONG).ending, caller.told(wire.Notice)) == ("whole", [])
    for _ in range(2):
        caller.hire().ask(LONG)
    [notice] = caller.told(wire.Notice)
    assert ("2,051" in notice.problem, "OLLAMA_CONTEXT_LENGTH" in notice.problem) == (True, True)
