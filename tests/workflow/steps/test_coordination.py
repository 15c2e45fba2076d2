"""Steps that wait for other runs, for a message or for a condition, and that tell other workflows."""

import pytest

from agentd.base.events import RunStarted
from tests.support.flows import HANG, Flow, chain, graph, problems_of, run, sleep, value, wait
from tests.support.world import EPOCH

FAIL = {"kind": "fail", "message": "no"}
FIRST = "{{steps.s1.output}}"
NAPPER = chain(sleep("{{inputs.nap}}"), {"kind": "assert", "condition": "inputs.nap != 2"}, value("{{inputs.nap}}"))


def child(**fields):
    return {"kind": "workflow", "name": "child", "mode": "async"} | fields


def joining(*naps, **fields):
    """Each child naps that long, and outputs it. The one that naps for 2 s fails."""
    handles = [f"{{{{steps.s{number}.output}}}}" for number, _ in enumerate(naps, 1)]
    steps = (child(inputs={"nap": nap}) for nap in naps)
    return Flow(chain(*steps, {"kind": "join", "handles": handles} | fields), NAPPER | {"name": "child"})


def test_a_join_ends_once_enough_have_completed_and_leaves_the_rest_running():
    flow = joining(9, 2, 1, 3, min=2).after(2).crash().go().after(1)
    unended, failed, *completed = flow.output
    assert (unended, failed["status"], completed, len(flow.supervisor.runs.live)) == (None, "failed", [1, 3], 1)


def test_a_join_fails_as_soon_as_enough_can_no_longer_complete():
    flow = joining(9, 2, min=2).after(2)
    assert "ended as failed" in flow.error
    assert "there are only 1 handles" in joining(1, min=2).error


def test_a_join_with_partials_outputs_what_it_has_at_its_timeout():
    flow = joining(9, 1, partials=True, timeout=5).after(3).crash().go().after(2)
    assert flow.output == [None, 1]


def test_a_join_takes_the_first_subagent_to_answer():
    helper = {"kind": "subagent", "instruction": "Help.", "mode": "async"}
    join = {"kind": "join", "handles": [FIRST, "{{steps.s2.output}}"], "min": 1}
    flow = run(helper, helper, join, replies=[HANG, "Second."])
    assert [each.event.output for each in flow.records if getattr(each.event, "output", 0) == [None, "Second."]]


@pytest.mark.parametrize(("nap", "status", "output"), [(1, "completed", 1), (2, "failed", None)])
def test_a_wait_on_a_run_outputs_how_it_ended(nap, status, output):
    steps = child(inputs={"nap": nap}), {"kind": "wait", "on": "run", "run": FIRST}
    flow = Flow(chain(*steps), NAPPER | {"name": "child"}).crash().go().after(2)
    assert (flow.output["status"], flow.output["output"]) == (status, output)


def test_a_wait_on_a_subagent_outputs_its_answer():
    steps = {"kind": "subagent", "instruction": "Help.", "mode": "async"}, {"kind": "wait", "on": "run", "run": FIRST}
    assert run(*steps, replies=["Done."]).output == {"status": "completed", "output": "Done.", "error": None}


def test_a_detached_run_outlives_its_parent_and_may_fail():
    flow = Flow(chain(child(mode="detached")), chain(wait(), name="child"))
    assert flow.supervisor.runs.live[flow.output].lineage.may_fail


def test_a_cancel_gives_its_reason():
    cancel = {"kind": "workflow.cancel", "run": FIRST, "reason": "Order {{inputs.n}} is void."}
    steps = child(), cancel, {"kind": "wait", "on": "run", "run": FIRST}
    flow = Flow(chain(*steps), chain(wait(), name="child"), inputs={"n": 7})
    assert flow.output["error"] == f"cancelled by run {flow.id}: Order 7 is void."


def test_a_wait_on_a_message_outputs_it_after_a_restart():
    step = {"kind": "wait", "on": "message", "conversation": "order-{{inputs.n}}"}
    flow = run(step, inputs={"n": 7}, a2a={"listen": "http://127.0.0.1:0"}).crash()
    assert flow.signal({"text": "Hi."}, name="message:order-7").go().output == {"text": "Hi."}
    assert "no conversation to wait in" in run({"kind": "wait", "on": "message"}).error


@pytest.mark.parametrize(
    ("change", "condition"),
    [
        ({"kind": "memory.set", "key": "ready", "value": True}, "has(memory.ready)"),
        (value(True, writes="ready"), "has(vars.ready)"),
        ({"kind": "noop"}, f"now_ms >= {(EPOCH + 5) * 1000:.0f}"),
    ],
)
def test_a_wait_on_a_condition_ends_at_the_first_check_that_finds_it_true(change, condition):
    waiting = {"kind": "wait", "on": "condition", "condition": condition, "depends_on": "start"}
    steps = {"nap": sleep(5, depends_on="start"), "change": change | {"depends_on": "nap"}, "waiting": waiting}
    flow = Flow(graph(**steps, end={"kind": "finish", "depends_on": "waiting"})).after(3).crash().go()
    assert flow.after(3).ended is None and flow.after(1).output is True


def test_emit_starts_the_workflows_that_listen_for_it_once():
    emit = {"kind": "emit", "note": "Order {{inputs.n}}.", "value": "{{inputs}}", "audit": "order.filed"}
    hears = chain(value("{{steps.start.output}}"), name="hears")
    hears["steps"]["start"] = {"kind": "event", "on": "emit", "filter": "payload.value.n == 7"}
    heard = {"kind": "wait", "on": "run", "run": "{{steps.s1.output.runs[0]}}"}
    flow = Flow(chain(emit, sleep(1), heard), hears, inputs={"n": 7}).crash().go().after(1)
    payload = {"run": flow.id, "workflow": "main", "step": "s1", "note": "Order 7.", "value": {"n": 7}}
    assert flow.output["output"] == payload
    [entry] = flow.supervisor.result(flow.supervisor.journal.items("audit/")).values()
    assert (entry["op"], entry["name"], entry["by"]) == ("emit", "order.filed", f"run {flow.id}")
    assert Flow(chain(emit), hears, inputs={"n": 8}).output == {"runs": []}


def test_what_emit_passes_on_stays_tainted():
    hears = chain(wait(), name="hears")
    hears["steps"]["start"] = {"kind": "event", "on": "emit"}
    flow = Flow(chain({"kind": "emit", "value": "{{inputs}}"}), hears, inputs={"from": "a stranger"})
    records = flow.supervisor.result(flow.supervisor.journal.read(flow.output["runs"][0]))
    [started] = (each.event for each in records if isinstance(each.event, RunStarted))
    assert started.provenance.taint == "the payload that started the run"


def test_fail_gives_its_code_to_the_run():
    ended = run(FAIL | {"code": "E{{inputs.n}}"}, inputs={"n": 7}).ended
    assert (ended.error, ended.output) == ("step s1: no (code E7)", {"code": "E7"})


def test_a_finish_gives_its_reason_as_the_runs_error():
    end = {"kind": "finish", "depends_on": "start", "status": "refused", "reason": "{{inputs.n}} is too many"}
    ended = Flow(graph(end=end), inputs={"n": 7}).ended
    assert (ended.status, ended.error) == ("refused", "step end finished as refused: 7 is too many")


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ({"kind": "join", "handles": [], "partials": True}, "would do nothing without a timeout"),
        ({"kind": "wait", "on": "run"}, "a wait on a run takes run, and nothing else"),
        ({"kind": "wait", "on": "message", "signal": "go"}, "takes conversation, and nothing else"),
        ({"kind": "wait", "on": "condition", "condition": "has(signals.go)"}, "Use a wait with on: signal"),
    ],
)
def test_a_wait_that_could_not_work_is_refused_at_load(step, problem):
    assert problem in problems_of(step)


@pytest.mark.limit("The `reason` of a `finish` step")
def test_a_long_reason_is_cut():
    end = {"kind": "finish", "depends_on": "start", "status": "refused", "reason": "{{inputs.text}}"}
    assert len(Flow(graph(end=end), inputs={"text": "x" * 100_000}).ended.error.partition(": ")[2]) == 2000
