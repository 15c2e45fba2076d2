"""Starting and reaching servers, and what a run does when it cannot."""

import json

import pytest
import trustme

from agentd.testing import Call
from tests.support.command import job
from tests.support.servers import TRANSPORTS, declare

pytestmark = pytest.mark.slow


def test_a_program_gets_only_the_basic_variables_and_its_own(agentd, model, servers, tmp_path):
    (folder := tmp_path / "home").mkdir()
    llm = model([Call("stub__environment"), "Done."])
    entry = servers.stub().entry(env={"OWN": "mine"}, cwd=str(folder))
    env = {"LC_TIME": "C", "AMBIENT": "theirs", "AGENTD_INTELLIGENCE_TOKEN": "the-model-key"}
    agentd.run(*job(llm, *declare(entry)), env=env)

    seen = json.loads(llm.requests[1].results[0])
    assert seen == {"env": agentd.env | {"LC_TIME": "C", "OWN": "mine"}, "cwd": str(folder)}


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda servers: servers.stub("http", start=False).entry(), "cannot connect"),
        (lambda servers: servers.stub("http", token="right").entry(), "401"),
        (lambda servers: servers.stub(exit="no licence").entry(), "code 3; its last output: no licence"),
        (lambda _: {"name": "stub", "command": "no-such-program"}, "cannot start no-such-program"),
    ],
    ids=["refused", "unauthorised", "exits", "missing"],
)
def test_a_required_server_that_is_down_at_the_start_exits_6(agentd, model, servers, make, reason):
    llm = model([])
    run = agentd.run(*job(llm, *declare(make(servers))))

    assert (run.code, run.status, run.stdout, llm.requests) == (6, "mcp_unavailable", "", [])
    error = run.events("proc.exit")[0]["error"]
    assert "stub is down" in error and reason in error


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_required_server_that_stays_dead_mid_run_exits_6(agentd, model, servers, transport):
    server = servers.stub(transport)

    def ruin(_):
        server.behave(exit="corrupt")
        return Call("stub__crash")

    llm = model([ruin, Call("stub__echo", {"text": "hi"})])
    run = agentd.run(*job(llm, *server.flags, "--limits.outage", "100ms"))

    assert (run.code, run.status) == (6, "mcp_unavailable")
    assert "the call may have run" in llm.requests[1].results[0]
    assert server.called == ["crash"]


def test_a_run_goes_on_without_its_optional_servers(agentd, model, servers):
    absent, dying = servers.stub("http", "absent", start=False), servers.stub("http", "dying")
    llm = model([lambda _: dying.kill() or Call("dying__write", {"text": "x"}), "Did without."])
    entries = absent.entry(required=False), dying.entry(required=False)
    run = agentd.run(*job(llm, *declare(*entries), "--agent.tools.deny", "absent.write"))

    assert (run.code, run.stdout) == (3, "Did without.\n")  # The change that it tried was not made.
    assert run.events("mcp.disconnect", server="absent", level="warn")
    assert not any(name.startswith("absent") for name in llm.requests[0].tools)
    assert "was not made" in llm.requests[1].results[0]


def test_a_secret_header_reaches_the_server(agentd, model, servers):
    entry = servers.stub("http", token="open-sesame").entry(headers={"Authorization": "Bearer {{secret:KEY}}"})
    run = agentd.run(*job(model(["Done."]), *declare(entry)), env={"KEY": "open-sesame"})
    assert run.code == 0 and run.events("mcp.connect")


def test_an_instruction_that_no_server_offers_exits_2(agentd, model, servers):
    server = servers.stub(resources={"instruction://other": "Text."})
    run = agentd.run(*job(model([]), *server.flags, "--instruction", "instruction://task"))
    assert run.code == 2 and "no MCP server offers the instruction instruction://task" in run.stderr


@pytest.mark.parametrize("quirks", [{}, {"old_sse": 405}], ids=["streamable", "sse"])
def test_a_server_on_https_is_trusted_through_tls_ca_and_only_for_its_own_name(agentd, model, servers, quirks):
    authority, cert, trusted = trustme.CA(), agentd.folder / "cert.pem", agentd.folder / "ca.pem"
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(cert)
    authority.cert_pem.write_to_path(trusted)
    port = servers.stub("http", cert=str(cert), **quirks).port

    def run(host, *flags):
        llm = model([Call("stub__echo", {"text": "hi"}), lambda request: request.results[0]])
        return agentd.run(*job(llm, "--mcp", f"stub=https://{host}:{port}/mcp", *flags))

    assert run("localhost", "--tls-ca", trusted).stdout == "hi\n"
    for refused in [] if quirks else [run("localhost"), run("127.0.0.1", "--tls-ca", trusted)]:
        assert refused.code == 6 and "certificate" in refused.events("proc.exit")[0]["error"]
