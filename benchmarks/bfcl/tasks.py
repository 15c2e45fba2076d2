"""BFCL's base multi-turn tasks, with the servers and the script that play them. `bfcl_eval` must be importable."""

import ast
import inspect
import json
import re
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module, resources
from typing import Any

from benchmarks.stubs.model import render
from benchmarks.stubs.server import Json, Reply, Stub
from benchmarks.stubs.tools import McpStub

MODULES = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TwitterAPI": "posting_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "VehicleControlAPI": "vehicle_control",
}
"""Each simulated back end, which becomes a server of that name, and its module."""
_SOURCES = "bfcl_eval.eval_checker.multi_turn_eval.func_source_code"
_TASKS = "BFCL_v4_multi_turn_base.json"
_TYPES = {"dict": "object", "float": "number"}


@dataclass
class Task:
    """What a user says at each turn, and the calls that answer it, as `(server, tool, arguments)`."""

    name: str
    prompts: list[str]
    calls: list[list[tuple[str, str, Json]]]
    back_ends: dict[str, Any]


def _lines(*path: str) -> list[Json]:
    text = resources.files("bfcl_eval").joinpath("data", *path).read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines() if line]


def tasks() -> list[Task]:
    answers = {each["id"]: each["ground_truth"] for each in _lines("possible_answer", _TASKS)}
    return [_task(each, answers[each["id"]]) for each in _lines(_TASKS)]


def _task(entry: Json, answer: list[list[str]]) -> Task:
    back_ends = {
        name: getattr(import_module(f"{_SOURCES}.{MODULES[name]}"), name)() for name in entry["involved_classes"]
    }
    for name, back_end in back_ends.items():
        if hasattr(back_end, "_load_scenario"):
            back_end._load_scenario(deepcopy(entry["initial_config"].get(name, {})))
    prompts = [" ".join(message["content"] for message in turn) for turn in entry["question"]]
    return Task(entry["id"], prompts, [[_call(each, back_ends) for each in turn] for turn in answer], back_ends)


def _call(source: str, back_ends: dict[str, Any]) -> tuple[str, str, Json]:
    """BFCL writes a call as Python, with some arguments by position."""
    call: Any = ast.parse(source.strip(), mode="eval").body
    server = next(name for name, each in back_ends.items() if hasattr(each, call.func.id))
    named = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
    parameters = inspect.signature(getattr(back_ends[server], call.func.id)).parameters
    return server, call.func.id, dict(zip(parameters, map(ast.literal_eval, call.args), strict=False)) | named


class AnswerScript(Stub):
    """A Chat Completions endpoint that makes the calls of each turn's answer, one a reply."""

    path = "/v1/chat/completions"

    def __init__(self, tasks: list[Task]) -> None:
        self._tasks = {task.name: task for task in tasks}
        self.latest = tasks[0]
        """Tasks are played one at a time."""

    def respond(self, request: Json) -> Reply:
        messages = request["messages"]
        prompt = next(message["content"] for message in messages if message["role"] == "user")
        name, turn = re.findall(r"\(Task (\S+), turn (\d+)\)", str(prompt))[0]
        self.latest = self._tasks[name]
        calls, place = self.latest.calls[int(turn)], sum(message["role"] == "tool" for message in messages)
        if place >= len(calls):
            return render(request, {"role": "assistant", "content": "Done."}, "stop")
        server, tool, arguments = calls[place]
        function = {"name": f"{server}__{tool}", "arguments": json.dumps(arguments)}
        made = [{"id": f"call_{place}", "type": "function", "function": function}]
        return render(request, {"role": "assistant", "content": None, "tool_calls": made}, "tool_calls")


class BackEndServer(McpStub):
    """One back end's functions, with BFCL's schemas and no hints."""

    def __init__(self, name: str, script: AnswerScript) -> None:
        self.name = name
        self._script = script

    def tools(self) -> list[Json]:
        return [
            {"name": each["name"], "description": each["description"], "inputSchema": _schema(each["parameters"])}
            for each in _lines("multi_turn_func_doc", f"{MODULES[self.name]}.json")
        ]

    def call(self, name: str, arguments: Json) -> Json:
        result = getattr(self._script.latest.back_ends[self.name], name)(**arguments)
        return {"content": [{"type": "text", "text": json.dumps(result, default=str)}]}


def _schema(value: Any) -> Any:
    """BFCL names two of JSON Schema's types as Python does."""
    if not isinstance(value, dict):
        return value
    return {
        key: _TYPES.get(item, item) if key == "type" and isinstance(item, str) else _schema(item)
        for key, item in value.items()
    }
