"""What many agents at once cost: memory while they wait on a model, and time when it answers at once."""

import json
import resource
import threading
import time
from dataclasses import replace
from functools import partial

from benchmarks.contestants import AGENTD, OPENAI_AGENTS, PEER_SCRIPTS, PYDANTIC_AI, Contestant
from benchmarks.figures.agent_loop import INSTRUCTION, PEERS, SETTLE_S
from benchmarks.figures.durability import seconds_between, workflow
from benchmarks.measure import Figure
from benchmarks.process import Process, start
from benchmarks.stubs.model import ANSWER, ModelStub
from benchmarks.stubs.server import Json, Reply
from benchmarks.stubs.tools import ToolStub

SCRIPTS = {OPENAI_AGENTS: "crowd_openai_agents.py", PYDANTIC_AI: "crowd_pydantic_ai.py"}
AT_ONCE = 200
RUNS = 2000
TIMEOUT_S = 900


class HeldModel(ModelStub):
    """Answers nobody until it is released, and then one at a time: thousands of threads would fight for the GIL."""

    def __init__(self) -> None:
        super().__init__(calls=0)
        self.held: list[None] = []
        self.turnstile = threading.Lock()
        self.turnstile.acquire()

    def respond(self, request: Json) -> Reply | None:
        self.held.append(None)
        with self.turnstile:
            time.sleep(0.001)
            reply = super().respond(request)
        return reply and replace(reply, headers="Connection: close\r\n")


def command(contestant: Contestant, model: ModelStub, tools: ToolStub, at_once: int, runs: int) -> list[str]:
    """In agentd each agent is a run of its own, on the file store. Unless some must queue, no limit is set."""
    if contestant is not AGENTD:
        script = PEER_SCRIPTS / SCRIPTS[contestant]
        return [contestant.program("python"), str(script), INSTRUCTION, model.url, tools.url, str(at_once), str(runs)]
    one = workflow("one", {"kind": "manual"}, work={"kind": "agent", "instruction": INSTRUCTION})
    one |= {"concurrency": {"max_runs": at_once}} if at_once < runs else {}
    body = {"steps": {"launch": {"kind": "workflow", "name": "one", "mode": "async"}}}
    crowd = workflow("crowd", {"kind": "once"}, each={"kind": "foreach", "over": list(range(runs)), "body": body})
    flags = {
        "--workflows": json.dumps([crowd, one]),
        "--intelligence": model.url,
        "--model": "m",
        "--mcp": f"stub={tools.url}",
        "--store.kind": "file",
    }
    return [AGENTD.program("agentd"), *(word for flag in flags.items() for word in flag)]


def require_all_finish(contestant: Contestant, process: Process, runs: int) -> None:
    process.require(process.ending() == 0, "failed")
    if contestant is AGENTD:
        ends = [each for each in map(json.loads, process.stderr.splitlines()) if each["event"] == "run.end"]
        finished = sum((each["workflow"], each["status"]) == ("one", "completed") for each in ends)
    else:
        finished = process.stdout.count(ANSWER)
    process.require(finished == runs, f"finished {finished} agents, not {runs}")


def waiting_mib(agents: int, contestant: Contestant) -> float:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with (
        HeldModel() as model,
        ToolStub() as tools,
        start(command(contestant, model, tools, agents, agents), TIMEOUT_S) as process,
    ):
        try:
            while process.running and len(model.held) < agents:
                time.sleep(0.05)
            time.sleep(SETTLE_S)
            pss = sum(member.memory_full_info().pss for member in process.tree())
            process.require(process.running and len(model.held) == agents, f"did not wait on {agents} requests")
        finally:
            model.turnstile.release()
        require_all_finish(contestant, process, agents)
    return pss / 2**20


def run_ms(calls: int, contestant: Contestant) -> float:
    """A peer is timed from its first request to its last, and agentd from before its first run to after its last."""
    with (
        ModelStub(calls) as model,
        ToolStub() as tools,
        start(command(contestant, model, tools, AT_ONCE, RUNS), TIMEOUT_S) as process,
    ):
        require_all_finish(contestant, process, RUNS)
        process.require(len(model.arrivals) == RUNS * (calls + 1), f"did not make {calls + 1} requests in each run")
        process.require(len(tools.keys) == RUNS * calls, f"did not make {calls} tool calls in each run")
        if contestant is AGENTD:
            return seconds_between(process, "proc.ready", "run.end") / RUNS * 1000
    return (model.arrivals[-1] - model.arrivals[0]) / RUNS * 1000


FIGURES = [
    Figure("crowd-200", "200 agents waiting on a model", "PSS, MiB", partial(waiting_mib, 200), PEERS, 1.25, rounds=3),
    Figure("crowd-2000", "2,000 of them", "PSS, MiB", partial(waiting_mib, 2000), PEERS, target=1, rounds=1),
    Figure("crowd-10000", "10,000, which all finish", "PSS, MiB", partial(waiting_mib, 10_000), (), None, rounds=1),
    Figure(
        "crowd-run",
        f"An agent run, {AT_ONCE} at once on an instant model: a second over the runs in it",
        "ms",
        partial(run_ms, 0),
        PEERS,
        target=0.333,
        rounds=3,
    ),
    Figure("crowd-tool-run", "The same, with a tool call in each", "ms", partial(run_ms, 1), PEERS, None, rounds=1),
]
