"""Strategies for fuzzing a parser. Purely random input is refused at its first character, so these use its words."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
"""For a test whose examples can share its fixtures."""

_ODD_TEXTS = "", " ", "\n", "\r\n", "\0", "é", "²", "٣", "\u2028", "😀", "0", "-1", "1.5", "1e999", "9" * 30
_ODD_VALUES = None, True, False, 0, 1, -1, 1.5, 10**30, 1e308, "", "x", "\0", "{{", [], {}
_TYPES = "string", "integer", "number", "boolean", "null", "array", "object"


def texts(*words):
    """Text that is made of these words, and of what often trips a parser."""
    return st.lists(st.sampled_from(words) | st.sampled_from(words + _ODD_TEXTS), max_size=12).map("".join)


def values(keys=("a", "b"), words=()):
    """JSON whose maps have these keys, and whose leaves are these words or odd values."""
    return st.recursive(
        st.sampled_from([*words, *_ODD_VALUES]),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keys), inner, max_size=3),
        max_leaves=6,
    )


def _holding(inner):
    fields = st.dictionaries(st.sampled_from("ab"), inner)
    return st.one_of(
        st.fixed_dictionaries({"type": st.just("array")}, optional={"items": inner, "default": values()}),
        st.fixed_dictionaries({"type": st.just("object"), "properties": fields}, optional={"required": st.just(["a"])}),
        st.fixed_dictionaries({"anyOf": st.lists(inner, min_size=1, max_size=2)}),
    )


_KEYWORDS = {
    "type": st.sampled_from([*_TYPES, ["string", "null"]]),
    "enum": st.lists(values(), min_size=1, max_size=2),
    "default": values(),
}
SCHEMAS = st.recursive(st.fixed_dictionaries({}, optional=_KEYWORDS), _holding, max_leaves=4)
"""Valid JSON Schemas, whose properties have the keys that `values` gives by default."""
