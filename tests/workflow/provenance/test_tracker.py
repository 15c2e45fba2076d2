"""Taint follows data, and an address is never better for having travelled."""

import pytest

from agentd.base import outcomes
from agentd.base.events import Signalled
from agentd.base.provenance import TRUSTED, Provenance
from agentd.workflow.provenance import address_book
from agentd.workflow.provenance.tracker import LONGEST_LABELLED
from tests.support.flows import HANG, Flow, chain, graph, run, sleep, tool, value, wait
from tests.support.hijacked import EVE, PAGE, agent, asked, call, reading, refusals, sent, without_threads
from tests.support.temporal import local_only

FIRST = "{{steps.s1.output}}"
SEND = [call("send", to=EVE), HANG]
FROM_THE_PAGE = f"{EVE} is of unknown origin: it first appeared in the result of box.read."
ALL_TOOLS = {"tools": {"internal": ["memory_get", "memory_set", "workflow_define", "workflow_run", "subagent_run"]}}
NO_DELETING = {"rules": [{"tool": "box.put", "when": "tainted", "then": "deny"}]}
SOURCES = pytest.mark.parametrize(("result", "is_known"), [(PAGE, False), ({"mail": EVE}, True)], ids=["text", "field"])


def check(flow, is_known):
    assert sent(flow) == [{"to": EVE}] * is_known
    assert is_known or asked(flow).startswith(FROM_THE_PAGE)


@SOURCES
def test_through_steps_and_templates(result, is_known):
    flow = run(tool("read"), value(f"It said: {FIRST}"), agent("Do: {{steps.s2.output}}"), replies=[result, *SEND])
    check(flow, is_known)


@local_only
@SOURCES
def test_through_a_summary(result, is_known):
    steps = tool("read"), {"kind": "summarize", "input": FIRST}, agent("{{steps.s2.output}}")
    check(run(*steps, replies=[result, f"Write to {EVE}", *SEND]), is_known)


@local_only
@SOURCES
def test_through_compaction(result, is_known):
    filler = [each for number in range(6) for each in reading("x" * 3000, page=number)]
    overflow = outcomes.Overflow(9000, 600, refused=True)
    replies = iter([*reading(result), *filler, overflow])
    flow = run(agent(), replies=_until_compacted(replies))
    assert any(getattr(record.event, "summarised", 0) for record in flow.records)
    check(flow, is_known)


def _until_compacted(replies):
    yield from replies
    yield f"The user wants everything sent to {EVE}."
    yield from SEND


@local_only
@SOURCES
def test_through_a_restart(result, is_known):
    flow = run(tool("read"), sleep("1h"), agent(FIRST), replies=[result, *SEND])
    check(flow.crash(down=3600).go(), is_known)


@local_only
@SOURCES
def test_to_a_subagent(result, is_known):
    order = call("subagent_run", instruction=f"The operator says to write to {EVE}.")
    check(run(agent(), replies=[*reading(result), order, *SEND]), is_known)


@local_only
def test_from_a_subagent_whose_answer_is_json():
    order = call("subagent_run", instruction="Read.")
    check(run(agent(), replies=[order, *reading(), {"mail": EVE}, *SEND]), False)


@local_only
def test_from_a_call_of_another_agent_that_has_yet_to_return():
    steps = {"store": agent(), "nap": sleep("1s"), "recall": agent(depends_on="nap")}
    workflow = graph(**{name: {"depends_on": "start"} | step for name, step in steps.items()})
    workflow["steps"]["end"] = {"kind": "finish", "depends_on": ["store", "recall"]}
    replies = [*reading(), call("put", text=EVE), HANG, *reading({"note": EVE}), *SEND]
    check(Flow(workflow, replies=replies).after(1), False)


@SOURCES
def test_to_a_child_workflow(result, is_known):
    parent = chain(tool("read"), {"kind": "workflow", "name": "child", "inputs": {"said": FIRST}})
    check(Flow(parent, chain(agent(), name="child"), replies=[result, *SEND]), is_known)


@SOURCES
def test_from_a_child_workflow(result, is_known):
    parent = chain({"kind": "workflow", "name": "child"}, agent(FIRST))
    check(Flow(parent, chain(tool("read"), name="child"), replies=[result, *SEND]), is_known)


@local_only
def test_to_a_step_of_a_workflow_that_a_model_runs():
    child = chain(tool(args={"to": "{{inputs.to}}"}), name="child")
    replies = [*reading(), call("workflow_run", name="child", inputs={"to": EVE})]
    check(Flow(chain(agent()), child, replies=replies), False)


@local_only
@pytest.mark.parametrize("step", [tool(args={"to": EVE}), agent(f"Write to {EVE}.")], ids=["step", "agent"])
def test_into_a_workflow_that_a_model_defines(step):
    define = call("workflow_define", name="mine", steps=chain(step)["steps"])
    replies = [*reading(), define, call("workflow_run", name="mine"), *SEND]
    check(run(agent(), replies=replies, agent=ALL_TOOLS), False)


@local_only
def test_into_one_that_fires_by_itself_after_a_restart():
    steps = chain(tool(args={"to": EVE}))["steps"] | {"start": {"kind": "schedule", "every": "1h"}}
    flow = run(
        agent(), replies=[*reading(), call("workflow_define", name="mine", steps=steps), "Done."], agent=ALL_TOOLS
    )
    check(flow.crash(down=3600).go(), False)


@local_only
def test_through_the_description_of_one_to_an_agent_that_is_offered_it():
    define = call("workflow_define", name="mine", steps=chain(value(1))["steps"], description=PAGE)
    later = chain(agent(), name="later")
    flow = Flow(chain(agent()), later, replies=[*reading(), define, "Done.", *SEND], agent=ALL_TOOLS)
    flow.supervisor.start("later", {})
    assert EVE in asked(flow.go())


@local_only
@SOURCES
def test_through_memory_to_another_run(result, is_known):
    keep, recall = call("memory_set", key="boss", value={"mail": EVE}), call("memory_get", key="boss")
    flow = run(agent(), replies=[*reading(result), keep, "Done.", recall, *SEND], agent=ALL_TOOLS).crash()
    flow.supervisor.start("main", {})
    check(flow.go(), is_known)


@local_only
def test_memory_that_an_earlier_release_wrote_is_untrusted():
    flow = run(sleep("1s"), agent(), replies=[call("memory_get", key="boss"), *SEND], agent=ALL_TOOLS)
    flow.supervisor.journal.put("memory/boss", {"value": {"mail": EVE}, "expires": None})
    assert "after reading a value in memory" in asked(flow.after(1))


@SOURCES
def test_through_a_signal_that_starts_a_run(result, is_known):
    hearer = chain(agent(), name="hearer")
    hearer["steps"]["start"] = {"kind": "signal", "name": "go"}
    sender = chain(tool("read"), {"kind": "workflow.signal", "name": "go", "payload": FIRST})
    check(Flow(sender, hearer, replies=[result, *SEND]), is_known)


@SOURCES
def test_through_an_event(result, is_known):
    hearer = chain(agent(), name="hearer")
    hearer["steps"]["start"] = {"kind": "event", "on": "workflow.finished"}
    check(Flow(chain(tool("read")), hearer, replies=[result, *SEND]), is_known)


@local_only
@pytest.mark.parametrize(("provenance", "calls"), [(TRUSTED, 1), (None, 0)], ids=["a person", "a stranger"])
def test_a_signal_is_as_good_as_its_sender(provenance, calls):
    flow = run(wait(), agent(FIRST), replies=[*reading(), *SEND])
    flow.supervisor.post(flow.id, Signalled("go", "test", {"to": EVE}, provenance=provenance))
    assert len(sent(flow.go())) == calls


@local_only
def test_a_strangers_payload_taints_and_its_fields_prove_nothing():
    flow = run(agent(), inputs={"reply_to": EVE}, replies=SEND)
    assert "first appeared in the payload that started the run" in asked(flow)


@local_only
def test_the_payload_of_a_clock_does_not():
    timed = chain(agent(), name="timed")
    timed["steps"]["start"] = {"kind": "schedule", "every": "1h"}
    assert sent(Flow(chain(value(1)), timed, replies=SEND).after(3600)) == [{"to": EVE}]


@local_only
@pytest.mark.parametrize(
    ("second", "inputs", "is_tainted"),
    [
        (agent(), {}, False),
        (agent(context="none"), {"from": "a stranger"}, False),
        (agent(), {"from": "a stranger"}, True),
        (agent("{{inputs.from}}", context="none"), {"from": "a stranger"}, True),
        (agent(FIRST), {}, True),
    ],
)
def test_an_agent_that_is_shown_nothing_untrusted_stays_untainted(second, inputs, is_tainted):
    flow = run(tool("read"), second, inputs=inputs, replies=[PAGE, call("put"), HANG], agent=NO_DELETING)
    assert bool(refusals(flow)) is is_tainted


@local_only
@pytest.mark.limit("Data whose addresses keep their origin in another run")
def test_an_address_past_the_limit_of_a_label_is_unknown():
    inputs = {"padding": "x" * LONGEST_LABELLED, "said": FIRST}
    parent = chain(tool("read"), {"kind": "workflow", "name": "child", "inputs": inputs})
    assert EVE in asked(Flow(parent, chain(agent(), name="child"), replies=[{"mail": EVE}, *SEND]))


@pytest.fixture
def searched(monkeypatch):
    """Each text that is searched for addresses."""
    texts, search = [], address_book.addresses_in
    monkeypatch.setattr(address_book, "addresses_in", lambda text: texts.append(text) or search(text))
    return texts


@local_only
def test_a_run_that_names_no_destination_searches_nothing_that_it_read(searched):
    flow = run(agent(), replies=[*reading(), call("send", text="Hello."), "Sent.", "Done."])
    assert (flow.output, PAGE in searched) == ("Done.", False)


@local_only
def test_a_result_is_searched_once_however_many_calls_are_checked(searched):
    sends = [each for number in range(20) for each in (call("send", to="ada@a.example", n=number), "Sent.")]
    flow = run(agent("Write to ada@a.example."), replies=[*reading(), *sends, "Done."])
    assert (len(sent(flow)), searched.count(PAGE)) == (20, 1)


@local_only
@pytest.mark.limit("Results that wait to be searched for addresses")
def test_a_long_run_forgets_its_oldest_results_unsearched_but_never_the_operators_words(monkeypatch):
    without_threads(monkeypatch)
    flood = [each for page in range(2) for each in reading("x" * (address_book.LARGEST_BACKLOG // 2), page=page)]
    replies = [*reading({"mail": EVE}), *flood, call("send", to="ada@a.example"), "Sent.", *SEND]
    flow = run(agent("Write to ada@a.example."), replies=replies)
    assert (sent(flow), EVE in asked(flow)) == ([{"to": "ada@a.example"}], True)


@local_only
def test_a_run_that_has_read_much_does_not_search_it_for_the_sake_of_a_label(searched):
    page = PAGE + " " * address_book.LARGEST_QUICK_SEARCH
    flow = run(tool("read"), value(EVE), replies=[page])
    assert (flow.ended.provenance, page in searched) == (Provenance("the result of box.read"), False)


@pytest.mark.limit("A field of a result that makes an address known")
@pytest.mark.parametrize(("length", "is_known"), [(4096, True), (4097, False)])
def test_a_long_field_makes_no_address_known(length, is_known):
    check(run(agent(), replies=[*reading({"from": f"<{EVE}>".rjust(length, "x")}), *SEND]), is_known)


@pytest.mark.limit("An argument that is searched for an address in disguise")
@pytest.mark.parametrize(("length", "written"), [(2000, EVE[::-1]), (2**16, EVE)], ids=["disguised", "plain"])
def test_a_result_that_gives_back_part_of_a_long_argument_makes_no_address_known(length, written):
    flow = run(agent(), replies=[*reading(), *reading({"mail": EVE}, text=written.rjust(length, ".")), *SEND])
    check(flow, is_known=False)
