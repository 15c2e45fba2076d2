import pytest
from hypothesis import given
from jsonschema import Draft202012Validator

from agentd.base.effects import CallTool
from agentd.testing import Call
from agentd.workflow.agent.mending import mended
from tests.support import fuzzing
from tests.support.command import job
from tests.support.flows import run

NUMBER, TEXT = {"type": "integer"}, {"type": "string"}
TAGGING = {"type": "object", "properties": {"tags": {"type": "array", "items": TEXT}, "n": NUMBER}}


@pytest.mark.parametrize(
    ("value", "schema", "expected"),
    [
        ({"tags": '["a"]', "n": "5"}, TAGGING, {"tags": ["a"], "n": 5}),
        ('{"n": "5"}', TAGGING, {"n": 5}),
        (["1", 2], {"type": "array", "items": NUMBER}, [1, 2]),
        ("True", {"type": "boolean"}, True),
        ("2.5", {"type": "number"}, 2.5),
        ("null", {"anyOf": [NUMBER, {"type": "null"}]}, None),
        ("5", {"$ref": "#/$defs/count", "$defs": {"count": NUMBER}}, 5),
        (311, TEXT, "311"),
    ],
)
def test_what_the_schema_leaves_no_doubt_about_is_mended(value, schema, expected):
    assert (result := mended(value, schema), type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        ("5", {"type": ["integer", "string"]}),
        ("5", {"anyOf": [NUMBER, {}]}),
        ("null", {"type": ["string", "null"]}),
        ("5.5", NUMBER),
        ("007", NUMBER),
        ("1,000", NUMBER),
        ("yes", {"type": "boolean"}),
        ("a", {"type": "array"}),
        (1.10, TEXT),
        (True, TEXT),
        ({"other": "5"}, TAGGING),
        ("5", {"$ref": "#"}),
        ("5", {"anyOf": 7}),
    ],
)
def test_anything_else_is_left_as_it_is(value, schema):
    assert (result := mended(value, schema), type(result)) == (value, type(value))


def test_an_answer_is_mended_too():
    flow = run({"kind": "think", "prompt": "Tag.", "output_schema": TAGGING}, replies=['{"n": "5"}'])
    assert (flow.output, [each for each in flow.work if isinstance(each, CallTool)]) == ({"n": 5}, [])


def test_the_log_and_the_server_get_the_mended_arguments(agentd, model, servers):
    server = servers.stub(tools=[{"name": "tag", "inputSchema": TAGGING}])
    llm = model([Call("stub__tag", {"tags": '["a"]', "n": "5"}), "Done."])
    done = agentd.run(*job(llm, *server.flags, "--log-content"))
    assert done.events("tool.call")[0]["arguments"] == '{"tags":["a"],"n":5}'
    assert [each["arguments"] for each in server.calls] == [{"tags": ["a"], "n": 5}]


MISTYPED = fuzzing.values(words=["5", "2.5", "True", "null", '["1"]', '{"a": "1"}'])


@given(MISTYPED, fuzzing.SCHEMAS)
def test_a_value_that_fits_is_never_changed(value, schema):
    result = mended(value, schema)
    assert result == value or not Draft202012Validator(schema).is_valid(value)


@given(MISTYPED, fuzzing.values(("type", "items", "properties", "anyOf", "$ref", "a"), ["object", "array", "#", "#/a"]))
def test_under_any_schema_at_all_one_mending_is_enough(value, schema):
    once = mended(value, schema)
    assert mended(once, schema) == once
