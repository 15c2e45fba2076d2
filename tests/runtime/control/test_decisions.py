import pytest

from agentd.base.effects import AskPerson, CallPeer, CallTool, HeldCall
from agentd.base.outcomes import Correction
from agentd.runtime.access import Denied
from agentd.runtime.control.decisions import decision_for
from agentd.runtime.control.ops import DecideLater, DecideRequest

ARGUMENTS = {"body": "teh", "count": 1, "to": ["a@x"], "edits": [{"new": "x"}], "a.b": "odd"}
SCHEMA = {"properties": {"body": {"type": "string", "maxLength": 9}, "count": {"type": "integer"}, "cc": {}}}
HELD = HeldCall("1.1", CallTool("box", "send", ARGUMENTS, "key", chosen=True), SCHEMA)
LATER = HeldCall("1.2", CallPeer("desk", "send", "key2", ({"text": "Help."},), chosen=True))
REQUEST = AskPerson("Allow?", 0, tool="box.send", arguments=ARGUMENTS, calls=(HELD, LATER))


def decide(request=REQUEST, **given):
    def objection(call):
        return "Not to them." if "bad@x" in str(call) else None

    return decision_for(request, DecideRequest("id", **{"approve": True} | given), "ann", objection)


@pytest.mark.parametrize(
    ("fields", "changed"),
    [
        ({"body": "1.10"}, {"body": "1.10"}),
        ({"body": ""}, {"body": ""}),
        ({"count": "2"}, {"count": 2}),
        ({"to": '["a@x", "b@x"]'}, {"to": ["a@x", "b@x"]}),
        ({"edits.0.new": "true"}, {"edits": [{"new": "true"}]}),
        ({"edits": "[]"}, {"edits": []}),
        ({'"a.b"': "even"}, {"a.b": "even"}),
        ({"cc": "c@x"}, {"cc": "c@x"}),
    ],
)
def test_a_field_keeps_its_type_and_the_others_stay(fields, changed):
    assert decide(fields=fields).arguments == ARGUMENTS | changed
    assert ARGUMENTS["edits"] == [{"new": "x"}]


def test_whole_arguments_can_leave_one_out():
    decision = decide(value={name: each for name, each in ARGUMENTS.items() if name != "count"})
    assert decision.corrections == (Correction("count", "1", None),)


@pytest.mark.parametrize("given", [{"fields": {"body": "teh"}}, {"fields": {}}, {"value": ARGUMENTS}])
def test_a_correction_that_changes_nothing_is_a_plain_approval(given):
    assert decide(**given) == decide()


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({"fields": {"bdy": "the"}}, "no field 'bdy'. Did you mean 'body'"),
        ({"fields": {"body": "far too long"}}, "does not fit the tool.*body: 'far too long' is too long"),
        ({"fields": {"count": "many"}}, "does not fit the tool.*count"),
        ({"fields": {"to": "b@x"}}, 'write it as JSON, like ."a@x"'),
        ({"fields": {"to": '["bad@x"]'}}, "would be refused.*Not to them"),
        ({"fields": {"edits": "[]", "edits.0.new": "y"}}, "part of another field"),
        ({"fields": {"to": "[" * 100 + "]" * 100}}, "nested more than"),
        ({"value": "the"}, "must be a JSON object"),
        ({"value": {}, "fields": {}}, "either a value or fields"),
        ({"approve": None, "fields": {"body": "the"}}, "is an approval"),
        ({"later": [DecideLater(2, True, fields={"peer": "other"})]}, "call 2: .*'desk' was expected"),
        ({"later": [DecideLater(2, True, value={"peer": "desk"})]}, "call 2: .*'objective' is a required"),
        ({"later": [DecideLater(1, True)]}, "no later call 1"),
        ({"later": [DecideLater(3, True)]}, "no later call 3. It has 2 calls"),
        ({"later": [DecideLater(2, True), DecideLater(2, False)]}, "one call twice"),
    ],
)
def test_a_bad_correction_decides_nothing_and_says_why(given, why):
    with pytest.raises(Denied, match=why):
        decide(**given)


def test_a_call_in_doubt_can_only_be_repeated_as_it_was():
    with pytest.raises(Denied, match="cannot be corrected"):
        decide(AskPerson("Again?", 0, tool="box.send", arguments=ARGUMENTS), fields={"body": "the"})


@pytest.mark.parametrize("schema", [None, {"type": "object", "default": {"body": "teh"}}, {"properties": {"body": {}}}])
def test_a_misspelt_field_does_not_grant_a_confirmation(schema):
    with pytest.raises(Denied, match="no field 'bdy'"):
        decide(AskPerson("Post?", 0, schema), fields={"bdy": "the"})


def test_all_gives_the_later_calls_the_same_verdict_and_reason_but_not_the_correction():
    assert decide(all=True, fields={"body": "the"}).later["1.2"].arguments is None
    later = decide(approve=False, reason="No.", all=True).later["1.2"]
    assert (later.verdict, later.reason, later.by) == ("rejected", "No.", "ann")
