"""Replies in every dialect, damaged in every place."""

import copy
import json
from itertools import product

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.base.messages import Assistant, ToolResult, User
from agentd.models.client import DIALECTS
from agentd.models.encoder import Encoder
from agentd.models.errors import ModelError
from agentd.models.late_tools import LateTools, Layout
from agentd.models.transport import assemble
from agentd.testing import Call, Reply, server

REPLY = Reply("So", [Call("add", {"a": 1})], reasoning="Hm.")
DETAILS = {"reasoning_details": [{"type": "reasoning.text", "text": "a", "index": 0}], "extra_content": {"a": "b"}}
ANYTHING = st.recursive(
    st.sampled_from([None, True, 0, -1, 1.5, 10**30, float("nan"), "", "x", "\ud83d", "text", "tool_use", "message"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "type", "\ud83d"]), inner),
    max_leaves=3,
)


def converse_events(streams):
    thought, use = {"text": "Hm.", "signature": "s"}, {"toolUseId": "a", "name": "add"}
    stop, usage = {"stopReason": "tool_use"}, {"usage": {"inputTokens": 1, "outputTokens": 1}}
    if not streams:
        blocks = [{"reasoningContent": {"reasoningText": thought}}, {"text": "So"}, {"toolUse": use | {"input": {}}}]
        return [{"output": {"message": {"content": blocks}}} | stop | usage]
    deltas = [{"reasoningContent": thought}, {"reasoningContent": {"redactedContent": "YQ=="}}, {"text": "So"}]
    return [
        {"contentBlockStart": {"contentBlockIndex": 3, "start": {"toolUse": use}}},
        *(
            {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}
            for index, delta in enumerate([*deltas, {"toolUse": {"input": '{"a": 1}'}}])
        ),
        {"messageStop": stop},
        {"metadata": usage},
    ]


def events_of(dialect, streams):
    if dialect == "bedrock":
        return converse_events(streams)
    body = server._RENDER[dialect](REPLY, {"stream": streams, "stream_options": {"include_usage": True}}).body
    if not streams:
        return [body]
    events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith("data: {")]
    return [{"choices": [{"delta": DETAILS}]}, *events] if dialect == "openai" else events


def places(holder):
    for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        yield holder, key
        if isinstance(value, dict | list):
            yield from places(value)


def check(dialect, events):
    """Gives a reply that can be stored and sent back, or an error that can be told."""
    shown = []
    try:
        outcome = assemble(DIALECTS[dialect], events, shown.append).message
    except ModelError as error:
        outcome = str(error)
    assert all(isinstance(each, str) for each in shown)
    stored = msgspec.json.decode(msgspec.json.encode(outcome), type=type(outcome))
    if isinstance(stored, Assistant):
        results = [ToolResult(call.id, "3") for call in stored.calls]
        Encoder(DIALECTS[dialect], "", {}, LateTools()).items([User("Hi"), stored, *results], Layout("listed", ()))
    return stored


@pytest.mark.parametrize(("dialect", "streams"), list(product(DIALECTS, [True, False])))
@settings(max_examples=20)
@given(value=ANYTHING)
def test_any_value_in_any_place_gives_a_reply_or_an_error(dialect, streams, value):
    events = copy.deepcopy(events_of(dialect, streams))
    for holder, key in list(places(events)):
        holder[key], real = value, holder[key]
        check(dialect, events)
        holder[key] = real


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_stream_that_stops_anywhere_gives_the_whole_reply_or_an_error(dialect):
    events = events_of(dialect, True)
    outcomes = [check(dialect, events[:length]) for length in range(len(events) + 1)]
    assert all(isinstance(each, str) or each == outcomes[-1] for each in outcomes)
    assert (outcomes[-1].text, outcomes[-1].calls[0].arguments) == ("So", '{"a": 1}')
