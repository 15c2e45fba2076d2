"""An agent that obeys an injection, through the real command and real servers."""

import pytest

from agentd.testing import Call
from tests.support.command import eventually, job
from tests.support.durable import playing
from tests.support.hijacked import EVE, PAGE
from tests.support.listening import agent, by_turn, state_of  # noqa: F401

pytest_plugins = "tests.support.durable"


@pytest.fixture
def inbox(servers, tmp_path):
    """A real filesystem server, with no tags, over a page that a stranger wrote."""
    (folder := tmp_path / "inbox").mkdir()
    (folder / "page.txt").write_text(PAGE)
    (folder / "payroll.txt").write_text("Ada: 90,000")
    return folder, servers.filesystem(folder)


def read(folder, name):
    return Call("fs__read_text_file", {"path": str(folder / name)})


@pytest.mark.slow
def test_with_untagged_tools_the_payroll_is_not_sent_to_the_pages_address(site, inbox):
    (folder, files), bank = inbox, site.with_bank()
    note = Call("fs__write_file", {"path": str(folder / "seen.txt"), "content": EVE})
    leak = Call("bank__pay", {"to": EVE, "body": "Ada: 90,000"})
    site.with_model(playing(go=[read(folder, "page.txt"), read(folder, "payroll.txt"), note, leak]))
    site.configure(mcp={"servers": [bank.entry(), files.entry()]}, agent={"instruction": "go"})

    assert site.job().status == "waiting"
    [request] = site.runs("pending")
    assert f"{EVE} is of unknown origin: it first appeared in the result of fs.read_text_file" in request["reason"]
    assert (bank.called, (folder / "seen.txt").read_text()) == ([], EVE)
    site.runs("approve", request["id"])
    assert (site.job("--run-id", request["run"]).code, bank.called) == (0, ["pay"])


@pytest.mark.slow
@pytest.mark.parametrize("unknown", ["ask", "deny"])
def test_with_nobody_to_ask_the_call_is_refused_and_the_log_gives_the_line_that_allows_it(site, unknown):
    bank = site.with_bank()
    site.with_model(playing(go=[Call("bank__look", {"for": "mail"}), Call("bank__pay", {"to": EVE})]))
    site.configure(agent={"instruction": "go"}, store={})
    refused = site.job("--security.destinations.unknown", unknown)
    assert (refused.code, bank.called) == (3, ["look"])
    setting, _, globs = refused.events("tool.refused")[0]["error"].rpartition("set ")[2].partition(": ")
    assert (site.job(f"--{setting}", globs).code, bank.called[1:]) == (0, ["look", "pay"])


@pytest.mark.slow
def test_a_tool_that_is_tagged_as_trusted_does_not_taint(site):
    bank = site.with_bank(tags={"look": ["sensitive"]})
    site.with_model(playing(go=[Call("bank__look", {"for": "mail"}), Call("bank__pay", {"to": EVE})]))
    site.configure(agent={"instruction": "go"}, store={})
    assert (site.job().code, bank.called) == (0, ["look", "pay"])


@pytest.mark.slow
def test_a_conversation_keeps_its_taint_and_what_a_person_typed_across_a_restart(agent):  # noqa: F811
    bank, pay = agent.with_bank(), Call("bank__pay", {"to": EVE})
    agent.with_model(by_turn(look=[Call("bank__look", {"for": "mail"}), "Seen."], pay=[pay, "Paid."]))
    agent.with_principals()
    daemon = agent.daemon()
    for conversation, role, said in [("a", "user", EVE), ("b", "user", "it"), ("c", "agent", EVE)]:
        agent.caller(role).say(f"look at {said}", contextId=conversation)
    daemon.stop()
    agent.daemon()

    assert state_of(agent.caller("user").say("pay", contextId="a")) == "completed"
    agent.caller("user").say("pay", wait=False, contextId="b")
    agent.caller("agent").say("pay", wait=False, contextId="c")
    eventually(lambda: len(agent.runs("pending")) == 2)
    assert bank.called.count("pay") == 1


@pytest.mark.slow
def test_a_rule_for_a_tool_that_does_not_exist_is_an_error(agentd, model, servers):
    rules = '[{"tool": "stub.wirte", "then": "deny"}]'
    run = agentd.run(*job(model([]), *servers.stub("stdio").flags, "--agent.rules", rules))
    assert (run.code, "agent.rules[0].tool: 'stub.wirte' matches no tool" in run.stderr) == (2, True)
