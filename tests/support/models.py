"""Calling scripted endpoints from this process, through the code that a worker runs."""

import json

from agentd.base import wire
from agentd.base.messages import Assistant, Attachment, System, ToolCall, ToolResult, ToolSpec, User
from agentd.models.client import Client
from agentd.models.failover import Failover
from agentd.runtime.effects.endpoints import Breakers
from agentd.telemetry.log import Log
from agentd.testing import Raw

DIALECTS = "openai", "responses", "anthropic"
ROUTES = {"openai": "/chat/completions", "responses": "/responses", "anthropic": "/messages"}
HELLO = [System("Be brief."), User("Hello")]
TOOLS = [ToolSpec("add", "Adds.", {"type": "object"})]
PICTURE = Attachment("image/png", "iVBORw0KGgo=")


def endpoint(url, model="m", params=None, timeout=60, dialect="openai", **more):
    return wire.Endpoint(url, model, {}, params or {}, timeout, dialect, **more)


def round_of(call_id="call_from.elsewhere", text="3", **result):
    """A call that another endpoint's model made, and its result."""
    return [Assistant("", (ToolCall(call_id, "add", "{}"),), origin="elsewhere"), ToolResult(call_id, text, **result)]


def choice(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def call(arguments="{}", **fields):
    return {"type": "function", "function": {"name": "add", "arguments": arguments}, **fields}


def stream(*events, drop=False):
    text = "".join(f"{e}\n\n" if isinstance(e, str) else f"data: {json.dumps(e)}\n\n" for e in events)
    return Raw(text, headers={"content-type": "text/event-stream"}, drop=drop)


def error(status, message="no luck", **headers):
    return Raw({"error": {"message": message, "code": status}}, status=status, headers=headers)


class Caller:
    """A worker and the supervisor's breakers, on a clock that only their own waits move."""

    def __init__(self, *endpoints):
        self.now, self.frames, self.text, self.log = 0, [], [], []
        self.endpoints = endpoints
        self.breakers = Breakers(Log(self.log.append), lambda: self.now)
        self.hire()

    def hire(self):
        """Replaces the worker."""
        self.clients = [Client(each, None, self.text.append, self._hear) for each in self.endpoints]
        self._failover = Failover(self.clients, self._hear, self.wait, lambda: self.now)
        return self

    @property
    def setbacks(self):
        return self.told(wire.Setback)

    def told(self, kind):
        return [frame for frame in self.frames if isinstance(frame, kind)]

    def wait(self, seconds):
        self.now += seconds

    def ask(self, transcript=HELLO, tools=TOOLS, on_overflow="foresee", shape=None):
        return self._failover.complete(transcript, tools, self.breakers.routes(self.endpoints), on_overflow, shape)

    def _hear(self, frame):
        self.frames.append(frame := wire.UP.decode(wire.encode(frame)))
        if isinstance(frame, wire.Finding | wire.Outage):
            self.breakers.hear(self.endpoints, frame)
