"""What loading refuses in a workflow, where it finds workflows, and the schema that editors get."""

import json

import jsonschema
import pytest

from tests.simulation.generator import generate
from tests.support.flows import chain
from tests.support.settings import loaded, problem, problems, scratch_folder, settings, write  # noqa: F401

START, END = "start: {kind: once}", "end: {kind: finish, depends_on: start}"
FILE = f"steps:\n  {START}\n  {END}\n"


def config(*steps):
    """The first step is on line 4."""
    return "-c", write("a.yaml", "workflows:\n  - name: w\n    steps:\n" + "".join(f"      {s}\n" for s in steps))


def with_step(fields):
    return config(f"x: {{depends_on: start, {fields}}}", START, END)


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ("kind: slep", "Did you mean 'sleep'?"),
        ("kind: noop, timout: 1s", "Did you mean 'timeout'?"),
        ("kind: cron", "Did you mean 'schedule'?"),
        ("kind: xyzzy", "workflow.signal."),
        ("kind: schedule, every: 1d, timezone: UTC", "Did you mean 'tz'?"),
        ("kind: noop, needs: start", "Did you mean 'depends_on'?"),
        ("kind: noop, prompt: Hi", "Choose from: cache, depends_on"),
        ("kind: sleep", "duration is required"),
        ("kind: sleep, duration: soon", "is not a duration"),
        ("kind: mcp.tool, server: box, tool: t", "no server is named 'box'"),
        ("kind: workflow, name: other", "no workflow is named 'other'"),
        ("kind: noop, when: '1 +'", "is not valid CEL"),
        ("kind: noop, when: 'item > 1'", "undeclared reference to 'item'"),
        ("kind: noop, when: '{{inputs.a}}'", "without {{ }}"),
        ("kind: assign, value: {a: ['CEL: )']}", "is not valid CEL"),
        ("kind: assign, value: '{{steps.end.output}}'", "'end', which is not upstream"),
        ("kind: assign, value: 'CEL: steps.x.output'", "'x', which is not upstream"),
        ("kind: assign, value: '{{steps.start.result}}'", "a step has only output"),
        ("kind: assign, value: '{{input.a}}'", "Did you mean 'inputs'?"),
        ("kind: assign, value: '{{config.a}}'", "vars has no 'a'"),
        ("kind: assign, value: '{{inputs.a}'", "never closed"),
        ("kind: assign, value: '{{secret:A}}'", "cannot hold a secret"),
        ("kind: switch, on: 1, cases: {a: nowhere}", "no step is named 'nowhere'"),
        ("kind: validate, value: 1, schema: {type: nope}", "is not a JSON Schema"),
        ("kind: manual", "a start cannot come after"),
        ("kind: iterate, body: {steps: {a: {kind: once}}}", "a body cannot hold a start"),
        ("kind: iterate, body: {steps: {a: {kind: assign, value: '{{steps.end.output}}'}}}", "not upstream"),
        ("kind: http, url: 'https://h.example', json: '{{secret:A}}'", "cannot hold a secret"),
        ("kind: http, url: 'https://h.example', headers: {X: '{{secret:UNSET}}'}", "UNSET is not set"),
        ("kind: http, url: 'https://h.example', headers: {Authorization: Bearer abcdefgh}", "literal secret"),
        ("kind: http, url: 'https://h.example', query: {api_key: abcdefgh}", "literal secret"),
        ("kind: http, url: 'https://h.example?q={{inputs.q}}&api_key=abcdefgh'", "literal secret"),
        ("kind: http, url: 'https://me:abcdefgh@h.example/{{inputs.q}}'", "literal secret"),
    ],
)
def test_a_bad_step_is_refused_with_its_file_and_line(fields, told):
    assert (only := problem(*with_step(fields))).startswith("a.yaml:4: ") and told in only


@pytest.mark.parametrize(
    ("steps", "line", "told"),
    [
        (["x: {kind: noop, depends_on: [start, x]}", START, END], 4, "form a cycle: x -> x"),
        ([START, END, "x: {kind: noop}"], 6, "is unreachable"),
        ([START, END, "x: {kind: noop, depends_on: end}"], 6, "the run has ended at end"),
        ([START, "end: {kind: finish, depends_on: strat}"], 5, "Did you mean 'start'?"),
        ([START], 3, "has no finish"),
        (["end: {kind: finish}"], 3, "has no start"),
    ],
)
def test_a_bad_graph_is_refused_with_its_file_and_line(steps, line, told):
    assert (first := problems(*config(*steps))[0]).startswith(f"a.yaml:{line}: ") and told in first


def test_only_a_workflow_with_a_model_step_needs_an_endpoint():
    assert settings(*config(START, END)).workflows
    assert "no model endpoint" in problem(*with_step("kind: think, prompt: Why?"))


def test_an_http_steps_secret_is_resolved_but_stays_a_reference_in_the_definition():
    flags = with_step("kind: http, url: 'https://h.example?key={{secret:A}}&token=t-{{inputs.t}}'")
    found = loaded(*flags, A="long-secret")
    assert found.secrets == {"{{secret:A}}": "long-secret"}
    assert "long-secret" not in json.dumps(found.settings.workflows[0].source)
    assert found.redactor.with_stars("long-secret") == "***"


def test_workflows_are_read_from_files_and_folders_beside_the_config():
    for name in (
        "one.yaml",
        "all/b.yml",
        "all/a.yaml",
        "all/.hidden.yaml",
        "all/notes.txt",
        "some/c.wf",
        "some/d.yaml",
    ):
        write(f"conf/{name}", FILE)
    write("conf/a.yaml", "workflows: [{name: first, file: one.yaml}, {dir: all}, {dir: some, glob: '*.wf'}]")
    assert [each.name for each in settings("-c", "conf/a.yaml").workflows] == ["first", "a", "b", "c"]


@pytest.mark.parametrize(
    ("entries", "told"),
    [
        ("{file: bad.yaml}", "bad.yaml:4: "),
        ("{file: none.yaml}", "none.yaml: cannot be read"),
        ("{dir: none}", "holds no YAML or JSON file"),
        ("{dir: ., glob: /etc/*}", "a.yaml:1: "),
        ("{file: good.yaml, steps: {}}", "not a mixture"),
        ("{file: good.yaml}, {file: good.yaml}", "already named 'good'"),
    ],
)
def test_a_bad_include_is_refused(entries, told):
    write("good.yaml", FILE)
    write("bad.yaml", FILE + "  x: {kind: noop}\n")
    assert told in problem("-c", write("a.yaml", f"workflows: [{entries}]"))


def test_the_config_schema_accepts_real_workflows_and_refuses_a_misspelt_field(agentd):
    validator = jsonschema.Draft202012Validator(json.loads(agentd.run("--config-schema").stdout))
    for seed in range(12):
        validator.validate(generate(seed))
    validator.validate({"workflows": [{"name": "a", "file": "a.yaml"}, {"dir": "flows", "glob": "*.yaml"}]})
    typo = {"kind": "sleep", "duration": 1, "timout": 1}
    for step in (typo, {"kind": "slep"}, {"kind": "iterate", "body": {"steps": {"a": typo}}}):
        assert not validator.is_valid({"workflows": [chain(step)]})


def test_workflows_in_a_map_by_name_are_told_to_be_a_list():
    found = problem("-c", write("a.yaml", "workflows:\n  nightly:\n    steps: {start: {kind: once}}"))
    assert found.endswith("workflows: must be a list. Write `- name: nightly` for `nightly:`.")
