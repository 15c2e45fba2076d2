"""Each request of an agent starts with all of the one before it, so that the provider's cache applies."""

import json
from itertools import count, pairwise

import pytest

from agentd.base import effects, outcomes
from agentd.base.messages import Assistant, System, ToolCall, ToolResult, ToolSpec, User, weight
from agentd.workflow.agent.compaction import Reduction
from agentd.workflow.agent.offer import Offer, note_of_changes, spec_of
from agentd.workflow.agent.pager import ResultPager
from tests.support import flows, world
from tests.support.models import DIALECTS, Caller, endpoint

NUMBERS = count()
FEW = {"tools": {"search_threshold": 2}}
DEFINING = {"tools": {"internal": ["workflow_define", "workflow_run"]}}
MANUAL = {"go": {"kind": "manual"}, "end": {"kind": "finish", "depends_on": "go"}}
DOWN = outcomes.Failure("failed", "the model is down")


def call(tool, **arguments):
    return Assistant("", (ToolCall(f"call{next(NUMBERS):05}", tool, json.dumps(arguments)),))


STORIES = {
    "a large result": ({}, [call("box__read"), "x" * 10**5, call("result_read", id="1.1"), "Done."]),
    "searches": (FEW, [call("tool_search", query="read"), call("tool_search", query="put"), "Done."]),
    "a call by name": (FEW, [call("box__read"), "text", "Done."]),
    "a new workflow": (
        DEFINING,
        [call("workflow_define", name="w", steps=MANUAL), call("workflow_run", name="w"), "."],
    ),
    "a warm subagent": ({}, [call("subagent_run", instruction="Wait.", mode="warm"), "Ready.", "Done."]),
    "a retry": (FEW, [call("tool_search", query="read"), DOWN, call("box__read"), "text", "Done."]),
    "a crash": (FEW, [call("tool_search", query="read"), flows.HANG, call("box__read"), "text", "Done."]),
}


@pytest.fixture
def prompts(monkeypatch):
    """The transcript and the tools of each model call of the top agent."""
    seen, settle = [], world.Supervisor.settle

    def watched(supervisor):
        for run, key, effect in settle(supervisor):
            if isinstance(effect, effects.AskModel) and "@" not in key:
                step = run.node(key).parent
                seen.append((list(step.transcript), step.tools))
            yield run, key, effect

    monkeypatch.setattr(world.Supervisor, "settle", watched)
    return seen


def play(agent, replies):
    step = {"kind": "agent", "instruction": "Work.", "retry": {"max": 1}}
    return flows.Flow(flows.chain(step), replies=replies, agent=agent).after(1).crash().go()


def without_marks(value):
    return json.dumps(value).replace(', "cache_control": {"type": "ephemeral"}', "")


@pytest.mark.parametrize("story", STORIES)
def test_a_request_only_ever_adds_to_the_one_before(model, prompts, story):
    assert play(*STORIES[story]).output
    assert len(prompts) > 1
    for dialect in DIALECTS:
        server = model(["ok"] * len(prompts))
        caller = Caller(endpoint(server.url, dialect=dialect, max_output_tokens=99, context_window=10**6))
        for transcript, tools in prompts:
            caller.hire().ask(transcript, tools)
        for before, after in pairwise(server.requests):
            starts = [each.body | {"messages": 0, "input": 0} for each in (before, after)]
            assert json.dumps(starts[0]) == json.dumps(starts[1])
            assert without_marks(after.messages[: len(before.messages)]) == without_marks(before.messages)


@pytest.mark.parametrize("arguments", [{"key": 1}, '{"key": 1}'])
def test_a_call_through_tool_run_is_the_call_that_it_holds(arguments):
    played = play(FEW, [call("tool_run", name="box__read", arguments=arguments), "text", "Done."])
    assert (played.work[1].tool, played.work[1].arguments) == ("read", {"key": 1})


def test_a_call_through_tool_run_still_needs_its_approval():
    played = play(FEW | {"approve": ["box.send"]}, [call("tool_run", name="box__send", arguments={})])
    assert [request.tool for _, request in played.questions] == ["box.send"]


@pytest.mark.parametrize(
    ("agent", "made", "refusal"),
    [
        (FEW, call("tool_run", name="box__nothing", arguments={}), "no tool named 'box__nothing'"),
        (FEW, call("tool_run", name="box__read", key=1), "its arguments as an object"),
        (FEW, call("tool_run", name="tool_run", arguments={}), "the name of another tool"),
        (FEW, call("tool_run", name="box__read", arguments=[1]), "must be a JSON object"),
        ({}, call("tool_run", name="box__read", arguments={}), "no tool named 'tool_run'"),
        (DEFINING, call("workflow_run", name="main"), "no workflow named 'main'"),
    ],
)
def test_a_call_that_names_nothing_usable_is_refused(prompts, agent, made, refusal):
    play(agent, [made, "Done."])
    assert refusal in prompts[-1][0][-1].text


@pytest.mark.parametrize(("schema", "is_replaced"), [({}, False), ({"required": ["n"]}, True)])
def test_a_listed_tool_is_replaced_for_other_arguments_and_not_for_other_words(schema, is_replaced):
    old, new = outcomes.Tool("box", "t", "Old words.", {}), outcomes.Tool("box", "t", "New words.", schema)
    offer = Offer(t=spec_of("t", old))
    assert offer.include(spec_of("t", new)) == is_replaced
    note = note_of_changes({"t": old}, {"t": new}, offer)
    assert ("New words." in offer["t"].description, "New words." in note) == (is_replaced, not is_replaced)


def test_compaction_drops_old_found_tools_and_says_how_to_get_them_back():
    found = ToolResult("c1", "", tools=(ToolSpec("wordy", "words " * 2000, {}),))
    messages = [
        System("Be good."),
        User("The task."),
        call("tool_search"),
        found,
        call("sleep"),
        ToolResult("c2", "ok"),
    ]
    tokens = sum(map(weight, messages)) // 4
    [shrunk] = Reduction(
        messages, [1], 0, outcomes.Overflow(tokens, tokens // 2), 1, ResultPager(2**16, True)
    ).shrunk.values()
    assert (shrunk.tools, "search again" in shrunk.text) == ((), True)
