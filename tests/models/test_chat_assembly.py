import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.messages import Assistant, ToolCall
from agentd.models import chat, transport
from agentd.models.dialect import Tokens
from agentd.models.lenient import loads


def assemble(*deltas, finish="stop", key="delta"):
    chunks = [loads(json.dumps({"choices": [{key: delta}]})) for delta in deltas]
    return transport.assemble(chat, [*chunks, {"choices": [{"finish_reason": finish}]}], print)[:2]


def part(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def pieces(data, text):
    """Cuts between UTF-16 units, as a server written in JavaScript may."""
    units = text.encode("utf-16-le")
    cuts = sorted(data.draw(st.lists(st.integers(0, len(units) // 2), max_size=4)))
    spans = zip([0, *cuts], [*cuts, len(units)], strict=True)
    return [units[2 * a : 2 * b].decode("utf-16-le", "surrogatepass") for a, b in spans]


@given(st.data(), st.text(), st.lists(st.text(), max_size=3), st.sampled_from(["own", "zero", "none"]))
def test_a_reply_does_not_depend_on_how_it_is_cut_into_deltas(data, text, arguments, indexing):
    deltas = [{"content": piece} for piece in pieces(data, text)]
    for place, each in enumerate(arguments):
        index = {"own": place, "zero": 0, "none": None}[indexing]
        deltas.append({"tool_calls": [part("f", id=f"c{place}", index=index)]})
        deltas += [{"tool_calls": [part(None, piece, index=index)]} for piece in pieces(data, each)]
    calls = tuple(ToolCall(f"c{place}", "f", each) for place, each in enumerate(arguments))
    assert assemble(*deltas) == (Assistant(text, calls), "whole")


@pytest.mark.parametrize(
    "parts",
    [
        [part("f", "[", index=0), part("g", "{", index=1), part("", "]", index=0), part("", "}", index=1)],
        [part("f", "[", id="a"), part("g", "{", id="b"), part("", "]", id="a"), part("", "}", id="b")],
        [part("f", "[", id="a", index=0), part("f", "]", id="a", index=0), part("g", {}, id="a", index=1)],
        [part("f", "[", id=""), part("", "]"), part("g", "{}", id="")],
    ],
    ids=["interleaved by index", "interleaved by id", "names and ids repeated", "only names"],
)
def test_streamed_calls_are_told_apart(parts):
    message, _ = assemble(*({"tool_calls": [each]} for each in parts))
    assert [(call.name, call.arguments) for call in message.calls] == [("f", "[]"), ("g", "{}")]


def test_calls_in_a_whole_message_stay_apart_even_with_one_id():
    message, _ = assemble({"tool_calls": [part("f", "1", id="0"), part("f", "2", id="0")]}, key="message")
    assert [call.arguments for call in message.calls] == ["1", "2"]


@pytest.mark.parametrize(("finish", "ending"), [("STOP", "whole"), ("length", "cut"), ("content_filter", "refused")])
def test_the_finish_reason_says_how_a_reply_ended(finish, ending):
    assert assemble({"content": "so"}, finish=finish) == (Assistant("so"), ending)


def test_a_refusal_is_not_an_answer():
    assert assemble({"refusal": "I can"}, {"refusal": "not"}) == (Assistant("I cannot"), "refused")


@pytest.mark.parametrize("counts", [(None, None), (0, 0), (-1, 5), ("1", "2"), (True, True)])
def test_usage_that_makes_no_sense_does_not_replace_usage_that_does(counts):
    chunks = [{"usage": {"prompt_tokens": sent, "completion_tokens": made}} for sent, made in ((3, 4), counts)]
    assert transport.assemble(chat, [*chunks, {"choices": [{"finish_reason": "stop"}]}], print).tokens == Tokens(3, 4)
