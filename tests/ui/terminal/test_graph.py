from textwrap import dedent

from hypothesis import given
from hypothesis import strategies as st

from agentd.runtime.runs.page_views import Body, Parent, StepView
from agentd.ui.terminal import graph
from tests.support.views import blank


def steps(bodies=None, **parents):
    return [
        blank(
            StepView,
            id=name,
            state="pending",
            parents=[Parent(each, "") for each in after],
            bodies=[Body(label, inner) for label, inner in (bodies or {}).get(name, {}).items()],
        )
        for name, after in parents.items()
    ]


def drawn(steps):
    lines = (line for row in graph.rows(steps) for line in (row.rails.replace("*", row.path[-1]), row.joins))
    return "\n".join(filter(None, map(str.rstrip, lines)))


def test_branches_leave_their_parents_rail_and_join_again():
    expected = """\
        a
        │
        ├─b
        │ │
        ├─│─c
        │ ├─╯
        d │
        ├─╯
        e"""
    assert drawn(steps(a="", b="a", c="a", d="a", e="bcd")) == dedent(expected)


def test_a_body_is_drawn_inside_its_step():
    expected = """\
        a
        │
        │ ┊ x
        │ ┊ │
        │ ┊ y
        │ ┊
        b"""
    assert drawn(steps({"a": {"body": steps(x="", y="x")}}, a="", b="a")) == dedent(expected)


def test_a_wide_fan_needs_three_rails_and_a_tangle_none():
    fan = steps(a="", **{f"s{at}": "a" for at in range(50)}, z=[f"s{at}" for at in range(50)])
    assert max(len(row.rails) for row in graph.rows(fan)) == 5
    tangle = steps(**{f"a{at}": "" for at in range(20)}, **{f"b{at}": [f"a{at}"] for at in range(20)})
    assert {block.value[0].rails for block in graph.blocks(tangle, has_ended=False)} == {"*"}


@given(st.lists(st.sets(st.integers(0, 9)), max_size=10))
def test_any_graph_has_a_row_for_each_step_and_no_rail_that_leads_nowhere(wanted):
    made = steps(**{str(at): [str(each) for each in parents if each < at] for at, parents in enumerate(wanted)})
    rows = list(graph.rows(made))
    assert [row.rails.count("*") for row in rows] == [1] * len(made)
    assert not rows or not rows[-1].passing
