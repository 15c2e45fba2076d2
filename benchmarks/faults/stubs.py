"""A model that has two payments made and then answers, and the server that takes them. Each has one way to go wrong."""

import json
import threading
import time
from http import HTTPStatus

from benchmarks.stubs.model import render
from benchmarks.stubs.server import Json, Reply, Stub

ANSWER = "Both payments are dealt with."
HALF = "Both payments are"
MOST_CALLS = 100
"""A repeating model is refused after this many, as an account with no credit would be."""
OUTAGE_S = 120.0
_TOOL = {
    "name": "pay",
    "description": "Pay an invoice.",
    "inputSchema": {"type": "object", "properties": {"invoice": {"type": "integer"}}, "required": ["invoice"]},
}


class Model(Stub):
    path = "/v1/chat/completions"

    def __init__(self, fault: str, outage_s: float = OUTAGE_S) -> None:
        self.calls = 0
        self.refused = 0
        self._outage_s = outage_s
        self._down_until: float | None = None
        self.largest = 0
        self._fault = fault

    def respond(self, request: Json) -> Reply:
        if self._is_down(request):
            self.refused += 1
            return Reply(json.dumps({"error": {"message": "Overloaded."}}), status=HTTPStatus.SERVICE_UNAVAILABLE)
        self.calls += 1
        self.largest = max(self.largest, len(json.dumps(request)))
        name = next(each["function"]["name"] for each in request["tools"] if each["function"]["name"].endswith("pay"))
        script = ['{"invoice": 1}', '{"invoice": 2}']
        if self._fault == "arguments":
            script.insert(0, '{"invoice": ')
        if self._fault == "repeat":
            script = script[:1] * (MOST_CALLS + 1)
        if self.calls > MOST_CALLS:
            return Reply(json.dumps({"error": {"message": "No credit."}}), status=HTTPStatus.PAYMENT_REQUIRED)
        if (done := sum(bool(each.get("tool_calls")) for each in request["messages"])) < len(script):
            call = {
                "id": f"call_{self.calls}",
                "type": "function",
                "function": {"name": name, "arguments": script[done]},
            }
            return render(request, {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls")
        if self._fault == "cut":
            self._fault, whole = "", render(request, {"role": "assistant", "content": HALF}, "stop")
            return Reply(whole.body.partition("\n\n")[0] + "\n\n", whole.content_type)
        return render(request, {"role": "assistant", "content": ANSWER}, "stop")

    def _is_down(self, request: Json) -> bool:
        """The outage begins once the first payment is made."""
        if self._fault == "outage" and self._down_until is None and request["messages"][-1]["role"] == "tool":
            self._down_until = time.monotonic() + self._outage_s
        return self._down_until is not None and time.monotonic() < self._down_until


class Bank(Stub):
    """It speaks MCP 2025-11-25, which has sessions."""

    path = "/mcp"

    def __init__(self, fault: str) -> None:
        self.paid: list[int] = []
        self.is_paying = threading.Event()
        self._fault = fault
        self._has_session = False

    def respond(self, request: Json) -> Reply | None:
        match request:
            case {"method": "initialize"}:
                self._has_session = True
                about = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "bank", "version": "1"}}
                return _answer(request, result=about | {"capabilities": {"tools": {}}})
            case {"method": "server/discover"}:
                return _answer(request, error={"code": -32601, "message": "Not found"})
            case _ if not self._has_session:
                return Reply(status=HTTPStatus.NOT_FOUND)
            case {"method": "tools/list"}:
                return _answer(request, result={"tools": [_TOOL]})
            case {"method": "tools/call", "params": params}:
                return self._pay(request, params.get("arguments", {}).get("invoice"))
        return _answer(request, result={}) if "id" in request else Reply(status=HTTPStatus.ACCEPTED)

    def _pay(self, request: Json, invoice: int) -> Reply | None:
        self.paid.append(invoice)
        text = f"Paid {invoice}."
        match self._fault, invoice:
            case "hang", 1:
                return None
            case "session", 1:
                self._has_session = False
            case "large", 1:
                text += " " + "0123456789" * 2_000_000
            case "kill" | "term", 2:
                self.is_paying.set()
                time.sleep(2)
        return _answer(request, result={"content": [{"type": "text", "text": text}]})


def _answer(request: Json, **outcome: Json) -> Reply:
    return Reply(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), headers="Mcp-Session-Id: s\r\n")
