"""Workflows as the Rust agentd spells them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.app.rust.workflow_spellings import EVERY_STEP, STEPS, WORKFLOW
from agentd.base.errors import ConfigError
from tests.app.rust.test_settings import nested
from tests.support import fuzzing
from tests.support.settings import problem, scratch_folder, settings, write  # noqa: F401

LISTENERS = {"a2a": {"listen": "http://127.0.0.1:0"}}


def config(step, is_start=False, **more):
    steps = {"x": step} if is_start else {"start": {"kind": "manual"}, "x": step | {"depends_on": "start"}}
    workflow = {"name": "w", "steps": steps | {"end": {"kind": "finish", "depends_on": "x"}}} | more
    raw = {"workflows": [workflow], "mcp": {"servers": [{"name": "box", "command": "true"}]}} | LISTENERS
    if step["kind"] == "webhook":
        raw["webhooks"] = {"listen": "http://127.0.0.1:0"}
    return "-c", write("a.json", json.dumps(raw))


def read_as(step, is_start=False):
    found = settings(*config(step, is_start)).workflows[0].source["steps"]["x"]
    return {field: value for field, value in found.items() if field != "depends_on"}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"kind": "workflow.wait", "run": "r"}, {"kind": "wait", "on": "run", "run": "r"}),
        ({"kind": "a2a.wait", "timeout": 5}, {"kind": "wait", "on": "message", "timeout": 5}),
        ({"kind": "wait", "on": "subagent", "subagent": "s"}, {"kind": "wait", "on": "run", "run": "s"}),
        ({"kind": "wait", "on": "deadline", "timeout": "5m"}, {"kind": "sleep", "duration": "5m"}),
        ({"kind": "checkpoint", "name": "half"}, {"kind": "noop", "description": "half"}),
        ({"kind": "tool", "name": "memory.get", "args": {"key": "k"}}, {"kind": "memory.get", "key": "k"}),
        ({"kind": "template", "value": [1]}, {"kind": "assign", "value": [1]}),
    ],
)
def test_a_step_is_read_as_ours(theirs, ours):
    assert read_as(theirs) == ours


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"kind": "schedule", "at": "02:30Z"}, {"kind": "schedule", "cron": "30 2 * * *"}),
        ({"kind": "schedule", "at": "10m"}, {"kind": "loop", "delay": "10m", "max_iterations": 1}),
        ({"kind": "schedule", "at": "2030-01-31T09:00"}, {"kind": "schedule", "at": "2030-01-31T09:00"}),
        ({"kind": "loop", "every": "1m"}, {"kind": "loop", "interval": "1m"}),
        ({"kind": "event", "on": "workflow_failed"}, {"kind": "event", "on": "workflow.failed"}),
        ({"kind": "signal", "name": "go", "deliver": "run"}, {"kind": "signal", "name": "go"}),
        (
            {"kind": "webhook", "path": "/a", "respond": {"status": 200}},
            {"kind": "webhook", "path": "/a", "status": 200},
        ),
        (
            {"kind": "subscribe", "server": "box", "uri": "a://b", "debounce": "2s"},
            {"kind": "subscribe", "server": "box", "uri": "a://b", "debounce_ms": 2000},
        ),
    ],
)
def test_a_start_is_read_as_ours(theirs, ours):
    assert read_as(theirs, is_start=True) == ours


@pytest.mark.parametrize(
    ("step", "told"),
    [
        ({"kind": "noop", "on_error": "goto:start"}, "goto is not supported. Set `on_error: continue`"),
        ({"kind": "search.query", "query": "q"}, "search.query is not supported. Call your server's tool"),
        ({"kind": "tool", "name": "knowledge.get"}, "knowledge.get is not supported"),
        ({"kind": "tool", "name": "memory.get", "args": "{{inputs}}"}, "memory.get is a kind of step here"),
        ({"kind": "wait", "on": "webhook", "webhook": {}}, "Give a `webhook` start a `workflow.signal` step"),
        ({"kind": "wait", "on": "deadline"}, "needs a timeout"),
        ({"kind": "emit", "metric": "m"}, "metric: is not supported"),
        ({"kind": "workflow", "name": "w", "cascade": True}, "use `workflow.cancel`"),
        ({"kind": "human", "question": "Go?", "to": "ops"}, "no channel under notify has the name 'ops'"),
    ],
)
def test_what_is_not_honoured_in_a_step_is_refused_once_with_what_to_use(step, told):
    assert told in problem(*config(step))


@pytest.mark.parametrize(
    ("fields", "told"), [({"version": 2}, "can only be 3"), ({"outputs": {}}, "Put `output_schema` on its `finish`")]
)
def test_what_is_not_honoured_in_a_workflow_is_refused(fields, told):
    assert told in problem(*config({"kind": "noop"}, **fields))


def test_a_command_cannot_hide_one_of_agentds_own():
    assert "status is one of agentd's own commands" in problem(*config({"kind": "a2a", "command": "status"}, True))


ROWS = [(kind, row.at) for kind, rows in STEPS.items() for row in (*rows, *EVERY_STEP)]
WORDS = "tool", "memory.get", "a2a.wait", "deadline", "subagent", "goto:x", "5s", "{{config.a}}"
VALUES = fuzzing.values(("kind", "name", "key", "max", "backoff", "schema"), WORDS)


@fuzzing.with_fixtures
@given(st.sampled_from(ROWS), st.sampled_from([row.at for row in WORKFLOW]), VALUES, st.booleans())
def test_any_value_in_any_row_is_read_or_refused(row, workflow_path, value, is_in_the_step):
    kind, path = row
    in_step, in_workflow = (nested(path, value), {}) if is_in_the_step else ({}, nested(workflow_path, value))
    try:
        assert settings(*config({"kind": kind} | in_step, **in_workflow)).workflows
    except ConfigError as error:
        assert error.problems
