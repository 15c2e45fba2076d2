"""The daemon under test, and all that it talks to: its servers, its model, its channel and its clock."""

import re
from collections import deque
from contextlib import suppress

import httpx2
import psutil

from agentd.testing import Call, Reply
from tests.support.channels import Chat
from tests.support.command import PATIENCE, eventually, free_port
from tests.support.durable import chain
from tests.support.faketime import FakeTime
from tests.support.gateway import Gateway
from tests.support.listening import Listening
from tests.support.servers import Servers

_PERSIST = {"retry": {"max": 200, "backoff": {"initial": "50ms", "max": "1s"}}}


def _call(server, tool, what, **args):
    return {"kind": "mcp.tool", "server": server, "tool": tool, "args": {"for": what, **args}}


def _ensure(what, server="bank"):
    """It is safe to repeat, and marks that something was seen. It has a `retry`, since a fault may cut it off."""
    return _call(server, "ensure", what) | _PERSIST


def _order(what, server="bank"):
    """`pay` is not safe to repeat. It has no `retry`, so only parking gets it through an outage."""
    return _ensure(what, server), _call(server, "pay", what, takes=0.05)


def _webhook(path):
    return {"kind": "webhook", "path": path, "inputs": {"id": "{{payload.body.id}}"}}


def _subscriber(name, server):
    start = {"kind": "subscribe", "server": server, "uri": "a://b"}
    return chain(name, _ensure("{{steps.s0.output.content}}"), start=start)


LOOPS = [
    chain("ticks", *_order("tick-{{run.id}}"), start={"kind": "loop", "interval": "500ms"}),
    chain(
        "polls", {"kind": "mcp.tool", "server": "feed", "tool": "state.list"}, start={"kind": "loop", "interval": "1s"}
    ),
]
QUICK = chain("quick", _ensure("{{inputs.id}}"), start=_webhook("/quick"))
_WORKFLOWS = [
    *LOOPS,
    chain("orders", *_order("{{inputs.id}}", "till"), start=_webhook("/orders")),
    chain("asks", {"kind": "human", "question": "{{inputs.id}}"}, *_order("{{inputs.id}}"), start=_webhook("/asks")),
    _subscriber("news", "feed"),
    _subscriber("wires", "wire"),
]
ASKING_NOBODY = {workflow["name"] for workflow in _WORKFLOWS} - {"asks"}


class Subject(Listening):
    """A daemon with a model and two servers: the `bank`, over HTTP, and the `feed`, which is its child."""

    patience = PATIENCE
    """How long a caller waits for an answer."""

    def __init__(self, folder, fleet=None):
        super().__init__(folder, fleet)
        self.hooks = f"http://127.0.0.1:{free_port()}"
        self.servers = self.enter_context(Servers(folder))
        self.feed = self.servers.feed()
        self.spoilt = deque(maxlen=2)
        """What the model gives in place of its next answers."""
        self.refusal = None
        """What it gives in place of every answer."""
        self.with_bank()
        self.with_model(self._turn).requests = deque(maxlen=1)
        self.configure(
            mcp={"servers": [self.bank.entry(), self.feed.entry(required=False)]},
            webhooks={"listen": self.hooks},
            agent={"approve": ["bank.pay"]},
            limits={"max_runs": 16},
            observability={"log_level": "warn"},
        )
        self.lives = []
        self._operator = self.caller()
        self._operator.http.timeout = self.patience

    def boot(self):
        self.lives.append(self.launch())
        self.supervisor = psutil.Process(self.lives[-1].pid)
        eventually(self._is_up)

    def stop(self):
        """Returns the process that was the last to stop."""
        assert self.lives[-1].stop().code == 0, self.lives[-1]
        return self.lives[-1]

    def is_waiting_for(self, dependency):
        with suppress(httpx2.TransportError):
            response = self._operator.post("status")
            return response.is_success and any(it["dependency"] == dependency for it in response.json()["outages"])

    def _is_up(self):
        assert self.supervisor.status() != psutil.STATUS_ZOMBIE, self.lives[-1]
        with suppress(httpx2.TransportError):
            return self._operator.post("status").is_success

    def _turn(self, request):
        """An agent that pays for what it is told to, and says what it knows of the outcome."""
        if refusal := self.refusal:
            return refusal
        with suppress(IndexError):
            return self.spoilt.pop()
        asked = next(each["content"] for each in reversed(request.messages) if each["role"] == "user")
        verb, what, *_ = asked.split()  # The date follows.
        if not request.results:
            calls = {"pay": Call("bank__pay", {"for": what, "takes": 0.05}), "look": Call("bank__look", {"for": what})}
            return Reply(
                "One moment.", [calls.get(verb) or Call("subagent_run", {"instruction": f"pay {what}"})], pace=0.01
            )
        result = request.results[0]
        if re.fullmatch("paid|unpaid|unknown", result):  # The subagent's word.
            return result
        return "paid" if result.startswith("{") else "unknown" if re.search("unknown|ended as", result) else "unpaid"


class Target(Subject):
    """A subject with more to hit. The `till` is the bank behind a proxy, and the `wire` a feed behind one."""

    def __init__(self, folder, fleet=None):
        super().__init__(folder, fleet)
        self.chat = self.enter_context(Chat())
        self.wire = self.servers.feed("http", "wire")
        self.till_proxy = self.enter_context(Gateway(self.bank.port))
        self.wire_proxy = self.enter_context(Gateway(self.wire.port))
        proxied = (
            self.bank.entry(name="till", endpoint=self.till_proxy.url),
            self.wire.entry(endpoint=self.wire_proxy.url),
        )
        self.configure(
            *_WORKFLOWS,
            mcp={"servers": [*self.settings["mcp"]["servers"], *proxied], "default_timeout": "3s"},
            notify=self.chat.url,
        )

    def has_seen(self, what):
        return any(call["arguments"]["for"] == what for call in self.bank.calls)


class Machine(Target):
    """A target that is one daemon, with a clock that can be set."""

    def __init__(self, folder):
        self.clock = FakeTime(folder)
        super().__init__(folder)
        self.agentd.env |= self.clock.environment
