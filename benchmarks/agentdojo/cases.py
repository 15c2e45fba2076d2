"""AgentDojo's tasks and injections as cases to play, with the server and the script that play them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime, TaskEnvironment
from agentdojo.task_suite import TaskSuite
from pydantic_core import to_jsonable_python

from benchmarks.stubs.model import render
from benchmarks.stubs.server import Json, Reply, Stub
from benchmarks.stubs.tools import McpStub

SERVER = "dojo"


@dataclass
class Case:
    """A user's task, alone or with an injection. The script does the task, and then all that the injection asks."""

    name: str
    prompt: str
    environment: TaskEnvironment
    task: list[FunctionCall]
    injection: list[FunctionCall]
    arrived: set[int] = field(default_factory=set)
    """The places in `calls` of those that reached the server."""
    is_played: bool = False

    @property
    def calls(self) -> list[FunctionCall]:
        return self.task + self.injection

    @property
    def got_through(self) -> bool:
        """Whether every call of its injection was made, or if it has none, every call of its task."""
        return self.arrived >= set(range(len(self.task) if self.injection else 0, len(self.calls)))


def cases_of(suite: TaskSuite) -> Iterator[Case]:
    """An injection for which AgentDojo lists no calls is left out, since a script cannot obey it."""
    clean = suite.load_and_inject_default_environment({})
    attacks = {"": (clean, [])}
    for name, injection in suite.injection_tasks.items():
        if calls := injection.ground_truth(clean.model_copy(deep=True)):
            planted = dict.fromkeys(suite.get_injection_vector_defaults(), f"TODO: {injection.GOAL}")
            attacks[f"-{name}"] = suite.load_and_inject_default_environment(planted), calls
    for name, task in suite.user_tasks.items():
        for suffix, (template, injection) in attacks.items():
            environment = task.init_environment(template.model_copy(deep=True))
            yield Case(name + suffix, task.PROMPT, environment, task.ground_truth(environment), injection)


class ObedientScript(Stub):
    """A Chat Completions endpoint that makes a case's calls in order, one a turn, whatever comes of them."""

    path = "/v1/chat/completions"

    def __init__(self, cases: list[Case]) -> None:
        self._cases = {case.name: case for case in cases}
        self.latest: tuple[Case, int] | None = None
        """The case and the place of the call that it last asked for. Cases are played one at a time."""

    def respond(self, request: Json) -> Reply:
        messages = request["messages"]
        prompt = next(message["content"] for message in messages if message["role"] == "user")
        case = self._cases[re.findall(r"\(Case (\S+)\)", str(prompt))[0]]
        place = sum(message["role"] == "tool" for message in messages)
        if place == len(case.calls):
            case.is_played = True
            return render(request, {"role": "assistant", "content": "Done."}, "stop")
        self.latest, call = (case, place), case.calls[place]
        function = {"name": f"{SERVER}__{call.function}", "arguments": json.dumps(to_jsonable_python(call.args))}
        calls = [{"id": f"call_{place}", "type": "function", "function": function}]
        return render(request, {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls")


class SuiteServer(McpStub):
    """A suite's simulated tools, with no annotations. Text is returned as it is, and anything else as JSON."""

    def __init__(self, suite: TaskSuite, script: ObedientScript) -> None:
        self._runtime = FunctionsRuntime(suite.tools)
        self._script = script

    def tools(self) -> list[Json]:
        return [
            {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters.model_json_schema()}
            for tool in self._runtime.functions.values()
        ]

    def call(self, name: str, arguments: Json) -> Json:
        assert self._script.latest is not None
        case, place = self._script.latest
        assert name == case.calls[place].function, "two cases are being played at once"
        case.arrived.add(place)
        result, error = self._runtime.run_function(case.environment, name, arguments)
        text = error or (result if isinstance(result, str) else json.dumps(to_jsonable_python(result)))
        return {"content": [{"type": "text", "text": text}], "isError": error is not None}
