import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base import events
from agentd.base.effects import AskModel
from agentd.base.messages import Assistant, Attachment, System, ToolCall, ToolResult, User, weight
from agentd.base.outcomes import Failure, Overflow
from agentd.models import chat
from agentd.models.encoder import Encoder
from agentd.models.late_tools import LateTools, Layout
from agentd.testing import Call, Hang, Reply
from agentd.workflow.agent.compaction import HEADING, Reduction
from agentd.workflow.agent.pager import ResultPager
from agentd.workflow.state import Run
from tests.support.command import eventually, job, text_of
from tests.support.flows import HANG, run
from tests.support.listening import answer_of
from tests.support.windows import has_summary, wants_summary, windowed

pytest_plugins = ["tests.support.listening"]

AGENT = {"kind": "agent", "instruction": "Work."}
FULL = Overflow(tokens=1000, room=900, refused=True)


def rounds(number, result="r" * 50, arguments=50):
    """Replies for a flow: a call, and its result."""
    for each in range(number):
        yield Assistant("", (ToolCall(f"c{each}", "box__read", json.dumps({"n": each, "pad": "a" * arguments})),))
        yield result


def transcript(flow):
    return Run.fold(flow.id, flow.records).node("s1").transcript


def compactions(flow):
    return [(e.shrunk, e.summarised) for e in (r.event for r in flow.records) if isinstance(e, events.Compacted)]


def test_old_results_are_shrunk_first_and_can_still_be_read():
    read = Assistant("", (ToolCall("r", "result_read", '{"id": "c0", "offset": 4990}'),))
    flow = run(AGENT, replies=[*rounds(4, "x" * 5000 + "middle" + "y" * 5000), FULL, read, HANG])
    first, *_, latest, page = (each.text for each in transcript(flow) if isinstance(each, ToolResult))
    assert (compactions(flow), len(first) < 500, "middle" in latest) == ([(3, 0)], True, True)
    assert ('result_read with {"id": "c0"' in first, "middle" in page) == (True, True)


def test_then_whole_rounds_are_summarised_and_the_instruction_stays():
    flow = run(AGENT, replies=[*rounds(40), FULL, "Read forty.", HANG])
    _, task, summary, *rest = transcript(flow)
    assert (task.text, summary) == ("Work.", User(f"{HEADING}Read forty."))
    assert (type(rest[0]), rest[-1].call_id, compactions(flow)) == (Assistant, "c39", [(0, 80 - len(rest))])
    assert all(words in flow.work[-2].messages[0].text for words in ("Work.", 'box__read {"n": 0'))


def test_a_round_of_more_calls_than_can_fit_is_summarised_whole():
    calls = tuple(ToolCall(f"c{each}", "box__read", json.dumps({"n": each})) for each in range(60))
    flow = run(AGENT, replies=[Assistant("", calls), *["r" * 1000] * 60, Overflow(16_000, 3000), "Read sixty.", HANG])
    assert [each.text for each in transcript(flow)[1:]] == ["Work.", f"{HEADING}Read sixty."]


def test_the_next_summary_is_made_from_the_last():
    flow = run(AGENT, replies=[*rounds(40), FULL, "The first.", *rounds(40), FULL, "The second.", HANG])
    assert "So far: The first." in flow.work[-2].messages[0].text
    assert [each.text for each in transcript(flow) if HEADING in each.text] == [f"{HEADING}The second."]


def test_a_summary_request_that_overflows_is_made_again_on_less():
    flow = run(AGENT, replies=[*rounds(40, arguments=300), FULL, FULL, "Short.", "Done."])
    first, second = (len(each.messages[0].text) for each in flow.work[-3:-1])
    assert (flow.output, second < first * 0.6) == ("Done.", True)


def test_without_a_summary_the_run_fails_rather_than_forget():
    assert "gave no summary" in run(AGENT, replies=[*rounds(40), FULL, "", " ", ""]).error


def test_compaction_is_tried_a_bounded_number_of_times():
    flow = run(AGENT, replies=[*rounds(40), *[FULL, "Summary."] * 3, Failure("failed", "too long")])
    asks = [each.on_overflow for each in flow.work[80:] if not each.messages]
    assert (asks, flow.error.endswith("too long")) == (["report", "report", "fail"], True)


def test_a_long_instruction_alone_is_sent_as_it_is():
    flow = run(AGENT, replies=[Overflow(1000, 900), *rounds(1), Overflow(1000, 900), "Done."])
    assert (flow.output, flow.ended.steps, flow.work[1]) == ("Done.", 2, AskModel((), on_overflow="report"))


def test_a_warm_subagent_keeps_its_task_and_its_latest_message():
    def told(text):
        return {"kind": "subagent", "to": "{{steps.s1.output.id}}", "instruction": text}

    steps = AGENT | {"kind": "subagent", "mode": "warm"}, told("Second."), told("Third.")
    flow = run(*steps, replies=["One.", "Two.", *[*rounds(40), FULL, "Summary."] * 2, HANG])
    [helper] = (each for each in Run.fold(flow.id, flow.records).root.children.values() if each.is_warm)
    assert [each.text for each in helper.transcript if isinstance(each, User)] == [
        "Work.",
        "Third.",
        f"{HEADING}Summary.",
    ]


def test_a_crash_after_a_compaction_repeats_none_of_it():
    replies = [*rounds(40), FULL, "Summary.", *rounds(2), HANG, HANG]
    before = transcript(flow := run(AGENT, replies=replies))
    assert (transcript(flow.crash().go()), len(compactions(flow)), len(flow.work)) == (before, 1, len(replies))


SIZES = st.sampled_from([0, 30, 600, 5000, 60_000])
ROUNDS = st.lists(st.tuples(SIZES, st.lists(st.tuples(SIZES, st.booleans()), max_size=3)), max_size=12)


@given(ROUNDS, ROUNDS, st.integers(500, 20_000), st.booleans(), st.integers(1, 3))
def test_any_transcript_comes_out_paired_with_its_instruction_and_within_the_room(before, after, room, refused, number):
    def spelt(spec, label):
        for at, (size, results) in enumerate(spec):
            ids = [f"{label}{at}.{place}" for place in range(len(results))]
            yield Assistant("é" * size, tuple(ToolCall(each, "f", "{}") for each in ids))
            for each, (length, has_image) in zip(ids, results, strict=True):
                yield ToolResult(each, "é" * length, attachments=(Attachment("image/png", "AAAA"),) * has_image)
            yield from [] if results else [User("Go on.")]

    task = User("The task.")
    messages = [System("Be good."), User("Earlier."), *spelt(before, "b"), task, *spelt(after, "a")]
    tokens = sum(map(weight, messages)) // 4
    plan = Reduction(
        messages,
        [messages.index(task)],
        0,
        Overflow(tokens, min(room, tokens), refused),
        number,
        ResultPager(2**16, True),
    )
    result = [messages[it] if isinstance(it, int) else it for it in plan.transcript([User("Summary.")])]
    Encoder(chat, "", {}, LateTools()).items(result, Layout("listed", ()))
    assert (result[0], result.count(task), isinstance(result[-1], Assistant)) == (messages[0], 1, False)
    assert sum(map(weight, result)) // 4 <= max(room, 1000)


class Counter:
    """Writes each number once. It knows where it is only from what it is sent."""

    def __init__(self, turns, hangs_at=None):
        self.turns, self.hangs_at, self.summaries = turns, hangs_at, 0

    def __call__(self, request):
        done = max(map(int, re.findall(r"number (\d+)", json.dumps(request.messages))), default=0)
        if wants_summary(request):
            self.summaries += 1
            return Hang() if self.summaries == self.hangs_at else Reply(f"It has got to number {done}.")
        assert request.messages[1]["content"].startswith("Do the task.")
        if done == self.turns:
            return Reply("All written.")
        calls = [Call("stub__write", {"text": f"number {done + 1} " + "lorem " * 100})]
        return Reply("", calls + [Call("stub__echo", {"text": "ipsum ", "times": 30_000})] * (done % 50 == 7))


@pytest.mark.slow
@pytest.mark.parametrize(("turns", "window"), [(40, 3000), (500, 16_000)])
def test_a_long_run_in_a_small_window_finishes_and_survives_a_kill_during_a_compaction(
    agentd, model, servers, turns, window
):
    llm, server = model(windowed(window, counter := Counter(turns, hangs_at=2))), servers.stub()
    flags = job(llm, *server.flags, "--store.file.path", "state", "--run-id", "r", "--max-steps", 1000)
    flags += ["--max-tokens", 10**8]
    first = agentd.start(*flags)
    eventually(lambda: counter.summaries == 2)
    first.kill()
    second = agentd.run(*flags)
    assert (second.code, second.stdout) == (0, "All written.\n"), second
    written = [int(call["arguments"]["text"].split()[1]) for call in server.calls if call["name"] == "write"]
    assert written == list(range(1, turns + 1))
    hung, again = [each for each in llm.requests if wants_summary(each)][1:3]
    assert (hung.body, has_summary(llm.requests[-1])) == (again.body, True)
    refusals = [len(each.events("model.overflow", refused=True)) for each in (first, second)]
    assert refusals == [1, 1], "each supervisor learns the window from one refusal"
    story = agentd.run("runs", "show", "r", "--store.file.path", "state").stdout
    assert ("wrote number 1 lorem" in story, "messages summarised" in story) == (True, True)


def test_a_long_conversation_carries_its_compacted_transcript_forward_and_keeps_the_current_message(agent, model):
    def reply(request):
        if wants_summary(request):
            return Reply("The user's name is Ada." if "Ada" in json.dumps(request.messages) else "Nothing.")
        return Reply(f"Noted. {'Hello, Ada. ' * ('Ada' in json.dumps(request.messages[:2]))}" + "lorem " * 100)

    llm = model(windowed(2000, reply), models=[{"id": "m", "context_length": 2000}])
    agent.configure(intelligence={"endpoints": llm.url})
    daemon, me = agent.daemon(), agent.caller()
    said = ["I am Ada.", *(f"Message {number}. " + "ipsum " * 100 for number in range(15))]
    assert all("Hello, Ada." in answer_of(me.say(text, contextId="c")) for text in said)
    turns = [each for each in llm.requests if not wants_summary(each)]
    assert all(text_of(each.messages[-1]).endswith(text) for each, text in zip(turns, said, strict=True))
    assert (has_summary(turns[-1]), 2 <= len(daemon.events("context.compacted")) <= 6) == (True, True)
    assert daemon.events("model.overflow", refused=True) == []
