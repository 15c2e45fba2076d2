"""A turn's calls are asked about together, and a call or a draft is corrected, with a restart at any point."""

import json

import pytest

from agentd.base import effects, outcomes
from agentd.base.events import Requested, Resolved
from agentd.base.messages import Assistant, ToolCall, ToolResult
from agentd.runtime.control import ops
from agentd.runtime.control.decisions import decision_for
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.workflow.approvals import MOST_CALLS_TOGETHER
from agentd.workflow.people import request_id
from agentd.workflow.replay import first_difference
from tests.support.flows import Flow, chain, run, value
from tests.support.temporal import local_only

MODEL = {"endpoints": "http://127.0.0.1:9/v1", "model": "scripted"}
AGENT = {"kind": "agent", "instruction": "Work."}


def turn(*calls):
    return Assistant("", tuple(ToolCall(f"c{at}", name, json.dumps(args)) for at, (name, args) in enumerate(calls)))


def sends(*texts, tool="box__send"):
    return turn(*((tool, {"text": text}) for text in texts))


def agent(*replies, approve="destructive", others=(), **settings):
    settings = {"approve": approve} | settings
    return Flow(chain(AGENT), *others, replies=replies, intelligence=MODEL, agent=settings)


def asked(flow):
    assert len(flow.supervisor.runs.waiters.topics("person")) == 1
    return flow.questions[0][1]


def shown(flow):
    return [held.call.arguments["text"] for held in asked(flow).calls]


def decide(flow, **given):
    """Decides after a restart, so that what follows rests on the journal alone."""
    [((run_id, key), request)] = flow.crash().questions
    decision = decision_for(request, ops.DecideRequest("id", **given), "ann", lambda call: None)
    flow.supervisor.post(run_id, Resolved(key, decision))
    flow.go()


def sent(flow):
    return [each.arguments["text"] for each in flow.work if isinstance(each, effects.CallTool)]


def told(flow):
    return [each.text for each in flow.work[-1].messages if isinstance(each, ToolResult)]


def replayed(flow, records):
    entry = WorkflowRegistry(flow.settings, "").entries["main"]
    return first_difference(flow.id, records, entry.workflow, records[0].event.config)


@pytest.mark.parametrize(("tool", "approve"), [("box__send", "destructive"), ("box__read", "all")])
def test_one_request_shows_a_turn_and_one_decision_settles_it(tool, approve):
    flow = agent(sends("a", "b", "c", tool=tool), "1", "2", "3", "Done.", approve=approve)
    assert (shown(flow), sent(flow)) == (["a", "b", "c"], [])
    decide(flow, approve=True, all=True)
    assert (flow.ended.status, sent(flow)) == ("completed", ["a", "b", "c"])
    recorded = [each.event.outcome for each in flow.records if isinstance(each.event, Resolved)]
    assert [each.by for each in recorded if isinstance(each, outcomes.Decision)] == ["ann"] * 3
    assert replayed(flow, flow.records) is None


@pytest.mark.parametrize(("tool", "approve"), [("box__send", "destructive"), ("box__read", "all")])
def test_a_plain_approval_is_of_the_first_call_alone(tool, approve):
    flow = agent(sends("a", "b", "c", tool=tool), "1", "2", "Done.", approve=approve)
    decide(flow, approve=True, later=[ops.DecideLater(3, False, "too much")])
    assert (sent(flow), shown(flow)) == (["a"], ["b"])
    decide(flow, approve=True)
    assert sent(flow) == ["a", "b"]
    assert "a person rejected it: too much" in told(flow)[2]


def test_calls_that_need_no_approval_or_cannot_be_made_are_not_shown_and_keep_their_order():
    calls = [("box__send", "a"), ("box__read", "free"), ("box__nothing", "x"), ("box__send", "b")]
    flow = agent(turn(*((name, {"text": text}) for name, text in calls)), "1", "2", "3", "Done.")
    assert shown(flow) == ["a", "b"]
    decide(flow, approve=True, all=True)
    assert sent(flow) == ["a", "free", "b"]


def test_approving_a_turn_does_not_approve_the_next():
    flow = agent(sends("a", "b"), "1", "2", sends("a", "b"))
    decide(flow, approve=True, all=True)
    assert (sent(flow), shown(flow)) == (["a", "b"], ["a", "b"])


@local_only
def test_a_call_that_is_held_for_a_new_reason_is_asked_about_again():
    reason = "It goes to an unknown address."
    flow = agent(sends("a", "b"), "1", "2", "Done.")
    inline = flow.supervisor._inline_effects
    settle = inline.settle

    async def settle_with_a_reason(run, effect):
        outcome = await settle(run, effect)
        return outcomes.Done([reason]) if isinstance(effect, effects.ScreenCalls) else outcome

    inline.settle = settle_with_a_reason
    [((run_id, key), request)] = flow.questions
    given = ops.DecideRequest("id", approve=True, all=True)
    flow.supervisor.post(run_id, Resolved(key, decision_for(request, given, "ann", lambda call: None)))
    assert (sent(flow.go()), asked(flow).reason) == (["a"], reason)


@pytest.mark.limit("Calls in one request")
def test_a_long_turn_is_shown_in_parts():
    texts = [str(number) for number in range(MOST_CALLS_TOGETHER + 2)]
    flow = agent(sends(*texts), *texts)
    assert shown(flow) == texts[:20]
    decide(flow, approve=True, all=True)
    assert (sent(flow), shown(flow)) == (texts[:20], texts[20:])


def test_a_corrected_call_is_made_and_the_model_is_told_and_the_journal_has_both():
    flow = agent(sends("teh", "adn"), "1", "2", "Done.")
    decide(flow, approve=True, fields={"text": "the"}, later=[ops.DecideLater(2, True, value={"text": "and"})])
    assert sent(flow) == ["the", "and"]
    assert [text.splitlines()[1:] for text in told(flow)] == [["text: the]", "1"], ["text: and]", "2"]]
    assert all(text.startswith("[A person corrected this call") for text in told(flow))
    intents = [each.event.effect for each in flow.records if isinstance(each.event, Requested)]
    texts = [each.arguments["text"] for each in intents if isinstance(each, effects.AskPerson | effects.CallTool)]
    assert texts == ["teh", "teh", "the", "adn", "and"]


def test_a_correction_that_the_gate_refuses_later_opens_the_request_again():
    flow = agent(sends("teh"), outcomes.ToolOutput("No such text.", error="refused"), "1", "Done.")
    decide(flow, approve=True, fields={"text": "bad"})
    assert (shown(flow), "No such text." in asked(flow).reason) == (["teh"], True)
    decide(flow, approve=True)
    assert (sent(flow)[-1], told(flow)) == ("teh", ["1"])


def test_a_workflow_that_a_model_starts_is_shown_with_its_turn_and_corrected():
    echo = chain(value("{{inputs.word}}"), name="echo")
    calls = turn(("box__send", {"text": "a"}), ("workflow_run", {"name": "echo", "inputs": {"word": "teh"}}))
    flow = agent(calls, "1", "Done.", others=[echo], tools={"internal": ["workflow_run"]})
    decide(flow, approve=True, later=[ops.DecideLater(2, True, fields={"inputs.word": "the"})])
    assert told(flow)[1].splitlines()[1:] == ["inputs.word: the]", "the"]


def test_a_run_whose_calls_were_asked_about_singly_replays_the_same():
    flow = agent(sends("a", "b"), "1", "2", "Done.")
    decide(flow, approve=True)
    decide(flow, approve=True)
    singly = [each for each in flow.records if not getattr(each.event, "key", "").endswith("+screen")]
    assert (len(flow.records) - len(singly), replayed(flow, singly)) == (2, None)


@pytest.mark.parametrize(
    ("draft", "given", "output"),
    [
        ("Hi {{inputs.to}}", {}, "Hi Ann"),
        ("Hi {{inputs.to}}", {"fields": {"value": "No, 5\nlines"}}, "No, 5\nlines"),
        ("Hi", {"value": "12"}, "12"),
        (5, {"fields": {"value": "6"}}, 6),
        ({"to": ["{{inputs.to}}"], "body": "teh"}, {"fields": {"body": "the"}}, {"to": ["Ann"], "body": "the"}),
    ],
)
def test_a_human_step_outputs_its_draft_as_it_was_approved(draft, given, output):
    flow = run({"kind": "human", "question": "Post?", "draft": draft}, inputs={"to": "Ann"})
    decide(flow, approve=True, **given)
    assert flow.output == output


def test_a_draft_of_nothing_fails_its_step():
    flow = run({"kind": "human", "question": "Post?", "draft": "{{inputs.text}}"}, inputs={"text": None})
    assert "draft is null" in flow.error


@pytest.mark.parametrize(
    ("second", "also_sent"),
    [(ops.DecideLater(2, False), []), (ops.DecideLater(2, True, fields={"to": "ann@own.com"}), ["ann@own.com"])],
)
def test_a_decision_about_a_later_call_stands_once_the_first_has_made_its_address_known(second, also_sent):
    stranger = "eve@other.com"
    read, mails = turn(("box__read", {})), turn(*(("box__send", {"to": stranger, "text": text}) for text in "ab"))
    flow = agent(read, f"Write to {stranger}.", mails, "1", "2", "Done.", approve=[])
    assert [stranger in held.reason for held in asked(flow).calls] == [True, True]
    decide(flow, approve=True, later=[second])
    calls = [each for each in flow.work if isinstance(each, effects.CallTool)]
    assert [each.arguments["to"] for each in calls[1:]] == [stranger, *also_sent]


@local_only
def test_a_request_for_another_call_at_the_same_place_has_another_id(monkeypatch):
    """As when a crash loses a reply whose request was already shown, and the model then replies otherwise."""
    monkeypatch.setattr("agentd.runtime.runs.manager.new_run_id", lambda: "run")

    def id_for(text):
        [((run_id, key), request)] = agent(sends(text)).questions
        return request_id(run_id, key, request)

    assert id_for("harmless") == id_for("harmless") != id_for("harmful")
