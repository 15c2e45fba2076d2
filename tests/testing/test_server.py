import json
import ssl

import httpx2
import openai
import pytest
import trustme

from agentd.testing import Call, Hang, Raw, Reply, ScriptedModel
from tests.support.command import DIRECT

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def client(endpoint, verify=False):
    return openai.OpenAI(
        base_url=endpoint.url,
        api_key="key",
        max_retries=0,
        http_client=httpx2.Client(verify=verify, **DIRECT),
        _strict_response_validation=True,
    )


def ask(endpoint, **options):
    with client(endpoint) as sdk:
        return sdk.chat.completions.create(**ASK | options)


def ask_streaming(endpoint):
    with client(endpoint) as sdk, sdk.chat.completions.stream(**ASK, stream_options={"include_usage": True}) as stream:
        return stream.get_final_completion()


@pytest.mark.parametrize("asker", [ask, ask_streaming])
def test_the_openai_sdk_reads_text_calls_and_usage(model, asker):
    text = "Héllo 😀\n\ndata: x\u2028" * 9
    endpoint = model([text, Reply("So", [Call("a", {"text": text}), Call("b", "{not json")], usage=(7, 3))])
    [plain], second = asker(endpoint).choices, asker(endpoint)
    assert (plain.message.content, plain.finish_reason) == (text, "stop")
    a, b = (call.function for call in second.choices[0].message.tool_calls)
    assert (a.name, json.loads(a.arguments), b.name, b.arguments) == ("a", {"text": text}, "b", "{not json")
    assert (second.choices[0].finish_reason, second.usage.prompt_tokens, second.usage.total_tokens) == (
        "tool_calls",
        7,
        10,
    )


TEXT = "Héllo 😀\n\ndata: x\u2028" * 9
FULL = Reply(TEXT, [Call("a", {"text": TEXT}), Call("b")], usage=(7, 3), cached_tokens=5, reasoning="Hm.")
CUT = Reply("Half", finish_reason="length")


@pytest.mark.parametrize("streams", [True, False])
def test_the_openai_sdk_reads_responses(model, streams):
    with client(model([FULL, CUT])) as sdk:
        if streams:
            with sdk.responses.stream(model="m", input="Hi") as stream:
                deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
                full = stream.get_final_response()
            cut = list(sdk.responses.create(model="m", input="Hi", stream=True))[-1].response
            assert "".join(deltas) == TEXT
        else:
            full, cut = (sdk.responses.create(model="m", input="Hi") for _ in range(2))
    reasoning, _, a, b = full.output
    assert (full.output_text, json.loads(a.arguments), b.name) == (TEXT, {"text": TEXT}, "b")
    assert (reasoning.summary[0].text, full.usage.input_tokens_details.cached_tokens) == ("Hm.", 5)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")


@pytest.mark.parametrize("streams", [True, False])
def test_the_anthropic_sdk_reads_messages_and_models(model, streams):
    import anthropic  # It takes seconds, which every process that collects the tests would pay.

    def ask():
        if not streams:
            return sdk.messages.create(**ASK, max_tokens=9)
        with sdk.messages.stream(**ASK, max_tokens=9) as stream:
            return stream.get_final_message()

    url, http = model([FULL, CUT]).url.removesuffix("/v1"), httpx2.Client(**DIRECT)
    with anthropic.Anthropic(base_url=url, api_key="key", http_client=http, _strict_response_validation=True) as sdk:
        full, cut = ask(), ask()
        assert [each.id for each in sdk.models.list()] == [sdk.models.retrieve("scripted").id]
    thinking, text, a, b = full.content
    assert (thinking.thinking, bool(thinking.signature), text.text) == ("Hm.", True, TEXT)
    assert (a.input, b.input, full.stop_reason, cut.stop_reason) == ({"text": TEXT}, {}, "tool_use", "max_tokens")
    assert (full.usage.input_tokens, full.usage.cache_read_input_tokens, full.usage.output_tokens) == (2, 5, 3)


def test_null_stream_options_are_accepted(model):
    with client(model(["Hi"])) as sdk:
        chunks = list(sdk.chat.completions.create(**ASK, stream=True, stream_options=None))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Hi"


def test_models_are_listed_over_tls(model):
    authority, serving, trusting = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    with client(model([], models=["a", "b"], tls=serving), trusting) as sdk:
        assert [each.id for each in sdk.models.list()] == ["a", "b"]


def test_a_function_sees_the_tools_and_the_latest_results(model):
    endpoint = model(lambda request: " ".join(request.tools + request.results))
    results = [{"role": role, "content": str(n)} for n, role in enumerate(["tool", "assistant", "tool", "tool"])]
    reply = ask(endpoint, messages=results, tools=[{"type": "function", "function": {"name": "f"}}])
    assert reply.choices[0].message.content == "f 2 3"
    assert endpoint.wait_for().headers["authorization"] == "Bearer key"


def test_failures_can_be_scripted_and_a_spent_script_says_so(model):
    endpoint = model([Raw({}, status=429, headers={"Retry-After": "3"}), Raw("{", drop=True), Hang()])
    with pytest.raises(openai.RateLimitError) as caught:
        ask(endpoint)
    assert caught.value.response.headers["retry-after"] == "3"
    with pytest.raises(openai.APIConnectionError):
        ask(endpoint)
    with pytest.raises(openai.APITimeoutError):
        ask(endpoint, timeout=httpx2.Timeout(60, read=0.05))
    endpoint.wait_for(3)
    with pytest.raises(openai.BadRequestError, match="no turn for request 4"):
        ask(endpoint)


@pytest.mark.parametrize("script", [[lambda _: 1 / 0], (1 / 0 for _ in "x")], ids=["function", "generator"])
def test_an_error_in_the_script_is_raised_when_the_block_ends(script):
    with pytest.raises(ZeroDivisionError), ScriptedModel(script) as endpoint, pytest.raises(openai.BadRequestError):
        ask(endpoint)


def test_a_request_that_is_not_json_gets_a_400(model):
    assert httpx2.post(f"{model([]).url}/chat/completions", content="{", **DIRECT).status_code == 400


def test_bare_text_is_not_played_a_letter_at_a_time():
    with pytest.raises(TypeError, match="list of turns"):
        ScriptedModel("Done.")
