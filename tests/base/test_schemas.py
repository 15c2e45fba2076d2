import signal

import pytest

from agentd.base.schemas import check_schema, violations

SCHEMA = {"properties": {"rows": {"items": {"type": "integer"}}}, "required": ["rows"]}


def test_a_violation_says_where_and_what():
    assert violations(SCHEMA, {"rows": [1]}) is None
    assert violations(SCHEMA, {}) == "'rows' is a required property"
    assert violations(SCHEMA, {"rows": [1, "2"]}) == "rows[1]: '2' is not of type 'integer'"


def test_violations_are_few_and_short_however_large_the_value():
    assert len(violations(SCHEMA, {"rows": ["x" * 10_000] * 100})) < 2000


def test_a_schema_is_read_in_the_draft_that_it_names():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert violations(schema, ["a", 1]) is None
    assert violations(schema, [1])


def test_a_pattern_that_only_javascript_can_read_is_left_unchecked():
    schema = {"properties": {"name": {"type": "string", "pattern": r"^\p{L}+$"}, "id": {"pattern": "^a"}}}
    assert violations(schema, {"name": "Zoë"}) is None
    assert violations(schema, {"name": 1}) and violations(schema, {"id": "b"})


@pytest.mark.parametrize("schema", [{"type": 7}, {"$ref": "#/nowhere"}, {"$ref": "#"}, {"$schema": []}])
def test_a_broken_schema_accepts_nothing(schema):
    assert violations(schema, {}).startswith("its schema cannot be used")


def test_a_check_that_runs_away_is_stopped_and_leaves_no_timer():
    wrong = violations({"patternProperties": {"^(a+)+$": {}}}, {"a" * 60 + "!": 1}, cpu_seconds=0.05)
    assert "takes too long" in wrong
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)


def test_check_schema_points_at_the_fault():
    with pytest.raises(ValueError, match=r"at \$\.required"):
        check_schema({"required": "rows"})
