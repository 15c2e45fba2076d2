"""Each endpoint here refuses what its provider is reported to refuse, in the words reported."""

import json
import re

import pytest

from agentd.base import wire
from agentd.base.messages import ToolResult, ToolSpec, User
from agentd.base.outcomes import Failure
from agentd.models import quirks
from agentd.testing import Call, Raw, Reply
from tests.support.models import HELLO, PICTURE, Caller, endpoint, error, round_of


def forbidden(field):
    detail = [{"type": "extra_forbidden", "loc": ["body", field], "msg": "Extra inputs are not permitted"}]
    return Raw({"object": "error", "message": {"detail": detail}}, status=422)


def has(pattern):
    return lambda request: re.search(pattern, json.dumps(request.body))


def lacks(field):
    return lambda request: any(field not in json.dumps(each) for each in request.messages if "tool_calls" in each)


CASES = {
    "new name of the limit": (
        {"max_output_tokens": 9},
        lambda request: request.body.get("max_completion_tokens") != 9 or "max_tokens" in request.body,
        error(400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
    ),
    "old name of the limit": (
        {"params": {"max_completion_tokens": 9}},
        lambda request: request.body.get("max_tokens") != 9 or "max_completion_tokens" in request.body,
        forbidden("max_completion_tokens"),
    ),
    "stream options": ({}, has("stream_options"), forbidden("stream_options")),
    "include": ({"dialect": "responses"}, has('"include"'), error(400, "Encrypted content is not supported.")),
    "cache marks": ({"dialect": "anthropic"}, has("cache_control"), forbidden("cache_control")),
    "ids": (
        {},
        has(r'id": "(?![a-zA-Z0-9]{9}")'),
        error(400, "Tool call id was x but must be a-z, with a length of 9."),
    ),
    "roles": ({}, has(r'"3"}, {"role": "user"'), error(400, "Unexpected role 'user' after role 'tool'")),
    "signatures": (
        {},
        lacks("thought_signature"),
        error(400, "Function call is missing a thought_signature in parts."),
    ),
    "reasoning wanted": ({}, lacks("reasoning_content"), error(400, "Missing `reasoning_content` field at index 2.")),
    "reasoning refused": ({}, has("reasoning_content"), error(400, "property 'reasoning_content' is unsupported")),
}


@pytest.mark.parametrize(("settings", "offends", "refusal"), CASES.values(), ids=CASES)
def test_a_quirk_costs_one_refusal_and_is_remembered_for_every_worker(model, settings, offends, refusal):
    refused = []

    def provider(request):
        if offends(request):
            return refused.append(request) or refusal
        return Reply("", [Call("add")], reasoning="Hm.")

    caller, transcript = Caller(endpoint(model(provider).url, **settings)), [*HELLO, *round_of(), User("More")]
    for _ in range(3):
        asked = caller.hire().ask(transcript).message
        transcript += [asked, ToolResult(asked.calls[0].id, "3")]
    [adapted] = caller.told(wire.Adapted)
    assert (len(refused), adapted.is_loss, caller.setbacks) == (1, False, [])


def test_openai_gets_the_new_name_of_the_limit_at_once_unless_params_say_otherwise():
    url = "https://api.openai.com/v1"
    assert list(quirks.implied_by(endpoint(url))) == [quirks.NEW_LIMIT_NAME]
    assert list(quirks.implied_by(endpoint(url, params={"max_tokens": 9}))) == []


def test_a_change_that_does_not_help_is_not_remembered(model):
    server = model([forbidden("stream_options"), forbidden("stream_options"), "ok"])
    caller = Caller(endpoint(server.url))
    assert (caller.ask().status, caller.ask().message.text, caller.told(wire.Adapted)) == ("failed", "ok", [])
    assert ["stream_options" in each.body for each in server.requests] == [True, False, True]


@pytest.mark.parametrize(
    ("dialect", "words"),
    [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("responses", "The encrypted content for item rs_1 could not be verified."),
    ],
)
def test_reasoning_that_is_no_longer_valid_is_left_out_and_later_reasoning_is_kept(model, dialect, words):
    turns = [Reply("", [Call("add")], reasoning=each) for each in ("stale", "fresh")]
    server = model([turns[0], error(400, words), turns[1], "ok"])
    caller, transcript = Caller(endpoint(server.url, dialect=dialect)), list(HELLO)
    for _ in range(3):
        asked = caller.ask(transcript).message
        transcript += [asked, *(ToolResult(call.id, "3") for call in asked.calls)]
    assert [re.findall("stale|fresh", json.dumps(each.body)) for each in server.requests] == [
        [],
        ["stale"],
        [],
        ["fresh"],
    ]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "this model does not support image input"),
        error(404, "No endpoints found that support image input"),
        error(500, "image input is not supported - hint: you may need to provide the mmproj"),
        error(400, "m is not a multimodal model"),
    ],
)
def test_an_image_that_is_refused_fails_the_call_at_once(model, refusal):
    server = model(lambda request: refusal if has("image_url")(request) else "ok")
    failure = Caller(endpoint(server.url)).ask([*HELLO, *round_of(attachments=(PICTURE,))])
    assert (failure.status, len(server.requests)) == ("failed", 1)
    assert "the model would not take the attached images" in str(failure)


THREE = [ToolSpec(name, "", {"type": "object"}) for name in ("first", "odd", "last")]


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'odd': 'x' is not valid.",
        "tools.1.custom.input_schema: JSON schema is invalid.",
        "* GenerateContentRequest.tools[0].function_declarations[1].parameters.properties[x]: missing field.",
    ],
)
def test_only_the_tool_whose_schema_is_refused_is_left_out_and_it_is_named(model, words):
    server = model(lambda request: error(400, words) if "odd" in request.tools else "ok")
    caller = Caller(endpoint(server.url))
    assert (caller.ask(tools=THREE).message.text, server.requests[1].tools) == ("ok", ["first", "last"])
    assert [(each.change, each.is_loss) for each in caller.told(wire.Adapted)] == [("the tool odd left out", True)]


def test_a_fault_that_every_tool_shares_is_not_hidden(model):
    server = model(lambda request: error(400, "tools[0].parameters is wrong") if request.tools else "ok")
    assert Caller(endpoint(server.url)).ask(tools=THREE).status == "failed"


@pytest.mark.parametrize(("bad", "is_answered"), [(8, True), (9, False)])
def test_at_most_eight_tools_are_left_out(model, bad, is_answered):
    tools = [ToolSpec(f"{'odd' if n < bad else 'fine'}{n}", "", {"type": "object"}) for n in range(30)]
    server = model(lambda request: error(400, "tools[0].parameters is wrong") if "odd" in request.tools[0] else "ok")
    outcome = Caller(endpoint(server.url)).ask(tools=tools)
    assert (not isinstance(outcome, Failure), len(server.requests[-1].tools)) == (is_answered, 22)
