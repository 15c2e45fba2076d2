import pytest

from agentd.base.effects import AskPerson
from agentd.runtime.answers import decision

FIELDS = {"size": {"type": "integer", "default": 3}, "note": {"type": "string"}, "rush": {"default": False}}
FORM = {"type": "object", "properties": FIELDS, "required": ["size"]}


@pytest.mark.parametrize(
    ("value", "answer"),
    [(None, {"size": 3, "rush": False}), ('{"size": 5, "note": "x"}', {"size": 5, "note": "x", "rush": False})],
)
def test_a_forms_missing_fields_take_their_defaults(value, answer):
    assert decision("id", AskPerson("Which?", 0, FORM), True, value, "", "me").value == answer
