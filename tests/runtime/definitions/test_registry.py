"""What a model defines holds no more than the model does."""

from types import SimpleNamespace

import pytest

from agentd.base.effects import DefineWorkflow, ListTools, Narrowing
from agentd.base.events import Limits
from agentd.base.outcomes import Failure, Tool
from agentd.config.secrets import Vault
from agentd.runtime.access import Denied
from agentd.tools.settings import Server
from tests.support.chains import agent, chain, tool
from tests.support.clockwork import bench_fixture  # noqa: F401

pytestmark = pytest.mark.anyio

ALL = "workflow_define", "workflow_run", "subscribe", "memory_get", "memory_set", "ask_human", "resource_read"
TAGS = {"web": "untrusted_input", "vault": "sensitive", "mail": "egress", "late": "untrusted_input"}
HELD = "web.*", "mail.*", *ALL[:5]
HTTP = {"kind": "http", "url": "http://127.0.0.1/"}
REMEMBER = {"kind": "memory.set", "key": "k", "value": 1}


def connection(name):
    """As one that has listed its tools, or for `late`, one that never has."""
    server = Server.model_validate({"name": name, "command": "x", "tags": {"*": TAGS[name]}}, context=Vault({}))
    up = name != "late"
    tools = {"do": Tool(name, "do", "", {"type": "object", "additionalProperties": False})} if up else {}
    return SimpleNamespace(
        server=server, tools=tools, has_resources=up, can_subscribe=up, has_connected=up, instructions=""
    )


def subscribe(server):
    return {"kind": "subscribe", "server": server, "uri": "a://b"}


def run(name):
    return {"kind": "workflow", "name": name}


async def boot(bench, *others, held=HELD, internal=ALL, deny=(), approve="none", steps=(), **more):
    author = chain("author", "manual", agent(tools=list(held)), *steps)
    await bench.boot(
        author,
        *others,
        connections={name: connection(name) for name in TAGS},
        mcp={"servers": [{"name": name, "command": "x"} for name in TAGS]},
        agent={"tools": {"internal": list(internal), "deny": list(deny)}, "approve": approve},
        **more,
    )


async def define(bench, definition, held=HELD, tools=ALL):
    await bench.instance.define(DefineWorkflow(definition, (Narrowing(held),), tools))
    await bench.settle()


def nested(step):
    inner = {"kind": "parallel", "branches": {"b": {"steps": {"x": step}}}}
    return {"kind": "foreach", "over": [1], "body": {"steps": {"p": inner}}}


@pytest.mark.parametrize("wrap", [lambda step: step, nested], ids=["top", "nested"])
@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (HTTP, "http is beyond"),
        ({"kind": "workflow.signal", "name": "go"}, "is beyond"),
        ({"kind": "workflow.cancel", "run": "r"}, "is beyond"),
        ({"kind": "join", "handles": ["r"]}, "is beyond"),
        ({"kind": "wait", "on": "signal", "signal": "go"}, "is beyond"),
        ({"kind": "mcp.resource", "server": "web", "uri": "a://b"}, "is beyond"),
        ({"kind": "human", "question": "?"}, "is beyond"),
        (REMEMBER, "is beyond"),
        ({"kind": "emit"}, "is beyond"),
        ({"kind": "wait", "on": "run", "run": "r"}, "is beyond"),
        ({"kind": "template", "text": "{{memory.k}}"}, "is beyond"),
        ({"kind": "noop", "when": "has(memory.k)"}, "is beyond"),
        (agent(skills="tone"), "is beyond"),
        (tool("web.do") | {"idempotency": {"value": "k"}}, "operator's to give"),
        (tool("vault.do"), "not among the tools"),
        (agent(verify={"server": "vault", "tool": "do"}), "not among the tools"),
        (tool("web.od"), "no tool named"),
        (tool("web.do", extra=1), "do not fit"),
        (tool("web.do", key="{{secret:KEY}}"), "no secret"),
        (tool("web.do", key="{{\nsecret-file:key}}"), "secret"),
        (tool("web.do", key="{{config.private}}"), "vars has no"),
        (tool("web.do") | {"idempotent": True}, "operator's to give"),
        (tool("web.do") | {"on_replay": "retry"}, "operator's to give"),
        (agent(priority="high"), "operator's to give"),
        (run("nightly"), "no workflow is named"),
        ({"kind": "nope"}, "no kind of step"),
    ],
)
async def test_a_step_beyond_the_model_s_reach_is_refused_at_any_depth(bench, wrap, step, complaint):
    await boot(bench, chain("nightly", {"kind": "schedule", "every": "1d"}), vars={"private": 1})
    with pytest.raises(Denied, match=complaint):
        await define(bench, chain("mine", "manual", wrap(step)), tools=ALL[:3])
    assert "mine" not in bench.registry.entries


@pytest.mark.parametrize(
    ("definition", "complaint"),
    [
        (chain("mine", subscribe("vault")), "not among the tools"),
        (chain("mine", subscribe("late")), "not among the tools"),
        (chain("mine", {"kind": "event", "on": "workflow.finished"}), "is beyond"),
        (chain("mine", {"kind": "signal", "name": "go"}), "is beyond"),
        (chain("mine", "manual", priority="high"), "operator's to give"),
        (chain("mine", "manual", agent(priority="normal"), priority="low"), "operator's to give"),
        (chain("author", "manual"), "not yours"),
        (chain("mine", "manual", description="x" * 2**18), "256 KiB"),
    ],
)
async def test_a_workflow_beyond_the_model_s_reach_is_refused(bench, definition, complaint):
    await boot(bench)
    with pytest.raises(Denied, match=complaint):
        await define(bench, definition)


async def test_a_workflow_step_is_no_way_round_an_approval(bench):
    await boot(bench, chain("deploy", "manual"), approve="destructive")
    with pytest.raises(Denied, match="needs approval"):
        await define(bench, chain("mine", "once", run("deploy")))


async def test_a_workflow_step_is_no_way_round_the_trifecta(bench):
    await boot(bench, steps=[tool("vault.do")])
    assert not isinstance(bench.validator.catalogue(ListTools((Narrowing(HELD),), True), "author"), Failure)
    with pytest.raises(Denied, match=r"sensitive \(mine\)"):
        await define(bench, chain("mine", "once", run("author")))


async def test_a_workflow_carries_the_tags_of_its_named_tools_and_of_those_that_hear_it_emit(bench):
    hears = chain("hears", {"kind": "event", "on": "emit"}, {"kind": "tool", "name": "vault.do"})
    await boot(bench, chain("tells", "manual", "emit"), hears)
    found = bench.validator.catalogue(ListTools((Narrowing(HELD),), True), "author")
    assert "sensitive (workflow_run)" in found.message


async def test_a_workflow_carries_the_tags_of_a_server_that_offers_only_prompts(bench):
    await boot(bench, chain("asks", "manual", {"kind": "mcp.resource", "server": "vault", "op": "prompt", "name": "p"}))
    bench.validator._gate.connections["vault"].has_resources = False
    found = bench.validator.catalogue(ListTools((Narrowing(HELD),), True), "author")
    assert "sensitive (workflow_run)" in found.message


async def test_one_agent_can_neither_see_nor_replace_nor_be_tainted_by_another_s_workflow(bench):
    other = ("vault.*", "workflow_define")
    await boot(bench, chain("other", {"kind": "schedule", "every": "1d"}, agent(tools=list(other))))
    await define(bench, chain("theirs", "manual", tool("vault.do")), held=other)
    assert bench.validator.catalogue(ListTools((Narrowing(HELD),), True), "author").workflows == ()
    for definition in (chain("theirs", "manual"), chain("mine", "once", run("theirs"))):
        with pytest.raises(Denied, match=r"not yours|no workflow is named"):
            await define(bench, definition)


async def test_its_limits_follow_the_operator_s_down(bench):
    await boot(bench)
    await define(bench, chain("mine", "manual", limits={"steps": 50, "tokens": 10**9}))
    assert bench.registry.entries["mine"].config.limits == Limits(50, 10**9, 3600, uncached_tokens=5_000_000)
    await boot(bench, limits={"run": {"steps": 5}})
    assert bench.registry.entries["mine"].config.limits.steps == 5


async def test_workflows_that_name_each_other_come_back_after_a_restart(bench):
    await boot(bench)
    await define(bench, chain("z", "manual", output="ran"))
    await define(bench, chain("a", {"kind": "schedule", "every": "1m"}, run("z")))
    await boot(bench)
    await bench.live(60)
    assert bench.outputs == ["ran", "ran"]


@pytest.mark.parametrize(
    "narrower",
    [
        {"deny": ["web.*"]},
        {"held": HELD[1:]},
        {"internal": [name for name in ALL if name != "memory_set"]},
        {"internal": [name for name in ALL if name != "workflow_define"]},
        {"security": {"workflows": {"immutable": True}}},
    ],
)
async def test_narrower_settings_put_a_workflow_to_sleep_until_they_widen_again(bench, narrower):
    await boot(bench)
    await define(bench, chain("mine", subscribe("web"), REMEMBER))
    await boot(bench, **narrower)
    assert [line["workflow"] for line in bench.events("workflow.dormant")] == ["mine"]
    assert "mine" not in bench.registry.entries
    assert not list(bench.triggers.subscriptions())
    await boot(bench)
    assert len(list(bench.triggers.subscriptions())) == 1


@pytest.mark.parametrize(
    "reached",
    [
        [chain("a", "manual", nested(tool("vault.do")))],
        [chain("a", "manual", run("b")), chain("b", {"kind": "schedule", "every": "1d"}, agent(servers=["vault"]))],
        [chain("a", "manual", agent(tools=[], verify={"server": "vault", "tool": "do"}))],
        [
            chain("a", "manual", {"kind": "workflow.signal", "name": "go"}),
            chain("b", {"kind": "signal", "name": "go"}, tool("vault.do")),
        ],
    ],
    ids=["body", "workflow step", "verify", "signal"],
)
async def test_workflow_run_carries_the_tags_of_all_that_it_can_reach(bench, reached):
    await boot(bench, *reached)
    refusal = bench.validator.catalogue(ListTools((Narrowing(HELD),), True), "author")
    assert "sensitive (workflow_run)" in refusal.message


async def test_an_http_step_is_egress(bench):
    await boot(bench, chain("a", "manual", HTTP))
    refusal = bench.validator.catalogue(ListTools((Narrowing(("web.*", "vault.*")),), True), "author")
    assert "egress (workflow_run)" in refusal.message
