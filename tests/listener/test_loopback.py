"""With no credential set, only agentd's own user is an operator."""

import os
import socket
import struct
import subprocess

import pytest

from agentd.listener import loopback
from agentd.listener.loopback import End, is_own
from tests.support.command import free_port
from tests.support.durable import chain

pytest_plugins = ["tests.support.listening"]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be a second user")
OTHER = 54321


@pytest.fixture(params=["netlink", "processes"])
def either_way(request, monkeypatch):
    if request.param == "netlink":
        monkeypatch.delattr(loopback, "_is_held_by_own_process")
    else:
        monkeypatch.setattr(loopback, "_describe", lambda *_: None)


def family_of(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def ends_of(connection):
    return End.of(connection.getpeername()), End.of(connection.getsockname())


@needs_root
@pytest.mark.parametrize(
    ("bound", "dialled"), [("127.0.0.1", "127.0.0.1"), ("::1", "[::1]"), ("127.0.0.1", "[::ffff:127.0.0.1]")]
)
@pytest.mark.parametrize("uid", [0, OTHER])
def test_a_connection_is_known_by_its_user(either_way, bound, dialled, uid):
    with socket.create_server((bound, 0), family=family_of(bound)) as server:
        curl = ["curl", "-qsg", "--noproxy", "*", f"http://{dialled}:{server.getsockname()[1]}"]
        with subprocess.Popen(curl, user=uid), server.accept()[0] as connection:
            assert is_own(*ends_of(connection)) == (uid == 0)


@pytest.mark.parametrize("is_reset", [False, True])
def test_a_caller_that_has_closed_its_socket_is_nobody(either_way, is_reset):
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(server.getsockname())
        with server.accept()[0] as connection:
            ends = ends_of(connection)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_reset, 0))
            client.close()
            assert not is_own(*ends)


@needs_root
@pytest.mark.slow
@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_another_user_cannot_decide_a_request(agent, host):
    agent.listen(listen=f"http://{host}:{free_port()}")
    agent.configure(chain("asks", {"kind": "human", "question": "Pay?"}))
    agent.daemon()
    request = agent.request(agent.caller().command("workflow.run", name="asks")["id"])["id"]
    body = f'{{"op": "request.decide", "id": "{request}", "approve": true}}'
    curl = ["curl", "-qsg", "--noproxy", "*", f"{agent.url}/command", "-d", body]
    theirs, ours = (subprocess.run(curl, user=uid, capture_output=True).stdout for uid in (OTHER, 0))
    assert (b'"code":401' in theirs, b'"verdict":"approved"' in ours) == (True, True)


@pytest.mark.slow
def test_a_request_that_a_proxy_forwarded_must_sign_in(agent):
    agent.configure(chain("job"))
    agent.daemon()
    http = agent.caller().http
    for header in ("forwarded", "via", "x-forwarded-for", "x-forwarded-proto", "cf-connecting-ip", "x-real-ip"):
        assert http.post("/command", json={"op": "status"}, headers={header: "x"}).status_code == 401, header


@pytest.mark.slow
@pytest.mark.parametrize("interface", [{"public_url": "https://clerk.example"}, {"origins": ["https://clerk.example"]}])
def test_behind_a_public_address_everyone_must_sign_in(agent, interface):
    agent.configure(chain("job"), interface=interface)
    agent.daemon()
    refused = agent.caller().post("status")
    assert (refused.status_code, "Set a2a.bearer" in refused.text) == (401, True)
