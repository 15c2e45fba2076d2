"""What a person's words decide, for each kind of request."""

import pytest

from agentd.base.effects import AskPerson
from agentd.base.outcomes import Decision
from agentd.runtime.access import Denied
from agentd.runtime.runs.answers import from_arguments, from_text, hint_for, kind_of
from agentd.workflow.people import ANY_ANSWER

TEXT = {"type": "string"}
DRAFT = {"type": "string", "default": "Dear Ada"}
COUNT = {"type": "integer", "default": 3}
FIELDS = {"size": COUNT, "note": TEXT, "rush": {"default": False}}


def form(*required, **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def question(schema=None):
    return AskPerson("Spend 115?", 0, schema)


APPROVAL = AskPerson("Allow bank.pay?", 0, tool="bank.pay")
CONFIRMATIONS = [None, {}, DRAFT, COUNT, form(), form(note=TEXT), form("text", text=DRAFT), form("size", **FIELDS)]
each_confirmation = pytest.mark.parametrize("schema", CONFIRMATIONS, ids=str)
REFUSALS = {
    "no": "",
    " N. ": "",
    "false": "",
    "Nope!": "",
    "no, too expensive": "too expensive",
    "No, don't": "don't",
    "no\nnot today": "not today",
    "Don\u2019t": "Don\u2019t",
    "stop that": "stop that",
}
UNCLEAR = ["too expensive", "yes?", "yes, but less", "yes no", "yesterday", "nein", "ok", "yes=", '{"approve": false}']


@pytest.mark.parametrize("schema", [ANY_ANSWER, TEXT, {"type": "boolean"}, {"enum": ["a"]}, form("a", a=TEXT)], ids=str)
def test_a_question_that_needs_a_value_is_open(schema):
    assert kind_of(question(schema)) == "open"


@each_confirmation
def test_a_refusal_rejects_a_confirmation_with_its_reason(schema):
    assert kind_of(question(schema)) == "confirmation"
    for text, reason in REFUSALS.items():
        rejected = Decision("rejected", reason=reason)
        assert from_text("id", question(schema), text) == rejected
        assert from_arguments("id", question(schema), None, text) == rejected


@each_confirmation
def test_unclear_words_leave_a_confirmation_open(schema):
    for text in UNCLEAR:
        with pytest.raises(Denied):
            from_text("id", question(schema), text)


@pytest.mark.parametrize("value", [0, "", [], {"approve": False}])
def test_a_bare_value_does_not_confirm(value):
    with pytest.raises(Denied, match="neither yes nor no"):
        from_arguments("id", question(), None, value)


@pytest.mark.parametrize("value", [False, "no, too expensive"])
def test_an_approval_whose_value_refuses_decides_nothing(value):
    with pytest.raises(Denied, match="its value refuses"):
        from_arguments("id", question(), True, value)


@pytest.mark.parametrize("text", [*REFUSALS, *UNCLEAR, "yes=5"])
def test_all_but_a_yes_rejects_a_call(text):
    assert from_text("id", APPROVAL, text) == Decision("rejected", reason=REFUSALS.get(text, text))


@pytest.mark.parametrize("text", ["y", " Yes. ", "YES!", "true"])
def test_a_clear_yes_approves(text):
    assert from_text("id", APPROVAL, text) == from_text("id", question(), text) == Decision("approved", True)


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (None, "yes=1.10", "1.10"),
        (DRAFT, "yes", "Dear Ada"),
        (DRAFT, "yes=No thanks, Ada", "No thanks, Ada"),
        (COUNT, "yes", 3),
        (form(rush={"type": "boolean", "default": False}), "true", {"rush": True}),
        (COUNT, "5", 5),
        ({"enum": ["yes", "no"], "default": "no"}, "yes", "yes"),
        (form(note=TEXT), "yes=1.10", {"note": "1.10"}),
        (form("size", **FIELDS), "yes", {"size": 3, "rush": False}),
        (form("size", **FIELDS), '{"size": 5, "note": "x"}', {"size": 5, "note": "x", "rush": False}),
    ],
)
def test_a_confirmation_gives_its_defaults_or_the_value_in_their_place(schema, text, value):
    assert from_text("id", question(schema), text) == Decision("approved", value)


@pytest.mark.parametrize("schema", [ANY_ANSWER, TEXT, {"type": ["number", "string"]}], ids=str)
@pytest.mark.parametrize("text", ["1.10", "1e3", "null", "true", "no", '"quoted"', "[1]", "no more than 5"])
def test_the_answer_to_an_open_question_stays_as_typed(schema, text):
    assert from_text("id", question(schema), text) == Decision("approved", text)
    assert from_arguments("id", question(schema), None, text) == Decision("approved", text)


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "number"}, "1.10", 1.1),
        ({"type": "boolean"}, "No.", False),
        ({"type": "array"}, "[1]", [1]),
        ({"enum": ["1.10", 1.1]}, "1.10", "1.10"),
        (form("v", v=TEXT), "1.10", {"v": "1.10"}),
        (form("v", v={"$ref": "#/$defs/n"}) | {"$defs": {"n": {"type": "integer"}}}, "7", {"v": 7}),
    ],
)
def test_a_schema_says_how_words_are_read(schema, text, value):
    assert from_text("id", question(schema), text).value == value


def test_a_default_that_does_not_fit_is_not_approved():
    with pytest.raises(Denied, match="its defaults do not fit"):
        from_text("id", question({"type": "integer", "default": "many"}), "yes")


@pytest.mark.parametrize("fields", [None, 5])
def test_a_servers_broken_form_refuses_the_answer_and_nothing_worse(fields):
    with pytest.raises(Denied, match="cannot be used"):
        from_arguments("id", question({"type": "object", "properties": fields}), None, "{}")


@pytest.mark.parametrize(
    ("schema", "hint"),
    [
        (None, "Answer yes, or no and a reason."),
        (DRAFT, "Yes gives: Dear Ada\n"),
        (ANY_ANSWER, "Answer in your own words."),
        ({"type": "integer"}, 'The answer must fit {"type":"integer"}'),
    ],
)
def test_the_hint_says_what_to_type(schema, hint):
    assert hint in hint_for(question(schema))
