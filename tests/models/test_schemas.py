import copy

from hypothesis import given
from hypothesis import strategies as st

from agentd.base.schemas import violations
from agentd.models.schemas import portable


def test_a_choice_at_the_root_becomes_properties_that_allow_every_branch():
    by_id = {"properties": {"by": {"const": "id"}, "id": {"type": "integer"}}, "required": ["by", "id"]}
    by_name = {"properties": {"by": {"const": "name"}, "name": {"type": "string"}}, "required": ["by", "name"]}
    schema = {"type": "object", "oneOf": [by_id, {"$ref": "#/$defs/name"}], "$defs": {"name": by_name}}
    copied = portable(schema)
    assert ("oneOf" in copied, list(copied["properties"]), copied["required"]) == (False, ["by", "id", "name"], ["by"])
    assert [violations(copied, each) for each in ({"by": "id", "id": 1}, {"by": "name", "name": "a"})] == [None, None]


def test_every_array_gets_items_and_data_that_looks_like_one_is_let_be():
    field = {"anyOf": [{"type": ["array", "null"]}], "default": {"type": "array"}}
    copied = portable({"type": "object", "properties": {"default": field}})["properties"]["default"]
    assert copied == {"anyOf": [{"type": ["array", "null"], "items": {}}], "default": {"type": "array"}}


KEYS = st.sampled_from(["type", "properties", "required", "anyOf", "allOf", "items", "$ref", "$defs", "a"])
LEAVES = st.sampled_from([None, True, 1, "array", "a", "#/$defs/a", "#"])
ANYTHING = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=12)


@given(st.dictionaries(KEYS, ANYTHING))
def test_any_schema_at_all_gives_an_object_and_is_itself_unchanged(schema):
    original = copy.deepcopy(schema)
    copied = portable(schema)
    assert (copied["type"], {"anyOf", "allOf"} & copied.keys(), schema) == ("object", set(), original)
