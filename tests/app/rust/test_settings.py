"""The table of the Rust agentd's settings: each row is read as ours, or refused by name."""

import json
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.app.rust import control_tools
from agentd.app.rust.rules import Fixed, Refused
from agentd.app.rust.spellings import SETTINGS
from agentd.base.errors import ConfigError
from agentd.config.fields import Section
from agentd.runtime.effects.endpoints import endpoints_of
from agentd.runtime.settings.root import AgentTools
from tests.support import fuzzing
from tests.support.settings import JOB, URL, loaded, problem, problems, settings, write
from tests.support.settings import scratch_folder as scratch_folder

USUAL = AgentTools.model_fields["internal"].default
KEY = "{{secret:KEY}}"
EXEC = {"security": {"exec": {"enabled": True, "allow": ["git"], "workdir": "."}}}
NOOP = {"kind": "noop"}
ENV = {"KEY": "made-up-key"}
CLIENT = {"issuer": "https://sso.example", "client_id": "me", "client_secret": KEY, "grant": "client_credentials"}


def config(raw, name="a.json"):
    return "-c", write(name, json.dumps(raw, indent=1))


def nested(path, value):
    """`a.b[].c` as `{a: {b: [{c: value}]}}`."""
    return reduce(
        lambda inner, key: {key[:-2]: [inner]} if key.endswith("[]") else {key: inner}, reversed(path.split(".")), value
    )


def server(**fields):
    return {"mcp": {"servers": [{"name": "crm", "endpoint": URL} | fields]}}


def peer(**fields):
    return {"a2a": {"peers": [{"name": "other", "endpoint": URL} | fields]}}


def principal(**fields):
    rule = {"match": {"bearer": KEY}, "role": "user"} | fields
    return {"a2a": {"listen": "http://127.0.0.1:8420", "principals": [rule]}}


def budget(**fields):
    return {"intelligence": {"budget": {"windows": [{"per": "day", "tokens": 9}]} | fields}}


def tools(**fields):
    return {"agent": {"tools": fields}}


def values_of(found):
    """Sections as plain mappings, which are equal whichever of their keys were written."""
    if isinstance(found, Section | dict):
        return {key: values_of(value) for key, value in dict(found).items()}
    return list(map(values_of, found)) if isinstance(found, tuple) else found


SAME = {
    "context": (
        {"context": {"model_window": 9000, "compact_at": 0.5, "keep_last": 4}},
        {"intelligence": {"context_window": 9000, "compact_at": 0.5}, "agent": {"keep_last": 4}},
    ),
    "refuse": (budget(on_exhausted="refuse"), budget(on_exhausted="fail")),
    "slow": (budget(on_exhausted="slow"), budget(on_exhausted="wait")),
    "no lifetime": (budget(lifetime_tokens=0), budget()),
    "degrade": (
        budget(on_exhausted="degrade", degrade={"model": "small"}),
        {
            "intelligence": budget(on_exhausted="degrade", degrade_to="degraded")["intelligence"]
            | {"models": {"degraded": "small"}}
        },
    ),
    "model token": (nested("intelligence.auth", {"kind": "static", "token": KEY}), nested("intelligence.token", KEY)),
    "server token": (server(auth={"kind": "static", "token": KEY}), server(headers={"Authorization": f"Bearer {KEY}"})),
    "server header": (
        server(auth={"kind": "static", "header": "X-Key", "value": KEY}, headers={"X-Team": "a"}),
        server(headers={"X-Team": "a", "X-Key": KEY}),
    ),
    "server oauth": (server(auth={"kind": "oauth2", **CLIENT}), server(oauth=CLIENT)),
    "peer token": (peer(auth={"kind": "static", "token": KEY}), peer(bearer=KEY)),
    "peer header": (peer(auth={"kind": "static", "header": "X-Key", "value": KEY}), peer(headers={"X-Key": KEY})),
    "bearer_ref": (principal(match={"bearer_ref": KEY}), principal()),
    "grants": (principal(grants=["workflow.*"]), principal(grants=["*"])),
    "families": (
        tools(internal=["memory", "plan.get", "finish"]),
        tools(internal=["memory_get", "memory_set", "memory_search", "memory_delete", "plan", "finish"]),
    ),
    "commas": (tools(internal="sleep, memory.get"), tools(internal=["sleep", "memory_get"])),
    "no control tools": (tools(internal="none"), tools(internal=[])),
    "server tools": (tools(mcp=["read_*", "crm.find"]) | server(), tools(allow=["*.read_*", "crm.find"]) | server()),
    "no server tools": (tools(mcp="none"), tools(allow=[])),
    "disabled": (
        nested("tools.disabled", ["subagent.run", "wipe"]) | tools(deny="*.drop"),
        tools(internal=[each for each in USUAL if each != "subagent_run"], deny=["*.drop", "*.wipe"]),
    ),
    "disabled by a glob": (
        nested("tools.disabled", ["*.run"]),
        tools(internal=[each for each in USUAL if not each.endswith("_run")], deny=["*.run"]),
    ),
    "exec among the control tools": (tools(internal=["finish", "exec"]) | EXEC, tools(internal=["finish"]) | EXEC),
    "exec beside no server tools": (tools(mcp="none") | EXEC, tools(allow=["exec.exec"]) | EXEC),
    "preflight": (nested("agent.preflight", "auto"), tools(internal=[*USUAL, "plan"])),
    "no preflight": (nested("agent.preflight", "never"), {}),
    "depth": (nested("limits.subagents.depth", 3), {}),
    "audit": (nested("observability.audit.sink", ["log", "store"]), {}),
    "trace": (nested("observability.log_level", "trace"), nested("observability.log_level", "debug")),
    "max": (nested("security.cgroup", {"memory_max": "max", "pids_max": "max"}), {}),
    "exec off": (nested("security.exec", {"enabled": False, "allow": ["git"]}), {}),
}


@pytest.mark.parametrize(("theirs", "ours"), SAME.values(), ids=SAME)
def test_their_spelling_gives_the_settings_that_ours_does(theirs, ours):
    assert values_of(settings(*JOB, *config(theirs), **ENV)) == values_of(settings(*JOB, *config(ours), **ENV))


@pytest.mark.parametrize("row", [each for each in SETTINGS if isinstance(each, Refused | Fixed)], ids=lambda r: r.at)
def test_what_is_not_honoured_is_refused_by_name_with_what_to_use(row):
    said = problems(*JOB, *config(nested(row.at, "other")))[0]
    assert said.startswith("a.json:")
    assert f" {row.at.replace('[]', '[0]')}: " in said
    assert said.endswith(row[-1])


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (server(auth={"kind": "aws"}), "mcp.servers[0].auth: the kind aws is not supported for a server."),
        (server(auth={"kind": "oauth2", "client_id": "me"}), "Set grant: authorization_code"),
        (server(auth={"kind": "oauth2", **CLIENT, "token_url": URL}), "mcp.servers[0].auth.token_url: is not supp"),
        (server(auth={"kind": "static"}), "takes token, or else header and value"),
        (server(auth="key"), "needs a kind"),
        (server(auth={"kind": "static", "token": "in-the-clear"}), "mcp.servers[0].auth: Authorization is a literal"),
        (server(auth={"kind": "static", "token": KEY}, headers={"authorization": KEY}), "is set already"),
        (peer(auth={"kind": "spiffe"}), "a2a.peers[0].auth: the kind spiffe is not supported for a peer."),
        (principal(grants=["knowledge.*"]), "knowledge.* is a command"),
        (nested("agent.preflight", "always"), "can only be auto or never"),
        (nested("limits.subagents.depth", 0), "leave subagent_run out"),
        (nested("store.kind", "http"), "Use postgres or mcp"),
        (nested("context.keep_lst", 3), "context.keep_lst: unknown key. Did you mean 'keep_last'?"),
        (tools(internal=["memory", "levitate"]), "agent.tools.internal[4]: must be"),
        (nested("security.exec", {"enabled": True, "allow": ["git"]}), "Give it workdir"),
        (nested("security.exec.timeout", "soon"), "a.json:4: security.exec.timeout: 'soon' is not a duration"),
        ({"context": {"model_window": 9}, "intelligence": {"context_window": 9}}, "which is set already"),
    ],
)
def test_a_mistake_in_their_spelling_is_named(raw, words):
    assert words in problem(*JOB, *config(raw), **ENV)


def test_an_error_in_a_translated_value_names_the_line_and_key_that_were_written():
    file = write("a.yaml", "context:\n  keep_last: 2\n  model_window: vast\nintelligence:\n  model: [1]\n")
    assert problems(*JOB, "-c", file) == [
        "a.yaml:3: context.model_window: must be a whole number.",
        "a.yaml:5: intelligence.model: must be text. Put it in quotes.",
    ]


def test_a_later_layer_wins_under_either_name():
    theirs, ours = (
        config(nested("context.model_window", 1000)),
        config(nested("intelligence.context_window", 2), "b.json"),
    )
    assert settings(*JOB, *theirs, *ours).intelligence.context_window == 2
    assert settings(*JOB, *ours, *theirs).intelligence.context_window == 1000


def test_all_control_tools_include_each_one_that_their_names_stand_for():
    assert set(control_tools.NAMES.values()) < set(settings(*JOB, *config(tools(internal="all"))).control_tools)


@pytest.mark.parametrize(
    ("more", "is_withheld"),
    [({}, True), ({"config_version": None}, False), ({"security": {"allow_trifecta": True}}, False), (server(), False)],
)
def test_delegate_is_withheld_only_where_it_would_have_their_config_refused(more, is_withheld):
    servers = [{"name": "web", "endpoint": URL}, {"name": "vault", "endpoint": URL, "tags": {"*": "sensitive"}}]
    raw = {"config_version": "2", "mcp": {"servers": servers}} | peer() | more
    found = loaded(*JOB, "--listen", "http://127.0.0.1:1", *config(raw))
    assert ("delegate" not in found.settings.control_tools, bool(found.warnings)) == (is_withheld, is_withheld)


def hooks(default_auth, *starts):
    steps = {f"h{n}": {"kind": "webhook", "path": f"/{n}"} | each for n, each in enumerate(starts)}
    workflow = {"name": "w", "steps": steps | {"end": {"kind": "finish", "depends_on": list(steps)}}}
    return config({"webhooks": {"listen": "http://127.0.0.1:1", "default_auth": default_auth}, "workflows": [workflow]})


def test_default_auth_goes_to_each_webhook_that_has_none():
    flags = hooks({"hmac": {"secret": KEY, "algo": "sha256"}}, {}, {"auth": {"bearer": KEY}})
    [workflow] = settings(*flags, **ENV).workflows
    assert [start.auth.scheme for _, start in workflow.starts()] == ["hmac", "bearer"]


def test_a_mistake_in_default_auth_is_named_once_where_it_was_written():
    assert "webhooks.default_auth.bearer: the secret KEY is not set" in problem(*hooks({"bearer": KEY}, {}, {}))


def test_config_references_are_filled_in_settings_and_keep_their_type():
    raw = {"vars": {"base": "https://gw.example", "most": {"steps": 7}}, "agent": {"instruction": "Do {{config.most}}"}}
    raw |= {
        "intelligence": {"endpoints": "{{config.base}}/v1"},
        "limits": {"run": {"steps": "{{ config.most.steps }}"}},
    }
    found = settings(*config(raw))
    assert (found.intelligence.endpoints[0].url.value, found.limits.run.steps) == ("https://gw.example/v1", 7)
    assert found.agent.instruction.text == 'Do {"steps":7}'


def test_in_a_workflow_only_the_fields_that_take_no_template_are_filled():
    steps = {
        "tick": {"kind": "schedule", "every": "{{config.period}}"},
        "get": {"kind": "http", "depends_on": "tick", "url": "https://x.example/{{config.period}}"},
        "end": {"kind": "finish", "depends_on": "get"},
    }
    steps["get"]["retry"] = {"max": "{{config.tries}}"}
    raw = {"vars": {"period": "1m", "tries": 2}, "workflows": [{"name": "w", "steps": steps}]}
    tick, get, _ = settings(*config(raw)).workflows[0].steps.values()
    assert (tick.every, get.retry.max, get.url.source) == (60, 2, steps["get"]["url"])


def test_a_reference_to_nothing_is_an_error_but_in_an_instruction_is_left_as_text():
    raw = {"vars": {"model": "m"}, "intelligence": {"model": "{{config.modle}}"}}
    assert "intelligence.model: {{config.modle}}: vars has no 'modle'. Did you mean" in problem(*JOB, *config(raw))
    found = loaded("--instruction", "Explain {{config.x}}", "--intelligence", URL)
    assert (found.settings.agent.instruction.text, found.warnings) == ("Explain {{config.x}}", ())


def test_a_reference_cannot_put_a_literal_secret_in_a_file():
    raw = {"vars": {"key": "in-the-clear"}, "intelligence": {"token": "{{config.key}}"}}
    assert "is a literal secret" in problem(*JOB, *config(raw))


def after(**steps):
    get = {"kind": "http", "url": URL, "depends_on": "start"}
    linked = {name: {"depends_on": "get"} | step for name, step in steps.items()}
    return {"start": {"kind": "once"}, "get": get, **linked, "end": {"kind": "finish", "depends_on": list(steps)}}


def each_of(steps):
    return {"kind": "foreach", "over": [1], "body": {"steps": steps}}


def started_by(start):
    return {"s": start, "end": {"kind": "finish", "depends_on": "s"}}


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (after(a={"kind": "noop", "when": "steps.get.status == 'done'"}), 'steps.a.when: a step that succeeded is "'),
        (after(a={"kind": "assert", "condition": 'steps["get"].status in ["skipped", "done"]'}), "steps.a.condition"),
        (after(a={"kind": "switch", "on": "{{steps.get.status}}", "cases": {"done": "end"}}), "steps.a.cases"),
        (after(a={"kind": "noop", "when": "steps.get.output.status == 302"}), "List the statuses"),
        (started_by({"kind": "schedule", "every": "1h"}), "Set catch_up"),
        (after(a=each_of({"x": NOOP, "y": NOOP})), "several last steps"),
        (after(a=each_of({"x": NOOP, "y": NOOP | {"depends_on": "x"}})), None),
        (started_by({"kind": "event", "on": "workflow.failed", "filter": "payload.status == 'cancelled'"}), "not fire"),
        (after(a={"kind": "noop", "when": "steps.get.output.json.status == 'done'"}), None),
        (started_by({"kind": "schedule", "every": "1h", "catch_up": "one"}), None),
    ],
)
def test_a_workflow_that_expects_their_meaning_is_warned(steps, words):
    warnings = loaded(*config({"config_version": "2", "workflows": [{"name": "w", "steps": steps}]})).warnings
    assert [words in each for each in warnings] == ([True] if words else [])


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (server(tags={"send_*": ["egress"]}), "a tag holds only for the tools that its glob matches"),
        (nested("limits.subagents.total", 9) | principal(), "it counts for each run here"),
        (tools(internal=["memory"]) | EXEC, "it leaves out exec"),
    ],
)
def test_some_settings_are_warned_of_only_in_a_config_of_their_version(raw, words):
    base = config({"agent": {"instruction": "Do."}, "intelligence": {"endpoints": URL}}, "base.json")
    assert loaded(*base, *config(raw), **ENV).warnings == ()
    [warning] = loaded(*base, *config(raw | {"config_version": "2"}), **ENV).warnings
    assert words in warning


@pytest.mark.parametrize(
    ("internal", "denied"), [("none", True), (["memory"], True), (["exec"], False), ("all", False)]
)
def test_their_list_of_control_tools_decides_on_exec(internal, denied):
    found = settings(*JOB, *config(tools(internal=internal) | EXEC | {"config_version": "2"}))
    assert ("exec.exec" in found.agent.tools.deny) == denied


def test_a_preflight_is_said_to_be_no_call():
    [warning] = loaded(*JOB, *config(nested("agent.preflight", "auto"))).warnings
    assert "agent.preflight: no call is made before a turn" in warning


@pytest.mark.parametrize("access", [{"token": KEY}, {"token_file": "key"}, {"auth": {"kind": "static", "token": KEY}}])
def test_their_token_is_the_first_endpoints_even_on_one_host(access):
    write("key", ENV["KEY"])
    model = {"endpoints": ["https://a.example/v1", "https://a.example:8443/v1"]} | access
    found = loaded("--instruction", "Go.", *config({"config_version": "2", "intelligence": model}), **ENV)
    assert [each.headers.get("authorization") for each in endpoints_of(found.settings)] == ["Bearer made-up-key", None]


THEIR_KEYS = "kind", "name", "token", "header", "value", "enabled", "allow", "grant", "client_id", "every", "url"
THEIR_VALUES = fuzzing.values(THEIR_KEYS, ["static", "oauth2", "all", "none", "5s", URL, KEY, "{{config.a}}"])


@fuzzing.with_fixtures
@given(st.sampled_from([row.at for row in SETTINGS]), THEIR_VALUES, st.sampled_from([{}, {"config_version": 2}]))
def test_any_value_in_any_row_is_read_or_refused(path, value, version):
    try:
        assert settings(*JOB, *config(version | nested(path, value)), **ENV).agent
    except ConfigError as error:
        assert error.problems
