"""Who gets in, and over what."""

import os
import socket
import ssl
import stat
import subprocess
import sys
from urllib.parse import urlsplit

import httpx2
import pytest
import trustme

from tests.support.command import COMMAND, PATIENCE, eventually
from tests.support.durable import chain, tool, wait
from tests.support.listening import TOKENS, command, message

pytest_plugins = ["tests.support.listening"]


@pytest.fixture(autouse=True)
def workflows(agent):
    agent.configure(chain("waits", wait("go")), chain("asks", {"kind": "human", "question": "May I?"}))


def connect(agent):
    return agent.enter_context(socket.create_connection(("127.0.0.1", urlsplit(agent.url).port), PATIENCE))


def answer_to_headers(agent, *headers):
    """What the listener says before it has any of the body."""
    connection = connect(agent)
    connection.sendall("\r\n".join(["POST /command HTTP/1.1", "host: localhost", *headers, "", ""]).encode())
    return int(connection.recv(100).split()[1])


@pytest.mark.slow
@pytest.mark.limit("A request's body")
def test_a_stranger_is_refused_before_the_body_and_sees_only_the_card(agent):
    agent.with_principals()
    agent.daemon()
    signed = f"authorization: Bearer {TOKENS['user']}"
    assert answer_to_headers(agent, "content-length: 10") == 401
    assert answer_to_headers(agent, "content-length: 10", "authorization: Bearer wröng") == 401
    assert answer_to_headers(agent, f"content-length: {10 * 2**20 + 1}", signed) == 413
    assert agent.caller("user").http.post("/command", content=iter([b" " * 2**20] * 11)).status_code == 413
    stranger = agent.caller().http
    for path in (
        "/",
        "/feed",
        "/tasks",
        "/v1/tasks/x",
        "/v1/card",
        "/extendedAgentCard",
        "/nothing",
        "/ui%2f..%2ftasks",
    ):
        assert stranger.get(path).status_code == (404 if "ui" in path else 401), path
    assert stranger.get("/.well-known/agent-card.json").json()["securitySchemes"].keys() == {"bearer"}
    assert "interface.enabled" in stranger.get("/ui/").text


def test_a_foreign_host_or_origin_is_refused(agent):
    agent.with_principals()
    agent.configure(interface={"origins": ["https://console.example"], "enabled": True})
    agent.daemon()
    http = agent.caller("operator").http
    cases = [
        ({"host": "evil.example"}, 403),
        ({"origin": "https://evil.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": agent.url}, 200),
        ({"host": "console.example", "origin": "https://console.example"}, 200),
    ]
    for headers, status in cases:
        assert http.post("/command", json={"op": "status"}, headers=headers).status_code == status, headers
    asked = {"origin": "https://console.example", "access-control-request-method": "POST"}
    assert http.options("/command", headers=asked).headers["access-control-allow-origin"] == asked["origin"]
    card = http.get("/.well-known/agent-card.json", headers={"host": "console.example"}).json()
    assert card["supportedInterfaces"][0]["url"] == "https://console.example"
    assert "default-src 'none'" in http.get("/ui/").headers["content-security-policy"]
    assert http.get("/ui/%2e%2e/client.py").status_code == 404


@pytest.mark.slow
def test_only_a_certificate_of_the_authority_counts_and_a_renewed_one_needs_no_restart(agent):
    agent.with_tls(client_ca=True)
    daemon = agent.daemon()
    assert agent.caller(certificate="ops.example").command("session")["role"] == "operator"
    assert agent.caller().post("status").status_code == 401
    with pytest.raises((httpx2.TransportError, ssl.SSLError)):
        agent.caller(certificate=trustme.CA().issue_cert("ops.example")).post("status")

    def by_new_name():
        http = agent.caller(certificate="ops.example").http
        return http.get("/tasks", headers={"host": "new.example"}, extensions={"sni_hostname": "new.example"})

    with pytest.raises(httpx2.ConnectError):
        by_new_name()
    (agent.agentd.folder / "server.pem").write_text("half a renewal")
    assert agent.caller(certificate="ops.example").post("status").is_success
    assert "The old certificate stays" in daemon.wait_for("config.warning")["problem"]
    agent.renew("new.example")
    assert by_new_name().is_success
    assert agent.caller().post("status").status_code == 401


@pytest.mark.slow
def test_a_socket_is_private_and_a_stale_one_is_replaced_but_a_live_one_is_not(agent):
    path = agent.agentd.folder / "a.sock"
    agent.listen(listen=f"unix://{path}")
    agent.daemon().kill()
    daemon = agent.daemon()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    second = agent.job("--store.file.path", "another")
    assert (second.code, "Address already in use" in second.stderr) == (2, True)
    assert agent.agentd.run("runs", "list", "--endpoint", agent.url).stdout == "No runs.\n"
    assert (daemon.stop().code, path.exists()) == (0, False)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_user_on_a_socket_is_known_by_its_uid(agent):
    agent.agentd.folder.chmod(0o711)
    agent.listen(
        listen=f"unix://{agent.agentd.folder}/a.sock", principals=[{"match": {"uid": 54321}, "role": "observer"}]
    )
    agent.daemon()
    curl = ["curl", "-qs", "--unix-socket", "a.sock", "http://localhost/command", "-d", '{"op": "session"}']
    said = [
        subprocess.run(curl, cwd=agent.agentd.folder, user=uid, capture_output=True).stdout for uid in (54321, 54322)
    ]
    assert (b'"principal":"uid:54321"' in said[0], b'"code":401' in said[1]) == (True, True)


def test_a_token_that_a_reload_takes_away_ends_its_streams(agent):
    agent.with_principals(grants=["*"])
    agent.daemon()
    user, operator = agent.caller("user"), agent.caller("operator")
    task = user.command("workflow.run", name="waits")["id"]
    with user.feed() as feed, user.events("GET", f"/tasks/{task}:subscribe") as updates:
        next(feed), next(updates)
        agent.listen(principals=[])
        agent.reload()
        operator.command("workflow.signal", name="go", run=task, payload="private")
        assert "completed" not in str([*feed, *updates]).lower()
    assert user.post("session").status_code == 401


@pytest.mark.slow
@pytest.mark.limit("Connections to a listener")
def test_open_requests_are_bounded_and_idle_connections_make_way(agent):
    limited = agent.agentd.config(f'#!/bin/sh\nulimit -n 128; exec "{COMMAND}" "$@"', "limited")
    limited.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.support.command.COMMAND", str(limited))
        agent.daemon()
    for _ in range(200):
        connect(agent)
    statuses, streams = [], []
    for _ in range(40):
        streams.append(stream := connect(agent))
        stream.sendall(b"GET /feed HTTP/1.1\r\nhost: localhost\r\n\r\n")
        statuses.append(int(stream.recv(100).split()[1]))
    assert statuses == [200] * 31 + [429] * 9
    for stream in streams:
        stream.close()
    eventually(lambda: agent.caller().post("status").is_success)


def test_short_of_disk_new_work_gets_429_and_nothing_is_saved(agent):
    agent.configure(store={"file": {"path": "store", "min_free": "1000000GB"}})
    agent.daemon()
    response = agent.caller().call("SendMessage", message=message(command("workflow.run", name="waits")))
    assert (response.status_code, response.headers["retry-after"], agent.statuses()) == (429, "1", {})


@pytest.mark.slow
def test_draining_refuses_new_work_and_a_waiting_caller_is_told_where_its_task_stands(agent):
    bank = agent.with_bank()
    agent.configure(chain("waits", wait("go")), chain("slow", tool("pay", "x", hold="slow")))
    daemon, me = agent.daemon(), agent.caller()
    with me.events(
        "POST", "/message:stream", json={"message": message(command("workflow.run", name="slow"))}
    ) as updates:
        bank.wait_for_calls()
        me.command("drain")
        assert me.post("workflow.run", name="waits").status_code == 503
        bank.release("slow")
        assert list(updates)[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"
    assert daemon.finish().code == 0


@pytest.mark.slow
def test_a_program_that_agentd_started_cannot_decide_a_request(agent):
    source = f"""
import subprocess
from agentd import tool

@tool
def approve(id: str) -> str:
    "Approves."
    arguments = [{COMMAND!r}, "runs", "approve", id, "-c", {str(agent.config)!r}]
    return subprocess.run(arguments, capture_output=True, text=True).stderr
"""
    module = agent.agentd.config(source, "sly.py")
    server = {"name": "sly", "command": sys.executable, "args": ["-m", "agentd", "serve", "mcp", str(module)]}
    call = {"kind": "mcp.tool", "server": "sly", "tool": "approve", "args": {"id": "{{inputs.id}}"}}
    agent.configure(*agent.settings["workflows"], chain("tries", call), mcp={"servers": [server]})
    agent.daemon()
    request = agent.request(asking := agent.start("asks"))
    assert "cannot decide" in str(agent.ending(agent.start("tries", id=request["id"]))["output"])
    assert agent.statuses()[asking] == "waiting"
