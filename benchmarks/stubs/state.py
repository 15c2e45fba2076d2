"""A state server for `store.kind: mcp`, which keeps all in memory."""

import json
import threading

from benchmarks.stubs.server import Json
from benchmarks.stubs.tools import CACHEABLE, ToolStub

TOOLS = [{"name": f"state.{verb}", "inputSchema": {"type": "object"}} for verb in ("put", "get", "list", "delete")]


class StateStub(ToolStub):
    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, object]] = {}
        self._turn = threading.Lock()

    def _outcome(self, request: Json) -> Json:
        match request:
            case {"method": "tools/list"}:
                result = {"tools": TOOLS, **CACHEABLE}
            case {"method": "tools/call", "params": {"name": name, "arguments": arguments}}:
                with self._turn:
                    result = {"content": [{"type": "text", "text": json.dumps(self._call(name, **arguments))}]}
            case _:
                return super()._outcome(request)
        return {"result": {"resultType": "complete", **result}}

    def _call(self, tool: str, key: str = "", seq: int = 0, state: object = None, prefix: str = "") -> Json:
        latest, stored = self._entries.get(key, (0, None))
        if tool == "state.list":
            return {"keys": [each for each in self._entries if each.startswith(prefix)]}
        if tool == "state.delete":
            self._entries.pop(key, None)
        if seq > latest:
            self._entries[key] = seq, state
        return {"state": stored} if tool == "state.get" else {"ok": seq > latest, "latest": max(seq, latest)}
