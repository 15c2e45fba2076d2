"""A Streamable HTTP MCP server (2026-07-28) with one small tool, which records every call."""

import json
from http import HTTPStatus

from benchmarks.stubs.server import Json, Reply, Stub

TOOL_NAME = "lookup"
TOOL = {
    "name": TOOL_NAME,
    "description": "Return the value stored under a key.",
    "inputSchema": {"type": "object", "properties": {"key": {"type": "integer"}}, "required": ["key"]},
}
CACHEABLE = {"ttlMs": 3_600_000, "cacheScope": "public"}


def value_of(key: int) -> str:
    return f"value-{key:06}"


class ToolStub(Stub):
    path = "/mcp"

    def __init__(self) -> None:
        self.keys: list[int] = []

    @property
    def url(self) -> str:
        return self.origin + self.path

    def respond(self, request: Json) -> Reply:
        if "id" not in request:
            return Reply(status=HTTPStatus.ACCEPTED)
        return Reply(json.dumps({"jsonrpc": "2.0", "id": request["id"], **self._outcome(request)}))

    def _outcome(self, request: Json) -> Json:
        result: Json
        match request:
            case {"method": "server/discover"}:
                result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **CACHEABLE}
            case {"method": "tools/list"}:
                result = {"tools": [TOOL], **CACHEABLE}
            case {"method": "tools/call", "params": {"arguments": {"key": int(key)}}}:
                self.keys.append(key)
                result = {"content": [{"type": "text", "text": value_of(key)}]}
            case _:
                return {"error": {"code": -32601, "message": f"The stub does not serve {request['method']}."}}
        return {"result": {"resultType": "complete", **result}}
