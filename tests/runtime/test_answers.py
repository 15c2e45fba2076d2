import pytest

from agentd.base.effects import AskPerson
from agentd.runtime.access import Denied
from agentd.runtime.answers import decision, read_line

FIELDS = {"size": {"type": "integer", "default": 3}, "note": {"type": "string"}, "rush": {"default": False}}
FORM = {"type": "object", "properties": FIELDS, "required": ["size"]}


@pytest.mark.parametrize(
    ("value", "answer"),
    [(None, {"size": 3, "rush": False}), ('{"size": 5, "note": "x"}', {"size": 5, "note": "x", "rush": False})],
)
def test_a_forms_missing_fields_take_their_defaults(value, answer):
    assert decision("id", AskPerson("Which?", 0, FORM), True, value, "", "me").value == answer


@pytest.mark.parametrize("fields", [None, 5])
def test_a_servers_broken_form_refuses_the_answer_and_nothing_worse(fields):
    with pytest.raises(Denied, match="cannot be used"):
        decision("id", AskPerson("Which?", 0, {"type": "object", "properties": fields}), None, "{}", "", "me")


@pytest.mark.parametrize(
    ("tool", "line", "read"),
    [
        (None, "No.", {"approve": False, "reason": ""}),
        (None, "no!", {"approve": False, "reason": ""}),
        (None, "Yes.", {"approve": True}),
        (None, "no more than 5", {"value": "no more than 5"}),
        ("bank.pay", "Yes!", {"approve": True}),
        ("bank.pay", "yes?", {"approve": False, "reason": "yes?"}),
        ("bank.pay", "yes, but less", {"approve": False, "reason": "yes, but less"}),
        ("bank.pay", "No, it is paid.", {"approve": False, "reason": "it is paid."}),
    ],
)
def test_a_plain_yes_or_no_may_be_punctuated(tool, line, read):
    assert read_line({"id": "id", "tool": tool, "schema": None}, line) == {"id": "id", **read}
