"""The inputs of a form, and what is read from them."""

import pytest
from hypothesis import given

from agentd.listener.api import forms
from agentd.runtime.access import Denied
from agentd.runtime.runs.typed import read_fields
from tests.support import fuzzing


def read(field, text):
    schema = {"properties": {"x": field}}
    return read_fields(forms.workflow_fields(schema, {"x": text}), schema)


@pytest.mark.parametrize(
    ("field", "control", "text", "value"),
    [
        ({"type": "string"}, "text", "1.10", "1.10"),
        ({"type": "boolean"}, "choice", "false", False),
        ({"enum": [1, 2]}, "choice", "2", 2),
        ({"type": "array"}, "list", "eu\r\n\r\n 10 \r\n", ["eu", "10"]),
        ({"type": "array", "items": {"type": "integer"}}, "list", "1\n2", [1, 2]),
        ({"type": "array", "default": [1.5]}, "list", "2", [2]),
        ({"type": "array", "default": ["a"]}, "list", "", []),
        ({"type": "array"}, "list", '["a\\nb"]', ["a\nb"]),
        ({"type": "array", "default": [" a", 1]}, "json", "[2]", [2]),
        ({"type": "array", "items": {"type": "object"}}, "json", "[{}]", [{}]),
        ({"type": "object"}, "json", '{"a": 1}', {"a": 1}),
    ],
)
def test_an_input_has_the_control_that_suits_it(field, control, text, value):
    [only] = forms.workflow_inputs({"properties": {"x": field}})
    assert (only.control, read(field, text)) == (control, {"x": value})


@pytest.mark.parametrize(("field", "text"), [({"type": "integer"}, ""), ({"type": "array", "default": ["a"]}, "a")])
def test_an_input_that_is_left_alone_is_not_given(field, text):
    assert read(field, text) == {}


def test_what_is_required_and_has_no_default_is_marked_and_must_be_filled_in():
    schema = {"required": ["a", "b"], "properties": {"a": {"title": "Aim"}, "b": {"default": 1}, "c": {}}}
    assert [each.required for each in forms.workflow_inputs(schema)] == [True, False, False]
    with pytest.raises(Denied, match=r"required: Aim$"):
        forms.workflow_fields(schema, {"a": " "})


@given(fuzzing.SCHEMAS, fuzzing.texts("[", "]", "{", "}", '"a"', ":", ",", "yes", "null"))
def test_any_text_in_any_input_is_read_and_one_that_is_left_alone_is_not_given(field, text):
    [only] = forms.workflow_inputs({"properties": {"x": field}})
    assert read(field, only.text) == {}
    assert read(field, text).keys() <= {"x"}
