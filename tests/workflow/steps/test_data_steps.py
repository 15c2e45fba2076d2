import pytest

from agentd.workflow.steps import data
from tests.support.flows import run, value

PEOPLE = [{"n": "b", "age": 2}, {"n": "a", "age": 1}, {"n": "c", "age": 2}]


def parse(text, format="csv"):
    return {"kind": "parse", "text": text, "format": format}


@pytest.mark.parametrize(
    ("step", "output"),
    [
        ({"kind": "transform", "value": {"a": "CEL: 1 + 1"}}, {"a": 2}),
        ({"kind": "template", "text": "{{inputs}}"}, "{}"),
        (parse('\ufeff{"a": 1}', "json"), {"a": 1}),
        (parse("on: 2026-01-01", "yaml"), {"on": "2026-01-01"}),
        (parse('\ufeffa, b\r\n\r\n007, "x,\ny"\r\n,\r\n'), [{"a": "007", "b": "x,\ny"}]),
        (parse("a\r\n\n b\n", "lines"), ["a", " b"]),
        ({"kind": "validate", "value": 1, "schema": {"type": "integer"}}, 1),
        ({"kind": "map", "over": [5, 6], "expr": "item * index"}, [0, 6]),
        ({"kind": "filter", "over": [5, 6], "expr": "item > 5"}, [6]),
        ({"kind": "reduce", "over": [5, 6], "expr": "acc + item", "initial": 1}, 12),
        ({"kind": "sort", "over": [2, 1.5]}, [1.5, 2]),
        ({"kind": "sort", "over": PEOPLE, "by": "age", "order": "desc"}, [PEOPLE[0], PEOPLE[2], PEOPLE[1]]),
        ({"kind": "dedupe", "over": PEOPLE, "by": "CEL: item.age"}, PEOPLE[:2]),
        ({"kind": "dedupe", "over": [1, True, "1", 1]}, [1, True, "1"]),
        ({"kind": "assert", "condition": "1 < 2"}, True),
        ({"kind": "noop"}, None),
    ],
)
def test_a_data_step_outputs(step, output):
    assert run(step).output == output


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (parse("{", "json"), "is not json"),
        (parse("a: 1\na: 2", "yaml"), "given twice"),
        (parse("a;b\n1;2"), "not separated by commas"),
        (parse("a,b\n1,2,3"), "line 2 has 3 fields"),
        (parse("a,a\n1,2"), "a column twice"),
        (parse("Report,\na,b\n1,2"), "column 2 has no name"),
        ({"kind": "validate", "value": "x", "schema": {"type": "integer"}}, "does not fit the schema"),
        ({"kind": "map", "over": "text", "expr": "item"}, "over must be a list"),
        ({"kind": "filter", "over": [1], "expr": "item"}, "not true or false"),
        ({"kind": "sort", "over": [1, "a"]}, "all numbers or all text"),
        ({"kind": "assert", "condition": "1 > 2"}, "`1 > 2` is false"),
        ({"kind": "assert", "condition": False, "message": "in {{run.workflow}}"}, "in main"),
        ({"kind": "fail", "message": "on purpose"}, "on purpose"),
        (value(1, mode="merge"), "only a map into a map"),
        (value("{{inputs.nope}}"), "is missing"),
        (value(1, output_schema={"type": "string"}), "does not fit output_schema"),
    ],
)
def test_a_data_step_fails_and_says_where_and_why(step, error):
    assert (told := run(step).error).startswith("step s1: ") and error in told


def test_assign_overwrites_appends_and_merges():
    writes = [("a", "overwrite", 1), ("a", "overwrite", 2), ("b", "append", [1]), ("b", "append", 2)]
    writes += [("c", "merge", {"x": 1, "y": 1}), ("c", "merge", {"y": 2})]
    steps = (value(what, writes=name, mode=mode) for name, mode, what in writes)
    assert run(*steps, value("{{vars}}")).output == {"a": 2, "b": [[1], 2], "c": {"x": 1, "y": 2}}


def test_a_map_step_takes_more_items_than_cel_could():
    flow = run({"kind": "map", "over": "{{inputs.all}}", "expr": "item + 1"}, inputs={"all": [0] * 12_000})
    assert flow.output == [1] * 12_000


def test_a_step_over_a_list_cannot_hold_up_the_supervisor_for_ever(monkeypatch):
    monkeypatch.setattr(data, "MAX_CPU_SECONDS", 0.05)
    step = {"kind": "map", "over": "{{inputs.all}}", "expr": "size(inputs.all)"}
    assert "computed for over" in run(step, inputs={"all": [0] * 20_000}).error


def test_a_csv_field_may_be_long():
    assert run(parse("a\n{{inputs.field}}"), inputs={"field": "x" * 200_000}).output == [{"a": "x" * 200_000}]


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ({"kind": "reduce", "over": [0] * 2000, "expr": "[acc]", "initial": 0}, "nested more than 100 deep"),
        ({"kind": "reduce", "over": [0] * 28, "expr": "index < 27 ? acc + acc : ''", "initial": "x"}, "64 MiB"),
        ({"kind": "map", "over": [*[1] * 70, 0], "expr": "1 / item == 1 ? inputs.mib : ''"}, "64 MiB"),
    ],
    ids=["deep", "doubling", "long"],
)
def test_a_step_over_a_list_stops_as_soon_as_its_result_is_too_much(step, error):
    assert (told := run(step, inputs={"mib": "x" * 2**20}).error).startswith("step s1: ") and error in told
