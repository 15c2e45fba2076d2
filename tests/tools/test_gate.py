import json

import pytest

from agentd.base.effects import CallTool, Narrowing, ReadResource
from agentd.base.outcomes import ToolOutput
from agentd.testing import Call
from tests.support.command import job
from tests.support.gate import connected
from tests.support.servers import declare

SECRET = "Qx7Zp-Kw9Vb-Jm4Yt-Hd2Rn"
MARKER = "[redacted:KEY]"
TRIFECTA = {"echo": "untrusted_input", "environment": "sensitive", "write": "egress"}


def tool(name, schema=None, **fields):
    return {"name": name, "inputSchema": {"type": "object", **(schema or {})}, **fields}


def holds_part_of_the_secret(text):
    return any(SECRET[start : start + 5] in text for start in range(len(SECRET) - 4))


@pytest.mark.anyio
async def test_deny_beats_allow_and_policy_follows_the_servers_name(servers):
    policy = {"allow": ["one.e*", "two__write"], "deny": ["*.environment"]}
    one, two = servers.stub(name="one"), servers.stub(name="two")
    async with connected(one.entry(), two.entry(), policy=policy) as rig:
        assert rig.tools == ["one.echo", "two.write"]
        for name in ("one.write", "one.environment", "two.echo", "one.absent"):
            assert (await rig.call(name, text="x")).error == "refused"
        assert await rig.call("two.write", text="x") == ToolOutput("wrote x")
    assert (one.called, two.called) == ([], ["write"])


@pytest.mark.anyio
async def test_a_grant_only_narrows_and_covers_resources(servers):
    server = servers.stub(resources={"a://b": "text"})
    grant = (Narrowing(tools=("stub.echo", "stub.write")),)
    async with connected(server.entry(), policy={"deny": ["stub.write"]}) as rig:
        assert rig.gate.catalogue(()).resource_servers == ("stub",)
        catalogue = rig.gate.catalogue(grant)
        assert ([each.name for each in catalogue.tools], catalogue.resource_servers) == (["echo"], ())
        assert rig.authorize(CallTool("stub", "tick", {}, "key", grant)).error == "refused"
        assert rig.authorize(ReadResource("stub", "a://b", grant)).error == "refused"
        assert not rig.gate.catalogue((Narrowing(servers=("other",)),)).tools


def test_read_only_follows_the_operators_annotations_over_the_servers(agentd, model, servers):
    server = servers.stub(tools=[tool("unmarked")])
    entry = server.entry(annotations={"ec*": {"readOnlyHint": False}, "complain": {"readOnlyHint": True}})
    llm = model([Call("stub__write", {"text": "x"}), "Done."])
    agentd.run(*job(llm, *declare(entry), "--read-only"))

    offered = set(llm.requests[0].tools)
    assert {"stub__tick", "stub__complain"} <= offered
    assert not {"stub__echo", "stub__write", "stub__unmarked"} & offered
    assert "no tool named 'stub__write'" in llm.requests[1].results[0]
    assert server.calls == []


def test_a_misspelt_tool_in_the_settings_exits_2_before_any_call(agentd, model, servers):
    llm = model([])
    entry = servers.stub().entry(tags={"ecko": "egress"})
    run = agentd.run(*job(llm, *declare(entry), "--agent.tools.deny", "stub.wirte"))

    assert (run.code, llm.requests) == (2, [])
    assert "Did you mean 'stub.write'?" in run.stderr and "Did you mean 'stub.echo'?" in run.stderr


def test_the_trifecta_is_refused_naming_a_tool_for_each_tag(agentd, model, servers):
    web, vault = servers.stub(name="web"), servers.stub(name="vault")
    llm = model([])
    run = agentd.run(*job(llm, *web.flags, *vault.flags, "--mcp-tags", "vault=sensitive,egress"))

    assert (run.code, run.status, llm.requests) == (2, "invalid_config", [])
    assert "untrusted_input (web.echo), sensitive (vault.echo), egress (vault.echo)" in run.stderr


@pytest.mark.parametrize("way_out", [["--allow-trifecta"], ["--agent.tools.deny", "stub.write"]])
def test_the_trifecta_can_be_allowed_or_broken_up(agentd, model, servers, way_out):
    run = agentd.run(*job(model(["Done."]), *declare(servers.stub().entry(tags=TRIFECTA)), *way_out))
    assert run.code == 0


def test_an_echoed_secret_reaches_neither_the_model_nor_the_log(agentd, model, servers):
    enums = {str(n): {"enum": ["v" * 300, SECRET, "v" * n]} for n in (175, 185)}
    tools = [tool("keyed", {"properties": enums}, description=f"Uses {SECRET}.")]
    server = servers.stub(tools=tools, resources={"env://key": SECRET})
    echoes = [Call("stub__leak", {"through": way}) for way in ("result", "error", "protocol", "structured")]
    echoes.append(Call("resource_read", {"server": "stub", "uri": "env://key"}))
    at_the_cuts = [Call("stub__leak", {"before": n, "after": 5000}) for n in range(600, 880, 15)]
    at_the_cuts += [Call("stub__leak", {"before": 5000, "after": n}) for n in range(180, 240, 15)]
    others = [
        Call("stub__leak", {"before": 16375}),
        Call("stub__leak", {"through": "stderr", "before": 290}),
        Call("stub__keyed", dict.fromkeys(enums, "wrong")),
        Call("result_read", {"id": "2.18"}),
        Call("stub__write", {"text": f"KEY={MARKER}"}),
        Call("stub__crash"),
        Call("stub__tick"),
    ]
    llm = model([echoes, at_the_cuts, others, "Done."])
    flags = [*declare(server.entry(env={"KEY": "{{secret:KEY}}"})), "--limits.tool_result_bytes", "1KiB"]
    run = agentd.run(*job(llm, *flags, "--log-content", "--log-level", "debug"), env={"KEY": SECRET})

    assert run.code == 0
    assert not holds_part_of_the_secret(run.stderr)
    assert not holds_part_of_the_secret(json.dumps([request.body for request in llm.requests]))
    assert all(MARKER in result for result in llm.requests[1].results)
    assert f"Uses {MARKER}." in json.dumps(llm.requests[0].body)
    assert run.events("mcp.stderr", line="<" * 290 + "***")
    assert f"hold {MARKER}" in llm.requests[3].results[4] and "write" not in server.called


@pytest.mark.slow
def test_a_hostile_schema_fetches_nothing_and_hangs_nothing(agentd, model, servers, tmp_path):
    bait, file = model([]), tmp_path / "schema.json"
    file.write_text("{}")
    fan = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": False}
    schemas = {
        "url": {"$ref": f"{bait.url}/models"},
        "file": {"$ref": file.as_uri()},
        "circle": {"$ref": "#"},
        "pattern": {"properties": {"text": {"pattern": "^(a+)+$"}}},
        "fan": {"$defs": fan, "$ref": "#/$defs/d0"},
    }
    server = servers.stub(tools=[tool(name, schema) for name, schema in schemas.items()])
    calls = [Call(f"stub__{name}", {"text": "a" * 60 + "!"}) for name in [*schemas, "echo"]]
    llm = model([calls, "Done."])
    run = agentd.run(*job(llm, *server.flags))

    assert run.status == "partial"
    assert all("schema cannot be used" in result for result in llm.requests[1].results[:-1])
    assert server.called == ["echo"]  # Either target of a `$ref` would have let the call through.
