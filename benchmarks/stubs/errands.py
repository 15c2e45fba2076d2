"""A server with 200 tools, and a model that has 41 calls to make to 8 of them, by whatever means it is offered."""

import json
import re
from http import HTTPStatus

from benchmarks.stubs.billing import Bill
from benchmarks.stubs.model import ANSWER, ModelStub, render
from benchmarks.stubs.server import Json, Reply
from benchmarks.stubs.tools import McpStub

NOUNS = (
    *("invoice", "customer", "ticket", "order", "product", "shipment", "refund", "contract", "employee", "project"),
    *("document", "meeting", "campaign", "supplier", "payment", "warehouse", "incident", "release", "budget", "asset"),
)
VERBS = "fetch", "list", "count", "export", "audit", "compare", "verify", "trace", "rank", "preview"
NEEDED = [f"{verb}_{noun}" for verb, noun in zip(VERBS[:8], NOUNS[1::2], strict=False)]
CALLS = [NEEDED[number * len(NEEDED) // 41] for number in range(41)]
LARGE = 9, 19, 29
"""The calls with a large result."""
SMALL_BYTES = 1500

_CUT = re.compile(r"call result_read with (\{.*?\})")
_MORE = re.compile(r'bytes more, from "offset": (\d+)')


def _tool(verb: str, noun: str) -> Json:
    fields = {
        "number": {"type": "integer", "description": f"The number of the {noun}, as the system of record gives it."},
        "since": {"type": "string", "description": "Leave out what changed before this date, given as YYYY-MM-DD."},
        "fields": {"type": "array", "items": {"type": "string"}, "description": "The fields to return, or all."},
        "limit": {"type": "integer", "description": "The most rows to return. The default is 100."},
    }
    return {
        "name": f"{verb}_{noun}",
        "description": f"{verb.title()} the records of one {noun}. Returns a row for each, the newest first, with its "
        "owner, its state and when it last changed.",
        "inputSchema": {"type": "object", "properties": fields, "required": ["number"]},
        "annotations": {"readOnlyHint": True},
    }


class CatalogueStub(McpStub):
    def __init__(self, large_bytes: int) -> None:
        self._large_bytes = large_bytes
        self.called: list[str] = []

    def tools(self) -> list[Json]:
        return [_tool(verb, noun) for noun in NOUNS for verb in VERBS]

    def call(self, name: str, arguments: Json) -> Json:
        self.called.append(name)
        size = self._large_bytes if (number := arguments["number"]) in LARGE else SMALL_BYTES
        rows = (f"record {number}-{row} is open and belongs to the team in the north; " for row in range(size // 50))
        return {"content": [{"type": "text", "text": "".join(rows)[:size]}]}


class BillingModel(ModelStub):
    """It searches for a tool that it has not been shown. If it `reads_all`, it pages through each cut result."""

    def __init__(self, reads_all: bool) -> None:
        super().__init__(len(CALLS))
        self.bill = Bill()
        self.turns = 0
        self._reads_all = reads_all
        self._made = 0
        self._page: Json = {}

    def respond(self, request: Json) -> Reply:
        self.turns += 1
        try:
            page = self._read_on(str(request["messages"][-1]["content"])) if self._reads_all else None
            call = page or self._next_call(request)
        except LookupError as error:
            return Reply(json.dumps({"error": {"message": str(error)}}), status=HTTPStatus.BAD_REQUEST)
        message: Json = {"role": "assistant", "content": None if call else ANSWER}
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            message["tool_calls"] = [{"id": f"call_{self.turns}", "type": "function", "function": function}]
        return render(request, message, "tool_calls" if call else "stop", self.bill.charge(request, message))

    def _read_on(self, result: str) -> tuple[str, Json] | None:
        if cut := _CUT.search(result):
            self._page = json.loads(cut[1])
        elif more := _MORE.search(result):
            self._page |= {"offset": int(more[1])}
        else:
            return None
        return "result_read", self._page

    def _next_call(self, request: Json) -> tuple[str, Json] | None:
        if self._made == len(CALLS):
            return None
        wanted, arguments = CALLS[self._made], {"number": self._made}
        offered = [tool["function"]["name"] for tool in request["tools"]]
        results = "".join(str(each["content"]) for each in request["messages"] if each["role"] == "tool")
        if name := next((name for name in offered if name.endswith(wanted)), None):
            self._made += 1
            return name, arguments
        if "tool_run" in offered and (described := re.search(rf'"name":"(\w*{wanted})","description"', results)):
            self._made += 1
            return "tool_run", {"name": described[1], "arguments": arguments}
        if "tool_search" in offered:
            return "tool_search", {"query": wanted}
        if "search_tools" in offered:
            return "search_tools", {"queries": [wanted]}
        raise LookupError(f"The request offers no way to call {wanted}.")
