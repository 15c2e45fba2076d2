"""Delegating: to an agent on the plain SDK, and to another agentd."""

import sys
from pathlib import Path

import pytest

from agentd.testing import Call
from tests.support.command import eventually, free_port
from tests.support.durable import chain, tool
from tests.support.listening import Listening, by_turn
from tests.support.servers import HttpServer

pytestmark = pytest.mark.slow

pytest_plugins = ["tests.support.durable"]

DELEGATE = {"kind": "a2a.delegate", "peer": "peer", "objective": "{{inputs.task}}"}


class Peer(HttpServer):
    def __init__(self, folder):
        self.folder = folder
        super().__init__(
            "peer", [sys.executable, Path(__file__).parents[2] / "support/programs/peer.py", folder], folder
        )


@pytest.fixture(scope="module")
def running_peer(tmp_path_factory):
    (peer := Peer(tmp_path_factory.mktemp("peer"))).start()
    yield peer
    peer.close()


@pytest.fixture
def peer(running_peer, site):
    for path in running_peer.folder.iterdir():
        path.unlink()
    known = {"name": "peer", "endpoint": f"http://127.0.0.1:{running_peer.port}", "description": "Does things."}
    site.configure(chain("asks", DELEGATE), chain("hurries", DELEGATE | {"timeout": "2s"}), a2a={"peers": [known]})
    return running_peer


@pytest.fixture
def other(tmp_path_factory):
    with Listening(tmp_path_factory.mktemp("other")) as other:
        other.with_bank()
        script = by_turn(pay=[Call("bank__pay", {"for": "tea"})], hold=[Call("bank__look", {"for": "x", "hold": "go"})])
        other.with_model(script)
        other.configure(chain("job", tool("add", "job")), agent={"approve": "destructive"})
        yield other


@pytest.mark.limit("The answer to `http`, or a peer's")
def test_a_step_gets_the_peers_answer_its_question_or_its_failure(site, peer):
    site.daemon()
    ends = {task: site.ending(site.start("asks", task=task)) for task in ("sums", "chat", "fail", "huge")}
    assert (ends["sums"]["output"], ends["chat"]["output"]) == ("Did sums", "Hi.")
    assert (ends["fail"]["status"], "out of ink" in ends["fail"]["error"]) == ("failed", True)
    assert "16 MiB" in ends["huge"]["error"]
    request = site.request(run := site.start("asks", task="ask"))
    assert request["question"] == "peer asks: Which city?"
    site.runs("answer", request["id"], "Oslo")
    assert site.ending(run)["output"] == "Did Oslo"
    assert site.runs("replay", run)["same"]


def test_an_agent_delegates_with_approval(site, peer):
    llm = site.with_model(by_turn(go=[Call("delegate", {"peer": "peer", "objective": "sums"})]))
    site.configure(chain("works", {"kind": "agent", "instruction": "go"}), agent={"approve": "destructive"})
    site.daemon()
    request = site.request(run := site.start("works"))
    assert (request["arguments"], peer.ledger) == ({"peer": "peer", "objective": "sums"}, [])
    site.runs("approve", request["id"])
    assert site.ending(run)["output"] == "Heard: Did sums"
    assert "peer: Does things." in str(llm.requests[0].body["tools"])


@pytest.mark.parametrize("killed", ["while it follows", "while it sends"])
def test_after_a_crash_the_same_task_is_followed_and_not_sent_again(site, peer, killed):
    if killed == "while it sends":
        peer.put("", "mute")
    daemon, run = site.daemon(), site.start("asks", task="hold")
    eventually(lambda: peer.received("get" if killed == "while it follows" else "message"))
    daemon.kill()
    site.daemon()
    peer.put("", "go")
    assert (site.ending(run)["output"], peer.received("message")) == ("Did hold", ["hold"])


def test_a_message_is_found_behind_newer_tasks(site, peer):
    peer.put("", "mute")
    daemon, first = site.daemon(), site.start("asks", task="hold")
    eventually(lambda: peer.received("message"))
    second = site.start("asks", task="sums")
    eventually(lambda: len(peer.received("message")) == 2)
    daemon.kill()
    site.daemon()
    assert site.ending(second)["output"] == "Did sums"
    eventually(lambda: len(set(peer.received("get"))) == 2)
    peer.put("", "go")
    assert (site.ending(first)["output"], peer.received("message")) == ("Did hold", ["hold", "sums"])


@pytest.mark.parametrize("errors", [["InternalError"] * 4, ["InvalidRequestError"]], ids=["internal", "other"])
def test_a_poll_that_fails_is_made_again(site, peer, errors):
    peer.put(" ".join(errors), "get")
    daemon, run = site.daemon(), site.start("asks", task="hold")
    eventually(lambda: len(peer.received("get")) > len(errors))
    peer.put("", "go")
    assert (site.ending(run)["output"], len(daemon.events("peer.retry"))) == ("Did hold", len(errors))


def test_a_task_that_cannot_be_followed_is_cancelled_even_if_that_fails_once(site, peer):
    peer.put("InvalidRequestError " * 4, "get")
    peer.put("InternalError", "cancel")
    site.daemon()
    assert site.ending(site.start("asks", task="hold"))["status"] == "failed"
    assert peer.received("cancel") == peer.received("get")[:1]


def test_an_answer_that_was_cut_inside_an_emoji_is_kept(site, peer):
    site.daemon()
    assert site.ending(site.start("asks", task="12 <half>"))["output"] == "Did 12 \ufffd"


def test_a_message_whose_task_cannot_be_found_is_in_doubt(site, peer):
    peer.put("", "mute")
    peer.put("", "unlisted")
    daemon, run = site.daemon(), site.start("asks", task="sums")
    eventually(lambda: peer.received("message"))
    daemon.kill()
    site.daemon()
    assert ("in doubt" in site.ending(run)["error"], peer.received("message")) == (True, ["sums"])


def test_the_peers_task_is_cancelled_with_the_run_or_its_timeout(site, peer):
    site.daemon()
    run = site.start("asks", task="hold")
    eventually(lambda: peer.received("get"))
    site.runs("cancel", run)
    assert "may have run" in site.ending(site.start("hurries", task="hold"))["error"]
    eventually(lambda: len(set(peer.received("cancel"))) == 2)


def test_a_peer_that_is_down_is_tried_again_and_then_named(site):
    site.configure(
        chain("asks", DELEGATE), a2a={"peers": [{"name": "peer", "endpoint": f"http://127.0.0.1:{free_port()}"}]}
    )
    daemon = site.daemon()
    error = site.ending(site.start("asks", task="x"))["error"]
    assert ("peer: " in error, "may have run" in error, len(daemon.events("peer.retry"))) == (True, False, 3)


@pytest.mark.parametrize("transport", ["unix", "mtls"])
def test_another_agentd_is_reached_by_socket_or_certificate(site, other, transport):
    known = {"name": "peer"}
    if transport == "mtls":
        other.with_tls(client_ca=True)
        other.authority.issue_cert("caller.example").private_key_and_cert_chain_pem.write_to_path(
            site.agentd.folder / "me.pem"
        )
        known["client_cert"] = "me.pem"
        site.configure(security={"tls_ca": str(other.agentd.folder / "ca.pem")})
    else:
        other.listen(listen=f"unix://{other.agentd.folder}/a.sock")
    other.daemon()
    send = {"kind": "a2a.send", "to": "peer", "parts": {"agentd": {"op": "workflow.run", "name": "job"}}}
    site.configure(chain("asks", DELEGATE), chain("sends", send), a2a={"peers": [known | {"endpoint": other.url}]})
    site.daemon()
    assert site.ending(site.start("asks", task="hello"))["output"] == "Heard: hello"
    assert other.ending(site.ending(site.start("sends"))["output"]["task"])["status"] == "completed"


def test_a_peer_is_sent_its_headers(site, other):
    other.with_principals()
    other.daemon()
    known = {"name": "peer", "endpoint": other.url, "headers": {"Authorization": "Bearer {{secret:TOKEN}}"}}
    site.configure(chain("asks", DELEGATE), a2a={"peers": [known]})
    site.daemon(env={"TOKEN": "token-of-agent"})
    assert site.ending(site.start("asks", task="hello"))["output"] == "Heard: hello"


def test_an_approval_stays_with_the_peers_operator_and_a_peer_may_restart(site, other):
    other.with_principals()
    daemon, known = other.daemon(), {"name": "peer", "endpoint": other.url, "bearer": "{{secret:TOKEN}}"}
    site.configure(chain("asks", DELEGATE), a2a={"peers": [known]})
    caller = site.daemon(env={"TOKEN": "a-wrong-token"})
    assert "HTTP 401: the token is wrong" in site.ending(site.start("asks", task="pay"))["error"]
    caller.stop()
    caller, run = site.daemon(env={"TOKEN": "token-of-agent"}), site.start("asks", task="pay")
    request = daemon.wait_for("request.open")
    daemon.kill()
    caller.wait_for("peer.retry")
    other.daemon()
    assert site.runs("pending") == []
    other.runs("approve", request["id"])
    assert (site.ending(run)["status"], other.bank.called) == ("completed", ["pay"])


def test_a_renewed_certificate_is_shown_to_the_peer_and_half_a_renewal_changes_nothing(site, other):
    other.with_tls(client_ca=True)
    other.listen(principals=[{"match": {"san": "*.example"}, "role": "agent"}])
    other.daemon()
    mine = site.agentd.folder / "me.pem"

    def pem(name):
        return other.authority.issue_cert(name).private_key_and_cert_chain_pem.bytes()

    mine.write_bytes(pem("old.example"))
    known = {"name": "peer", "endpoint": other.url, "client_cert": "me.pem"}
    trust = {"tls_ca": str(other.agentd.folder / "ca.pem")}
    site.configure(chain("asks", DELEGATE), a2a={"peers": [known]}, security=trust)
    site.daemon()
    for content in (mine.read_bytes(), b"-----BEGIN", pem("new.example")):
        mine.write_bytes(content)
        assert site.ending(site.start("asks", task="hello"))["output"] == "Heard: hello"
    owners = [run["owner"] for run in other.runs("list")]
    assert sorted(owners) == ["san:new.example", "san:old.example", "san:old.example"]
