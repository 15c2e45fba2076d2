import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.base import wire
from agentd.base.messages import Assistant, User
from agentd.testing import Hang, Raw, ScriptedModel
from tests.support.command import PATIENCE

EAGER = """
from agentd.base import wire
from agentd.worker.main import main
wire.HEARTBEAT_INTERVAL = 0.01
main()
"""


class Worker:
    def __init__(self, process):
        self.process = process
        self.heard = []

    def send(self, frame):
        self.process.stdin.write(wire.encode(frame))
        self.process.stdin.flush()

    def ask(self, placement, text="Hello"):
        self.send(wire.Ask(placement, (User(text),), None))

    def next(self, kind=wire.Answer):
        """The placement and the frame that next come, of that kind."""
        while True:
            self.heard.append(line := wire.decode_up(self.process.stdout.readline()))
            if isinstance(line[1], kind):
                return line


@contextmanager
def worker_for(url, tls_ca=None):
    with subprocess.Popen([sys.executable, "-c", EAGER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        worker = Worker(process)
        worker.send(wire.Briefing((wire.Endpoint(url, "m", {}, {}, 600),), tls_ca))
        yield worker
        process.stdin.close()
        assert process.wait(PATIENCE) == 0


def test_a_worker_beats_while_it_waits_for_the_model(model):
    with worker_for(model([Hang()]).url) as worker:
        worker.ask(1)
        assert [worker.next(wire.Up) for _ in range(3)] == [(wire.NO_SEAT, wire.Heartbeat())] * 3


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_leaving_closes_that_placements_connection_and_no_other(scheme, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def request_from(placement):
        worker.ask(placement)
        peer, request = listener.accept()[0], b""
        peer.settimeout(PATIENCE)
        peer = context.wrap_socket(peer, server_side=True) if scheme == "https" else peer
        while not request.endswith(b"}"):
            request += peer.recv(4096)
        return peer

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        worker_for(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", str(tmp_path / "ca.pem")) as worker,
        request_from(1) as leaves,
        request_from(2) as stays,
    ):
        worker.send(wire.Leave(1))
        assert leaves.recv(1) == b""
        body = b'{"choices": [{"message": {"content": "still here"}, "finish_reason": "stop"}]}'
        stays.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        placement, reply = worker.next()
    assert (placement, reply.message.text) == (2, "still here")
    assert 1 not in dict(worker.heard)


def test_a_placement_that_leaves_between_attempts_makes_no_more(model):
    busy = Raw(status=429, headers={"retry-after": "1"})
    server = model([busy, busy, "for the second"])
    with worker_for(server.url) as worker:
        worker.ask(1, "first")
        worker.next(wire.Setback)
        worker.send(wire.Leave(1))
        worker.ask(2, "second")
        assert worker.next()[0] == 2
    assert [each.messages[-1]["content"] for each in server.requests] == ["first", "second", "second"]


TEXTS = st.text('a\n\r\u2028\x00"\\é😀').map("<{}>".format)


@settings(max_examples=4)
@given(st.lists(st.tuples(st.integers(1, 3), TEXTS, TEXTS, st.booleans()), min_size=15, max_size=20))
def test_the_model_is_sent_what_a_placements_frames_add_up_to_and_its_text_comes_back_whole(turns):
    with ScriptedModel([answer for _, _, answer, _ in turns]) as model, worker_for(model.url) as worker:
        transcripts = {}
        for placement, question, answer, anew in turns:
            before = [] if anew else transcripts.get(placement, [])
            worker.send(wire.Ask(placement, (*before[-1:], User(question)), None, wants_text=True, anew=anew))
            worker.heard.clear()
            assert worker.next()[1].message.text == answer
            assert (
                "".join(each.text for to, each in worker.heard if to == placement and type(each) is wire.Text) == answer
            )
            assert [each["content"] for each in model.requests[-1].messages] == [*(m.text for m in before), question]
            transcripts[placement] = [*before, User(question), Assistant(answer)]
