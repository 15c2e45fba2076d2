import pytest

from agentd.workflow.cel import DataError, Expression


def evaluate(source, x=None, **scope):
    return Expression(source).evaluate({"x": x, **scope})


@pytest.mark.parametrize(
    ("source", "x", "result"),
    [
        ("x == 3.0", 3, True),
        ("double(x) + 0.5", 1, 1.5),
        ("has(x.b)", {"a": 1}, False),
        ("x.a == 1 && 'b' in x", {"a": 1, "b": 2}, True),
        ("x.map(n, n > 1 ? 'big' : 'small')", [1, 2], ["small", "big"]),
        ("x.map(n, n > 1, n * 2).filter(n, n == 4 || n == 9)", [1, 2, 3], [4]),
        (
            "x.map(t, timestamp(t)).filter(t, t.getFullYear() > 2000)",
            ["2020-01-01T00:00:00Z"],
            ["2020-01-01T00:00:00Z"],
        ),
        ("'.map(a, b)'", None, ".map(a, b)"),
        ("duration('90s')", None, "90s"),
        ("size(x.map(n, n))", [0] * 2000, 2000),
        ("x.all(n, n == 0)", [0] * 9000, True),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_expression_gives_json(source, x, result):
    assert evaluate(source, x) == result


@pytest.mark.parametrize(
    ("source", "x", "problem"),
    [
        ("x == 'admin'", "admin\0x", "NUL"),
        ("'admin' in x", {"admin\0x": 1}, "NUL"),
        ("x.missing", {}, "missing"),
        ("1 / x", 0, "divide by zero"),
        ("x + 0.5", 1, r"Convert with double\(\)"),
        ("x", 2**70, "out of range"),
        ("1.0 / 0.0", None, "JSON cannot hold"),
        ("{1: {}, '1': {'a': 1}}", None, "JSON cannot hold"),
        ("b'a'", None, "JSON cannot hold"),
        ("x.map(n, n)", [0] * 2600, "use a map, filter or reduce step"),
        ("x.filter(n, true)", [0] * 20_000, "use a map, filter or reduce step"),
    ],
    ids=lambda each: each if isinstance(each, str) and each.isprintable() else "",
)
def test_what_the_library_would_get_wrong_is_an_error(source, x, problem):
    with pytest.raises(DataError, match=problem):
        evaluate(source, x)


@pytest.mark.parametrize("x", ["yes", 1, None, [True]])
def test_a_guard_must_be_a_bool(x):
    with pytest.raises(DataError, match="not true or false"):
        Expression("x").holds({"x": x})


def test_only_what_is_named_is_converted():
    assert evaluate("x.a + size('y')", {"a": 1, "b": "\0"}, y=object()) == 2


def test_a_map_comes_out_in_the_same_order_in_every_process():
    assert list(evaluate("x", dict.fromkeys("dbeac", 1))) == list("abcde")
