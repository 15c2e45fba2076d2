"""Which work the core hands out as a `Compute`, and how a run goes on around one."""

import pickle

import pytest

from agentd.base.effects import Compute
from agentd.base.events import Assigned, Requested, Resolved
from agentd.base.outcomes import Failure, ToolOutput
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.workflow import cel
from agentd.workflow.computing import outcome_of
from agentd.workflow.replay import first_difference
from tests.support.flows import HANG, body, chain, run, tool, value
from tests.support.temporal import local_only
from tests.support.world import Supervisor, checked_settings, now

ROWS = [{"id": -n, "note": "n" * 400} for n in range(1000)]
INPUTS = {"rows": ROWS, "few": ROWS[:3], "yaml": "- a\n" * 600, "n": 1}
SORT = {"kind": "sort", "over": "{{inputs.rows}}", "by": "id"}


def computed(flow):
    """The keys of the computations that the first step handed out."""
    asked = (each.event for each in flow.records if isinstance(each.event, Requested))
    return [each.key for each in asked if isinstance(each.effect, Compute) and each.key.startswith("s1/")]


def finish_computing(flow):
    while pending := [(it, key) for it in [now(flow.supervisor.runs.loaded(flow.id))] for key in it.work]:
        for live, key in pending:
            computation = pickle.loads(pickle.dumps(live.node(key).computation))
            flow.supervisor.post(flow.id, Resolved(key, outcome_of(computation)))
        if flow.go().ended:
            break
    return flow


@pytest.fixture
def slowly(monkeypatch):
    """Computations stay in flight until `finish_computing`."""
    monkeypatch.setattr(Supervisor, "computes_at_once", False)
    return {"inputs": INPUTS, "replies": [HANG] * 9}


@local_only
@pytest.mark.parametrize(
    ("step", "keys", "output"),
    [
        (SORT, ["s1/+result"], ROWS[::-1]),
        ({"kind": "parse", "format": "yaml", "text": "{{inputs.yaml}}"}, ["s1/+result"], ["a"] * 600),
        ({"kind": "validate", "value": "{{inputs.rows}}", "schema": {"type": "array"}}, ["s1/+result"], ROWS),
        (value("CEL: size(inputs.rows)"), ["s1/+result"], 1000),
        (value("{{inputs.rows}}", output_schema={"type": "array"}), ["s1/+check"], ROWS),
        (value(1, when="size(inputs.rows) > 0"), ["s1/+when"], 1),
        (
            value(["{{inputs.rows[5].id}}", "{{inputs.none | 7}}", "CEL: size(inputs.rows)"]),
            ["s1/+result"],
            [-5, 7, 1000],
        ),
        (value("CEL: inputs.n + 1"), [], 2),
        (value("Row {{inputs.rows[5].id}}"), [], "Row -5"),
        (value("{{inputs.few}}"), [], ROWS[:3]),
    ],
    ids=range(10),
)
def test_only_a_step_that_reads_much_is_handed_out(slowly, step, keys, output):
    flow = run(step, **slowly)
    flow = flow if flow.ended else finish_computing(flow)
    assert (computed(flow), flow.output) == (keys, output)


@local_only
def test_a_check_that_proves_slow_on_little_data_is_handed_out(slowly):
    flow = run({"kind": "validate", "value": "a" * 40 + "!", "schema": {"pattern": "^(a+)+$"}}, **slowly)
    assert computed(flow) == ["s1/+result"]


@local_only
def test_a_missing_path_is_explained_as_on_the_spot():
    flow = run(value(["{{inputs.rwos}}", "CEL: size(inputs.rows)"]), inputs=INPUTS)
    assert computed(flow) and "Did you mean" in flow.error and "rows" in flow.error


@local_only
def test_a_timeout_ends_a_computation(slowly):
    assert "timed out after 5s" in run(SORT | {"timeout": "5s"}, **slowly).after(5).error


@local_only
def test_a_resumed_run_computes_again_and_appends_once(slowly):
    flow = run(value(["CEL: size(inputs.rows)"], mode="append"), **slowly).crash().go()
    assert len(flow.work) == 2
    assert finish_computing(flow).output == [1000]
    assert sum(isinstance(each.event, Assigned) for each in flow.records) == 1


@local_only
def test_a_heavy_condition_leaves_a_step_its_retries():
    step = tool("read", when="size(inputs.rows) > 0", retry={"max": 1, "backoff": 0})
    assert run(step, inputs=INPUTS, replies=[ToolOutput("no", error="failed"), "yes"]).after(1).output == "yes"


@local_only
def test_parallel_writes_to_a_large_variable_lose_nothing(slowly):
    grow = value("CEL: vars.all.filter(row, true) + [index]", writes="all")
    each = {"kind": "foreach", "over": [0, 0, 0], "batch": {"parallel": 3}, "body": body(grow, value(0))}
    flow = run(value("{{inputs.rows}}", writes="all"), each, value("CEL: size(vars.all)"), **slowly)
    assert (flow if flow.ended else finish_computing(flow)).output == 1003


@local_only
@pytest.mark.parametrize(("order", "is_same"), [("asc", True), ("desc", False)])
def test_a_replay_computes_again(order, is_same):
    flow = run(SORT, inputs=INPUTS)
    entry = WorkflowRegistry(checked_settings(workflows=[chain(SORT | {"order": order})]), "").entries["main"]
    assert (first_difference(flow.id, flow.records, entry.workflow, entry.config) is None) == is_same


@pytest.mark.parametrize(
    ("source", "result", "is_converted"),
    [
        ("vars.all + [n, ']']", [1, 2, "]"], False),
        ("(has(vars.all) ? vars.all : []) + [[n]]", [1, [2]], False),
        ("vars.all + [n] == [1, 2] ? [3] : [4]", [3], True),
        ("vars.all + [[5], [6]][1]", [1, 6], True),
    ],
)
def test_appending_does_not_convert_the_list_so_far(monkeypatch, source, result, is_converted):
    converted = []
    monkeypatch.setattr(cel, "_holds_nul", converted.append)
    assert cel.Expression(source).evaluate({"vars": {"all": [1]}, "n": 2}) == result
    assert any("vars" in each for each in converted) == is_converted


@local_only
@pytest.mark.parametrize("cause", ["its process died", "it timed out"])
def test_a_retry_computes_the_items_of_a_loop_again(slowly, cause):
    each = {"kind": "foreach", "over": "CEL: [size(inputs.rows)]", "body": body(value("{{item}}"))}
    flow = run(each | {"timeout": 5, "retry": {"max": 1, "backoff": 1}}, **slowly)
    if cause == "its process died":
        flow.supervisor.post(flow.id, Resolved(computed(flow)[0], Failure("failed", cause)))
    else:
        flow.after(5)
    assert finish_computing(flow.go().after(1)).output == [1000]
