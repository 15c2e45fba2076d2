"""A daemon whose links lead through a reverse proxy, with a typed MCP server behind it."""

import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from agentd.testing import Call
from tests.support.command import COMMAND, DIRECT, free_port, text_of
from tests.support.durable import agent, chain
from tests.support.listening import Listening

DESK = """
import json
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agentd import interrupt, node, tool


@tool
def comment(issue: Annotated[int, Field(ge=1)], body: str) -> str:
    "Posts a comment."
    with Path(__file__).with_name("posted").open("a") as posted:
        print(json.dumps({"issue": issue, "body": body}), file=posted)
    return "posted"


@tool
def edit(path: str, old_string: str, new_string: str) -> str:
    "Replaces text."
    return "edited"


@node
def refund() -> str:
    "Pays back."
    interrupt("refund", "Pay it all back?")
    return "refunded"


@tool(read_only=True)
def chat() -> str:
    "Reads the team's chat."
    return Path(__file__).with_name("chat").read_text()
"""
FORM = {
    "type": "object",
    "properties": {
        "count": {"type": "integer", "title": "How many", "description": "Whole boxes."},
        "size": {"enum": ["s", "m"]},
        "gift": {"type": "boolean", "default": False},
    },
    "required": ["count"],
}
WORKFLOWS = [
    chain("works", agent("{{inputs.calls}}")),
    chain("refunds", {"kind": "mcp.tool", "server": "desk", "tool": "refund"}),
    chain("confirms", {"kind": "human", "question": "Ship?"}),
    chain("asks", {"kind": "human", "question": "Which version?", "schema": {"type": "string"}}),
    chain("orders", {"kind": "human", "question": "What shall I order?", "schema": FORM}),
    chain("drafts", {"kind": "human", "question": "Post this?", "draft": "{{inputs.draft}}"}),
]


def obeying(request):
    """A model that makes the calls which its task lists, and then answers with what they said."""
    if said := [message["content"] for message in request.messages if message["role"] == "tool"]:
        return "\n".join(said)
    calls, _ = json.JSONDecoder().raw_decode(text_of(request.messages[1]))
    return [Call(f"desk__{name}", arguments) for name, arguments in calls]


class Proxy(ThreadingHTTPServer):
    """Serves a port under `/clerk`. As a bare nginx does, it rewrites the host and does not say that it is a proxy."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.port, self.url = port, f"http://127.0.0.1:{self.server_port}/clerk"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()


class _Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.port)
        upstream.request(self.command, self.path.removeprefix("/clerk"), body, headers)
        answer = upstream.getresponse()
        self.send_response_only(answer.status)
        for header in answer.getheaders():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer.read())
        upstream.close()

    do_GET = do_HEAD = do_POST = do_PUT = forward


class Clerk(Listening):
    def __init__(self, folder):
        super().__init__(folder)
        self.folder, self.hooks = folder, f"http://127.0.0.1:{free_port()}"
        self.proxy = self.enter_context(Proxy(int(self.url.rpartition(":")[2])))
        self.callback(self.proxy.shutdown)
        self.http = self.enter_context(httpx2.Client(**DIRECT))
        (folder / "desk.py").write_text(DESK)
        self.with_model(obeying)
        self.configure(
            *WORKFLOWS,
            mcp={"servers": [{"name": "desk", "command": COMMAND, "args": ["serve", "mcp", str(folder / "desk.py")]}]},
            agent={"name": "clerk", "approve": "destructive"},
            interface={"public_url": self.proxy.url},
            webhooks={"listen": self.hooks},
            observability={"log_level": "debug", "log_content": True},
        )

    def ask(self, workflow, **inputs):
        """Starts a run, and gives its request with its `link`."""
        request = self.request(self.start(workflow, **inputs))
        return request | {"link": self.runs("link", request["id"])["url"]}

    def propose(self, *calls):
        return self.ask("works", calls=json.dumps(calls))

    def submit(self, link, verdict="approve", **fields):
        return self.http.post(link, data={"verdict": verdict, **fields})

    def is_open(self, request):
        return request["id"] in [each["id"] for each in self.runs("pending")]

    def output(self, request):
        return self.ending(request["run"]).get("output")

    def posted(self, issue):
        path = self.folder / "posted"
        comments = map(json.loads, path.read_text().splitlines() if path.exists() else ())
        return [each["body"] for each in comments if each["issue"] == issue]


@pytest.fixture(scope="module")
def clerk(tmp_path_factory):
    with Clerk(tmp_path_factory.mktemp("clerk")) as made:
        made.with_principals()
        made.process = made.daemon()
        yield made


@pytest.fixture
def idle_clerk(tmp_path):
    """One of the test's own, not yet started, and with no credentials."""
    with Clerk(tmp_path) as made:
        yield made
