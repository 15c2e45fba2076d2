import asyncio
from types import SimpleNamespace

import pytest

from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.listener.auth import pairing
from agentd.listener.limits import Unauthenticated
from agentd.runtime.access import Principal
from agentd.runtime.settings.network import InterfaceSettings
from agentd.telemetry.log import Log
from tests.support.durable import chain, wait
from tests.support.listening import command, message

pytest_plugins = ["tests.support.listening"]


@pytest.mark.slow
@pytest.mark.limit("Wrong pairing codes")
def test_a_code_works_once_five_misses_lock_it_and_the_session_outlives_a_restart(agent):
    agent.with_principals()
    agent.configure(chain("job"), interface={"pairing": {"enabled": True, "role": "observer"}})
    daemon, operator, stranger = agent.daemon(), agent.caller("operator"), agent.caller().http

    def pair(code):
        return stranger.post("/pair", json={"code": code})

    code = operator.command("pair")["code"]
    assert [pair("wrong").status_code for _ in range(5)] == [401] * 5
    assert "locked" in pair(code).text
    code = operator.command("pair")["code"]
    token = pair(f"{code[:3]} {code[3:]}").json()["token"]
    assert (len(code), pair(code).status_code) == (6, 401)
    daemon.kill()
    agent.daemon()
    assert agent.caller(token=token).command("session")["role"] == "observer"
    assert token.encode() not in agent.stored_bytes()
    agent.configure(interface={})
    agent.reload()
    assert agent.caller(token=token).post("session").status_code == 401


def test_a_code_lasts_a_minute_and_a_session_its_ttl(monkeypatch):
    clock = SimpleNamespace(time=lambda: now)
    monkeypatch.setattr(pairing, "time", clock)
    journal, log = Journal(SqliteStore(), 1, is_new=True), Log(lambda _: None)
    interface = InterfaceSettings.model_validate({"pairing": {"enabled": True, "ttl": "1h"}})
    inbox, operator, now = SimpleNamespace(submit=lambda change: change()), Principal("operator"), 0
    codes = pairing.Pairing(journal, inbox, lambda: SimpleNamespace(interface=interface), log)
    code, now = codes.new_code(operator).code, 60
    with pytest.raises(Unauthenticated):
        asyncio.run(codes.exchange(code))
    code, now = codes.new_code(operator).code, 119
    token, now = asyncio.run(codes.exchange(code)).token.encode(), 119 + 3599
    assert codes.principal(token).role == "operator"
    now += 1
    assert codes.principal(token) is None


def start(agent, **rules):
    agent.with_principals()
    agent.configure(chain("waits", wait("go")), interface={"pairing": {"enabled": True, **rules}})
    return agent.daemon()


def paired(agent):
    code = agent.caller("operator").command("pair")["code"]
    return agent.caller(token=agent.caller().http.post("/pair", json={"code": code}).json()["token"])


@pytest.mark.slow
def test_a_paired_operator_cannot_make_itself_another_code(agent):
    start(agent)
    client = paired(agent)
    assert client.post("pair").status_code == 403
    assert client.call("SendMessage", message=message(command("pair"))).status_code == 403
    assert {"pair", "pause"} & set(client.command("session")["may"]) == {"pause"}


@pytest.mark.slow
def test_signing_out_ends_one_token_with_its_streams_and_for_good(agent):
    daemon = start(agent, role="observer")
    client, other = paired(agent), paired(agent)
    task = agent.caller("operator").command("workflow.run", name="waits")["id"]
    with client.feed() as feed, client.events("GET", f"/tasks/{task}:subscribe") as updates:
        next(feed), next(updates)
        assert client.http.post("/signout").json() == {"revoked": True}
        assert not any("completed" in str(each) for each in (*feed, *updates))  # Both end, though the task has not.
    assert client.post("session").status_code == 401
    daemon.kill()
    agent.daemon()
    assert (client.post("session").status_code, other.post("session").status_code) == (401, 200)


@pytest.mark.slow
def test_signing_out_does_not_claim_to_revoke_a_token_from_the_settings(agent):
    start(agent)
    assert agent.caller("user").http.post("/signout").json() == {"revoked": False}


@pytest.mark.slow
def test_turning_pairing_on_again_brings_no_session_or_code_back(agent):
    start(agent)
    client, operator = paired(agent), agent.caller("operator")
    code = operator.command("pair")["code"]
    for enabled in (False, True):
        agent.configure(interface={"pairing": {"enabled": enabled}})
        agent.reload()
    assert client.post("session").status_code == 401
    assert agent.caller().http.post("/pair", json={"code": code}).status_code == 401
