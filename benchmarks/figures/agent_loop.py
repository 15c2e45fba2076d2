"""What one agent with one MCP server costs: a short job, a turn, and memory while it waits."""

import time
from collections.abc import Sequence

from benchmarks.contestants import AGENTD, OPENAI_AGENTS, PEER_SCRIPTS, PYDANTIC_AI, Contestant
from benchmarks.measure import Figure
from benchmarks.process import start
from benchmarks.stubs.model import ANSWER, ModelStub
from benchmarks.stubs.tools import McpStub, ToolStub

INSTRUCTION = "Look up keys until you have them all, then say so."
SCRIPTS = {OPENAI_AGENTS: "run_openai_agents.py", PYDANTIC_AI: "run_pydantic_ai.py"}
PEERS = tuple(SCRIPTS)
TURNS = 200
SETTLE_S = 1.0


def command(contestant: Contestant, model: ModelStub, tools: McpStub, flags: Sequence[str] = ()) -> list[str]:
    """`flags` are for agentd alone."""
    if contestant is AGENTD:
        endpoints = ["--intelligence", model.url, "--model", "m", "--mcp", f"stub={tools.url}"]
        return [AGENTD.program("agentd"), "--instruction", INSTRUCTION, *endpoints, *flags]
    script = PEER_SCRIPTS / SCRIPTS[contestant]
    return [contestant.program("python"), str(script), INSTRUCTION, model.url, tools.url]


def run_job(contestant: Contestant, calls: int, flags: Sequence[str] = ()) -> tuple[float, list[float]]:
    """Run and verify a job. Return the process's seconds, and when each request reached the model."""
    with ModelStub(calls) as model, ToolStub() as tools, start(command(contestant, model, tools, flags)) as process:
        seconds = process.wait()
        requests = len(model.arrivals)
        process.require(requests == calls + 1, f"made {requests} model requests, not {calls + 1}")
        process.require(tools.keys == list(range(calls)), f"did not make the {calls} tool calls, once each")
        process.require(model.saw_every_result, "did not show the model every tool result")
        process.require(process.stdout.strip() == ANSWER, "did not print the model's answer")
    return seconds, model.arrivals


def job_ms(contestant: Contestant) -> float:
    seconds, _ = run_job(contestant, calls=2)
    return seconds * 1000


def turn_ms(contestant: Contestant) -> float:
    _, arrivals = run_job(contestant, calls=TURNS)
    return (arrivals[-1] - arrivals[0]) / TURNS * 1000


def waiting_mib(contestant: Contestant) -> float:
    with (
        ModelStub(calls=1, silent=True) as model,
        ToolStub() as tools,
        start(command(contestant, model, tools)) as process,
    ):
        while process.running and not model.arrivals:
            time.sleep(0.05)
        time.sleep(SETTLE_S)
        pss = sum(member.memory_full_info().pss for member in process.tree())
        process.require(process.running and len(model.arrivals) == 1, "did not wait on one model request")
        process.require(model.tool_name is not None, "did not offer the model the MCP tool")
    return pss / 2**20


FIGURES = [
    Figure("job", "New process, two tool calls", "ms", job_ms, PEERS, target=0.35, rounds=7),
    Figure("turn", f"One turn, over {TURNS} turns", "ms", turn_ms, PEERS, target=0.18),
    Figure("memory", "Process tree waiting on a model", "PSS, MiB", waiting_mib, PEERS, target=1, rounds=3),
]
