"""What a subagent costs without a store, against the least that a process of its own could: a fork and one request."""

import json
import time

from benchmarks.contestants import AGENTD, BARE_PYTHON, PEER_SCRIPTS, Contestant
from benchmarks.figures.durability import workflow
from benchmarks.measure import Figure
from benchmarks.process import start
from benchmarks.stubs.model import ANSWER, ENVELOPE, USAGE, ModelStub
from benchmarks.stubs.server import Json, Reply

SUBAGENTS = 100


class InstantModel(ModelStub):
    def respond(self, request: Json) -> Reply:
        self.arrivals.append(time.perf_counter())
        choice = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
        return Reply(json.dumps({**ENVELOPE, "choices": [choice], "usage": USAGE}))


def command(contestant: Contestant, url: str) -> list[str]:
    if contestant is BARE_PYTHON:
        return [contestant.program("python"), str(PEER_SCRIPTS / "run_forks.py"), url, str(SUBAGENTS)]
    body = {"steps": {"help": {"kind": "subagent", "instruction": "Answer."}}}
    each = {"kind": "iterate", "until": f"index == {SUBAGENTS - 1}", "max_iterations": SUBAGENTS, "body": body}
    flags = {
        "--workflows": json.dumps(workflow("delegate", {"kind": "once"}, each=each)),
        "--intelligence": url,
        "--model": "m",
        "--store.kind": "memory",
        "--limits.subagents.rate": f"{SUBAGENTS}/1s",
    }
    return [AGENTD.program("agentd"), *(word for flag in flags.items() for word in flag)]


def round_trip_ms(contestant: Contestant) -> float:
    with InstantModel(calls=0) as model, start(command(contestant, model.url)) as process:
        process.wait()
        process.require(len(model.arrivals) == SUBAGENTS, f"did not make {SUBAGENTS} model requests")
        process.require(process.stdout.strip() == ANSWER, "did not print the model's answer")
    return (model.arrivals[-1] - model.arrivals[0]) / (SUBAGENTS - 1) * 1000


FIGURES = [
    Figure("subagent", "A subagent, against a warm fork with one request", "ms", round_trip_ms, (BARE_PYTHON,), 5),
]
