"""Steps that work on groups of items, and that collect their results."""

import pytest

from agentd.base.outcomes import ToolOutput
from tests.support.flows import HANG, body, problems_of, run, sleep, tool, value
from tests.support.world import EPOCH

BROKEN = ToolOutput("broken", error="failed")
ITEM = body(value("{{item}}"))
WHEN = body(value(f"CEL: env.ts / 1000 - {EPOCH:.0f}"))
ROWS = [{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "a", "n": 3}]


@pytest.mark.parametrize(
    ("fields", "groups"),
    [
        ({"over": list(range(11))}, [list(range(10)), [10]]),
        ({"over": [1, 2, 3], "size": "CEL: 1 + 1"}, [[1, 2], [3]]),
        ({"over": ROWS, "by": "k"}, [[ROWS[0], ROWS[2]], [ROWS[1]]]),
        ({"over": ROWS, "by": "k", "size": 1}, [[ROWS[0]], [ROWS[2]], [ROWS[1]]]),
        ({"over": []}, []),
    ],
)
def test_batch_runs_its_body_for_each_group(fields, groups):
    assert run({"kind": "batch", "body": ITEM} | fields).output == groups


def test_batch_fails_on_a_size_that_is_no_count():
    assert "size must be a whole number" in run({"kind": "batch", "over": [1], "size": "CEL: 0", "body": ITEM}).error


def test_a_retry_of_batch_keeps_the_groups_that_finished():
    step = {"kind": "batch", "over": [1, 2, 3], "size": 2, "body": body(tool(args={"all": "{{item}}"}))}
    flow = run(step | {"retry": {"max": 1}}, replies=["a", BROKEN, "b"]).crash().go().after(1)
    assert (flow.output, [each.arguments["all"] for each in flow.work]) == (["a", "b"], [[1, 2], [3], [3]])


def test_the_items_of_one_group_go_in_turn_and_groups_go_together():
    step = {"kind": "foreach", "over": [1, 2, 3, 4, 5], "batch": {"size": 2, "parallel": 2}}
    flow = run(step | {"body": body(tool(args={"n": "{{item}}"}))}, replies=[HANG] * 5)
    assert [each.arguments["n"] for each in flow.work] == [1, 3]


@pytest.mark.parametrize("parallel", [1, 5])
def test_a_rate_holds_across_a_crash(parallel):
    step = {"kind": "foreach", "over": [0] * 5, "batch": {"rate": "2/10s", "parallel": parallel}, "body": WHEN}
    assert run(step).after(12).crash().go().after(8).output == [0, 0, 10, 10, 20]


def test_a_retry_paces_only_what_it_does_again():
    step = {"kind": "batch", "over": [1, 2, 3], "size": 1, "rate": "1/10s", "body": body(tool())}
    flow = run(step | {"on_error": "continue", "retry": {"max": 1}}, replies=["a", BROKEN, BROKEN, "b", "c"])
    assert [len(flow.after(seconds).work) for seconds in (20, 1, 9, 1)] == [3, 4, 4, 5]
    assert flow.output == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("mode", "before", "over", "after"),
    [
        ("overwrite", [0], [1, 2], [1, 2]),
        ("append", [1], [1, 2], [1, 1, 2]),
        ("union", [1], [1, 2, 2], [1, 2]),
        ("merge", {"a": 0}, [{"a": 1}, {"b": 2}], {"a": 1, "b": 2}),
    ],
)
def test_collect_writes_the_results_to_a_variable(mode, before, over, after):
    step = {"kind": "foreach", "over": over, "body": ITEM, "collect": {"into": "all", "mode": mode}, "timeout": 9}
    assert run(value(before, writes="all"), step, sleep(1), value("{{vars.all}}")).crash().after(1).output == after


def test_collect_takes_the_results_of_a_step_that_is_allowed_to_fail():
    step = {"kind": "foreach", "over": [1, 2], "body": body(tool()), "collect": {}, "on_error": "continue"}
    first, second = run(step, value("{{vars.s1}}"), replies=["a", BROKEN]).output
    assert (first, second["status"]) == ("a", "failed")


def test_collect_fails_on_a_variable_of_another_type():
    step = {"kind": "foreach", "over": [1], "body": ITEM, "collect": {"into": "s1", "mode": "append"}}
    assert "vars.s1, which is not a list" in run(value("text"), step).error


def test_with_collect_iterate_gives_every_result():
    step = {"kind": "iterate", "max_iterations": 3, "body": body(value("{{index}}")), "collect": {"into": "all"}}
    assert run(step, value(["{{steps.s1.output}}", "{{vars.all}}"])).output == [[0, 1, 2]] * 2


def test_a_subgraph_gives_the_outputs_of_the_steps_that_it_ends_in():
    assert run({"kind": "subgraph", "body": body(value(1), value(2))}).output == 2
    assert run({"kind": "subgraph", "body": {"steps": {"a": value(1), "b": value(2)}}}).output == {"a": 1, "b": 2}


def test_a_retry_of_a_subgraph_goes_on_from_the_step_that_failed():
    step = {"kind": "subgraph", "body": body(tool("put"), tool()), "retry": {"max": 1}}
    flow = run(step, replies=["a", BROKEN, "b"]).crash().go().after(1)
    assert (flow.output, [each.tool for each in flow.work]) == ("b", ["put", "send", "send"])


@pytest.mark.parametrize(
    ("fields", "pieces"),
    [
        ({"value": "abcde", "size": 2}, ["ab", "cd", "e"]),
        ({"value": "abcde", "size": 3, "overlap": 1}, ["abc", "cde"]),
        ({"value": "a", "size": 3, "overlap": 2}, ["a"]),
        ({"value": "", "size": 3}, []),
        ({"value": "a\n\nb\nc", "size": 2, "by": "lines"}, ["a\n\n", "b\nc"]),
        ({"value": " a b  c", "size": 2, "by": "words"}, [" a b  ", "c"]),
        ({"value": "abcdefghi", "size": 2, "by": "tokens"}, ["abcdefgh", "i"]),
        ({"value": [1, 2, 3], "size": 2, "overlap": 1}, [[1, 2], [2, 3]]),
    ],
)
def test_chunk_cuts_text_or_a_list(fields, pieces):
    assert run({"kind": "chunk"} | fields).output == pieces


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"value": {"a": 1}, "size": 1}, "must be text or a list"),
        ({"value": [1], "size": 1, "by": "lines"}, "must be text, to be cut by lines"),
        ({"value": "abc", "size": "CEL: 1", "overlap": 1}, "must be less than size"),
        ({"value": "x" * 100_001, "size": 1}, "100,001 pieces, and the limit is 100,000"),
        ({"value": "x" * 90_000, "size": 40_000, "overlap": 39_999}, "over the limit of 64 MiB"),
    ],
    ids=range(5),
)
def test_chunk_says_what_it_cannot_cut(fields, error):
    assert error in run({"kind": "chunk"} | fields).error


@pytest.mark.parametrize(
    ("step", "output"),
    [
        ({"kind": "map", "as": "n", "expr": "n * item"}, [1, 4]),
        ({"kind": "filter", "as": "env", "expr": "env > 1"}, [2]),
        ({"kind": "reduce", "as": "n", "acc": "sum", "initial": 10, "expr": "sum + n"}, 13),
        ({"kind": "reduce", "expr": "acc == null ? item : acc + item"}, 3),
    ],
)
def test_an_expression_sees_its_values_by_the_names_that_the_step_gives(step, output):
    assert run(step | {"over": [1, 2]}).output == output


def test_assign_adds_only_what_is_new_to_a_union():
    steps = (value(each, writes="all", mode="union") for each in ([1, 2], 2, [3, 1]))
    assert run(*steps, value("{{vars.all}}")).output == [1, 2, 3]


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ({"kind": "chunk", "value": "a", "size": 2, "overlap": 2}, "must be less than size"),
        ({"kind": "map", "over": [], "expr": "1", "as": "steps"}, "'steps' is taken"),
        ({"kind": "reduce", "over": [], "expr": "1", "as": "x", "acc": "x"}, "'x' is taken"),
        ({"kind": "map", "over": "{{n}}", "expr": "n", "as": "n"}, "cannot read 'n' here"),
    ],
)
def test_a_step_that_could_not_work_is_refused_at_load(step, problem):
    assert problem in problems_of(step)
