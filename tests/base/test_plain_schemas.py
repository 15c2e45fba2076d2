from itertools import combinations

import pytest
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

from agentd.base.plain_schemas import plainly_fits

KEYWORDS = [
    *({"type": name} for name in ("string", "integer", "number", "boolean", "object", "array", "null", ["string"])),
    *({"properties": {"a": each}} for each in (True, False, {"type": "integer"}, {"minimum": 2}, {"$ref": "#"})),
    *({"additionalProperties": each} for each in (True, False, {"type": "string"})),
    *({"items": each} for each in (False, {"type": "string"}, {"enum": ["a"]})),
    {"required": ["a"]},
    {"enum": ["a", 1]},
    {"maxLength": 0},
    {"patternProperties": {"b": False}},
    {"$schema": "http://json-schema.org/draft-07/schema#"},
    {"description": "words"},
]
VALUES = [None, True, 1, 1.0, 1.5, "", "a", "b", [], ["a"], ["a", 1], {}, {"a": 1}, {"a": True}, {"a": 3, "b": 1}]


def test_whatever_plainly_fits_also_fits_by_jsonschema():
    schemas = [first | second for first, second in combinations([{}, *KEYWORDS], 2)]
    fitting = [(schema, value) for schema in schemas for value in VALUES if plainly_fits(schema, value)]
    assert len(fitting) > 100
    for schema, value in fitting:
        assert validator_for(schema, Draft202012Validator)(schema).is_valid(value), (schema, value)


def test_the_arguments_of_a_usual_tool_plainly_fit():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "to": {"type": "array", "items": {"type": "string"}, "description": "Who gets it."},
            "urgency": {"type": "string", "enum": ["low", "high"], "default": "low"},
            "copies": {"type": "integer", "minimum": 1},
        },
        "required": ["to"],
        "additionalProperties": False,
    }
    assert plainly_fits(schema, {"to": ["a", "b"], "urgency": "high"})


@pytest.mark.parametrize(
    "schema",
    [None, "object", {"required": True}, {"properties": []}, {"type": "thing"}, {"$schema": "urn:other"}, {"new": 1}],
)
def test_a_broken_or_unknown_schema_is_left_to_jsonschema(schema):
    assert not plainly_fits(schema, {})
