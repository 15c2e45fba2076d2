"""Places on loopback to which notifications go: a chat service's webhook, and a real SMTP server.

A test module gets the fixtures by naming this one in `pytest_plugins`. PYTEST_DONT_REWRITE
"""

import json
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

from tests.support.command import eventually, free_port


class Chat(ThreadingHTTPServer):
    """Keeps the JSON that it is posted. It answers with `status`, and not at all while `answering` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/hook"
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()
        self.posts, self.refused, self.pings = [], [], []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    @property
    def titles(self):
        return [post["title"] for post in self.posts]

    def wait_for(self, words):
        """Waits for a post whose title has these words, and returns it."""
        return eventually(lambda: [post for post in self.posts if words in post["title"]])[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        post, chat = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        chat.answering.wait()
        status = chat.status
        (chat.posts if status == 200 else chat.refused).append(post)
        self._answer(status, b"ok")

    def do_GET(self):
        self.server.pings.append(self.path)
        self._answer(self.server.status, b"ok")

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Mailbox:
    """What an SMTP server has been given."""

    def __init__(self):
        self.port = free_port()
        self.url = f"mailto://127.0.0.1:{self.port}?from=agentd@example.com&to=ada@example.com"
        self.mails, self.recipients = [], []

    async def handle_DATA(self, server, session, envelope):
        self.recipients += envelope.rcpt_tos
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@pytest.fixture
def chat():
    with Chat() as made:
        yield made


@pytest.fixture
def other_chat():
    with Chat() as made:
        yield made


@pytest.fixture
def mailbox():
    made = Mailbox()
    server = Controller(made, "127.0.0.1", made.port, server_hostname="localhost", ready_timeout=60)
    server.start()
    yield made
    server.stop()
