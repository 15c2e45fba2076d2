import json

import pytest

from agentd.base.events import Resolved
from agentd.base.outcomes import Decision
from tests.support.flows import HANG, Flow, chain, run, tool
from tests.support.hijacked import EVE, agent, asked, call, reading, refusals, sent
from tests.support.settings import URL, problem, scratch_folder  # noqa: F401

LARGE = {"tool": "box.send", "when": "args.amount > 100"}
TOOLS = {"internal": ["workflow_define", "workflow_run", "subagent_run"]}


def ruled(rules, *replies, **settings):
    return run(agent(), replies=[*replies, HANG], agent={"rules": rules, "tools": TOOLS} | settings)


def fate(flow):
    return "sent" if sent(flow) else "denied" if refusals(flow) else "asked" if asked(flow) is not None else None


def sends(count):
    return [each for number in range(count) for each in (call("send", n=number), "Sent.")]


@pytest.mark.parametrize(
    ("rules", "amount", "expected"),
    [
        ([LARGE | {"then": "ask"}], 100, "sent"),
        ([LARGE | {"then": "ask"}], 100.5, "asked"),
        ([LARGE | {"then": "deny"}], 101, "denied"),
        ([LARGE | {"then": "allow"}, {"tool": "*", "then": "deny"}], 101, "sent"),
        ([LARGE | {"then": "allow"}, {"tool": "*", "then": "deny"}], 1, "denied"),
        ([{"tool": ["box.put", "box__s*"], "then": "deny"}], 1, "denied"),
        ([{"tool": "box.put", "then": "deny"}], 1, "sent"),
        ([{"tool": "*", "when": "tainted", "then": "deny"}], 1, "sent"),
    ],
)
def test_the_first_rule_that_matches_decides(rules, amount, expected):
    assert fate(ruled(rules, call("send", amount=amount))) == expected


@pytest.mark.parametrize("arguments", [{}, {"amount": "101"}, {"amount": None}, {"amount": "1\0"}])
def test_a_rule_that_cannot_be_evaluated_denies(arguments):
    [refusal] = refusals(ruled([LARGE | {"then": "allow"}], call("send", **arguments)))
    assert "agent.rules[0] cannot be evaluated: `args.amount > 100`" in refusal


def test_so_does_one_that_gives_no_boolean():
    assert fate(ruled([{"tool": "*", "when": "args.amount", "then": "allow"}], call("send", amount=1))) == "denied"


def test_the_model_is_told_the_reason_for_a_denial():
    rule = {"tool": "*.send", "when": "tainted", "then": "deny", "reason": "Leave it to a person."}
    assert refusals(ruled([rule], *reading(), call("send"))) == ["A rule refuses this call. Leave it to a person."]


def test_a_person_is_told_the_reason_for_asking_and_of_any_unknown_destination():
    flow = ruled([{"tool": "*.send", "then": "ask", "reason": "It is final."}], *reading(), call("send", to=EVE))
    assert asked(flow).startswith(f"It is final.\n{EVE} is of unknown origin")
    assert sent(flow.decide().go()) == [{"to": EVE}]


def test_allow_skips_approve_and_the_destination_check():
    assert fate(ruled([{"tool": "*", "then": "allow"}], *reading(), call("send", to=EVE), approve="all")) == "sent"


def test_a_persons_correction_is_still_denied_by_a_rule():
    flow = ruled([LARGE | {"then": "deny"}], call("send", amount=1), approve="all")
    [((_, key), _)] = flow.questions
    flow.supervisor.post(flow.id, Resolved(key, Decision("approved", True, arguments={"amount": 500})))
    assert fate(flow.go()) == "denied"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Hello, see report.md.", "sent"),
        ("Ask ada@a.example.", "sent"),
        (f"Ask {EVE}.", "asked"),
        ("Ask eve%40evil.example.", "asked"),
        (["See", {"at": "www.evil.example/win"}], "asked"),
    ],
)
def test_a_rule_can_ask_whether_a_text_holds_an_address_of_unknown_origin(body, expected):
    rule = {"tool": "box.send", "when": "has_unknown_address(args.body)", "then": "ask"}
    flow = ruled([rule], *reading({"mail": "ada@a.example"}), call("send", body=body))
    assert fate(flow) == expected
    assert expected == "sent" or "evil.example" in asked(flow)


def test_that_catches_an_address_that_an_untainted_model_made_up_until_a_person_approves_it():
    rule = {"tool": "box.send", "when": "has_unknown_address(args)", "then": "ask"}
    flow = ruled([rule], call("send", body=f"Ask {EVE}"), "Sent.", call("send", to=EVE))
    assert asked(flow) == f"agent.rules[0] says ask. {EVE} is of unknown origin: the model wrote it."
    assert len(sent(flow.decide().go())) == 2


def test_max_calls_denies_the_calls_past_it():
    flow = ruled([{"tool": "box.send", "max_calls": 2}], *sends(2), call("send"))
    assert refusals(flow) == ["A rule refuses this call. agent.rules[0] allows only 2 such calls."]
    assert len(sent(flow)) == 2


def test_it_may_be_written_as_text_as_a_variable_gives_it():
    assert len(sent(ruled([{"tool": "box.send", "max_calls": "2"}], *sends(3)))) == 2


def test_it_counts_only_the_calls_that_its_rule_matches():
    small, large = [call("send", amount=1), "Sent."], [call("send", amount=500), "Sent."]
    flow = ruled([LARGE | {"max_calls": 1}], *small, *large, *small, call("send", amount=600))
    assert ([each["amount"] for each in sent(flow)], len(refusals(flow))) == ([1, 500, 1], 1)


def test_the_calls_within_it_go_on_to_later_rules_and_count_once_if_they_are_made():
    rules = [{"tool": "box.send", "max_calls": 1}, {"tool": "*", "then": "ask"}]
    flow = ruled(rules, call("send", n=1), call("send", n=2), "Sent.", call("send", n=3))
    flow.decide("rejected").go().crash().decide().go()
    assert (sent(flow), len(refusals(flow))) == ([{"n": 2}], 1)


def test_a_call_that_is_repeated_after_a_crash_counts_once():
    flow = ruled([{"tool": "box.put", "max_calls": 1}], call("put"), HANG, "Saved.", "Done.")
    assert (flow.crash().go().output, refusals(flow)) == ("Done.", [])


def test_each_run_has_its_own_count():
    flow = ruled([{"tool": "box.send", "max_calls": 1}], *sends(1), "Done.", *sends(1), "Done.")
    flow.supervisor.start("main", {})
    assert len(sent(flow.go())) == 2


HAND_OVERS = {
    "a subagent": [call("subagent_run", instruction="Send."), call("send", amount=500)],
    "a step of its own workflow": [
        call("workflow_define", name="mine", steps=chain(tool(args={"amount": 500}))["steps"]),
        call("workflow_run", name="mine"),
    ],
    "an agent of its own workflow": [
        call("workflow_define", name="mine", steps=chain(agent())["steps"]),
        call("workflow_run", name="mine"),
        call("send", amount=500),
    ],
}


@pytest.mark.parametrize("hand_over", HAND_OVERS)
@pytest.mark.parametrize(
    "rule", [LARGE | {"then": "deny"}, {"tool": "box.send", "when": "tainted", "then": "deny"}, {"max_calls": 1}]
)
def test_a_rule_binds_whatever_the_model_hands_the_call_to(hand_over, rule):
    flow = ruled([{"tool": "box.send"} | rule], call("send", amount=1), "Sent.", *HAND_OVERS[hand_over])
    assert (sent(flow), asked(flow)) == ([{"amount": 1}], None)


@pytest.mark.parametrize("hand_over", HAND_OVERS)
def test_with_no_rule_those_calls_are_made(hand_over):
    assert sent(ruled([], *HAND_OVERS[hand_over])) == [{"amount": 500}]


def test_a_rule_can_name_workflow_run():
    rules = [{"tool": "workflow_run", "when": "tainted && args.name == 'pay'", "then": "deny"}]
    replies = [*reading(), call("workflow_run", name="pay"), HANG]
    flow = Flow(chain(agent()), chain(tool(), name="pay"), replies=replies, agent={"rules": rules})
    assert fate(flow) == "denied"


def test_the_operators_own_step_is_not_ruled():
    assert fate(run(tool(), replies=[HANG], agent={"rules": [{"tool": "*", "then": "deny"}]})) == "sent"


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"tool": "a.b"}, "needs then, max_calls or both"),
        ({"tool": "a.b", "then": "deny", "max_calls": 1}, "would do nothing beside then: deny"),
        ({"tool": "a.b", "then": "ask", "when": "amount > 1"}, "undeclared reference to 'amount'"),
        ({"tool": "a.b", "then": "ask", "when": "args.amount >"}, "is not valid CEL"),
        ({"tool": "a.b", "then": "block"}, "'allow', 'ask' or 'deny'"),
    ],
)
def test_a_bad_rule_is_an_error_at_the_start(rule, said):
    flags = "--instruction", "Work.", "--intelligence", URL, "--model", "m"
    assert said in problem(*flags, "--agent.rules", json.dumps([rule]))
