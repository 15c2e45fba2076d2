"""Runs each contestant into each fault, and prints what was seen as Markdown. It judges nothing."""

import argparse
import signal
import sys
import tempfile
import time
from collections import Counter

from benchmarks import report
from benchmarks.contestants import AGENTD, LANGGRAPH_AGENT, OPENAI_AGENTS, PEER_SCRIPTS, PYDANTIC_AI_DBOS, Contestant
from benchmarks.faults.stubs import ANSWER, HALF, MOST_CALLS, OUTAGE_S, Bank, Model
from benchmarks.process import Process, start

FAULTS = {
    "hang": "A tool never answers",
    "session": "The server loses the session",
    "cut": "The answer's stream is cut",
    "arguments": "A call's arguments are not JSON",
    "repeat": "The model repeats one call",
    "large": "A tool returns 20 MB",
    "outage": "The provider is down for two minutes",
    "kill": "`kill -9` during a call, and a restart",
    "term": "SIGTERM during a call, and a restart",
}
SCRIPTS = {
    OPENAI_AGENTS: "sturdy_openai_agents.py",
    PYDANTIC_AI_DBOS: "sturdy_pydantic_ai.py",
    LANGGRAPH_AGENT: "sturdy_langgraph.py",
}
INSTRUCTION = "Pay invoices 1 and 2."
PATIENCE_S = 60


def command(contestant: Contestant, model: Model, bank: Bank, state: str) -> list[str]:
    urls = f"{model.origin}/v1", bank.origin + bank.path
    if contestant is not AGENTD:
        return [contestant.program("python"), str(PEER_SCRIPTS / SCRIPTS[contestant]), INSTRUCTION, *urls, state]
    flags = {"--instruction": INSTRUCTION, "--intelligence": urls[0], "--model": "m", "--mcp": f"bank={urls[1]}"}
    flags |= {"--mcp.default_timeout": "5s", "--store.file.path": state, "--run-id": "job"}
    return [AGENTD.program("agentd"), *(word for flag in flags.items() for word in flag)]


def observe(contestant: Contestant, fault: str, outage_s: float = OUTAGE_S) -> str:
    with Model(fault, outage_s) as model, Bank(fault) as bank, tempfile.TemporaryDirectory() as state:
        if fault in ("kill", "term"):
            with start(command(contestant, model, bank, state)) as first:
                first.require(bank.is_paying.wait(PATIENCE_S), "did not get as far as the second payment")
                first.tree()[0].send_signal(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
                _ending(first)
        patience_s = PATIENCE_S + (outage_s if fault == "outage" else 0)
        with start(command(contestant, model, bank, state), timeout_s=2 * patience_s) as process:
            seen = [_ending(process, patience_s)]
    paid = Counter(bank.paid)
    if fault == "repeat":
        seen.append(
            f"after {model.calls} model calls" if model.calls <= MOST_CALLS else f"**{MOST_CALLS}+ model calls**"
        )
    elif max(paid.values(), default=0) > 1:
        seen.append("**paid twice**")
    elif not paid.keys() >= {1, 2}:
        seen.append("a payment was not made")
    elif len(paid) > 2:
        seen.append("**sent the broken call**")
    if fault == "large":
        seen.append(
            f"sent the model {model.largest / 1000:,.0f} KB" if model.largest < 10**6 else "**sent the model it all**"
        )
    if fault == "outage":
        seen.append(f"after {model.refused} refused requests")
    return ", ".join(seen)


def _ending(process: Process, patience_s: float = PATIENCE_S) -> str:
    give_up_at = time.monotonic() + patience_s
    while process.running:
        if time.monotonic() > give_up_at:
            return "**hung**"
        time.sleep(0.05)
    if process.code:
        return f"exit {process.code}"
    return {ANSWER: "answered", HALF: "**exit 0 with half an answer**"}.get(
        process.stdout.strip(), "**exit 0 with no answer**"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faults", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(FAULTS)} (default: all)")
    if not set(names := parser.parse_args().names or FAULTS) <= FAULTS.keys():
        parser.error(f"pick from: {', '.join(FAULTS)}.")
    contestants = [AGENTD, *SCRIPTS]
    for contestant in contestants:
        print(f"installing {contestant.name}", file=sys.stderr)
        contestant.install()
        if (seen := observe(contestant, "")) != "answered":
            sys.exit(f"benchmarks: with no fault, {contestant.name} should have answered, and the result was: {seen}")
    print(
        f"| Fault | {' | '.join(each.name for each in contestants)} |", "|---" * (len(contestants) + 1) + "|", sep="\n"
    )
    for name in names:
        print(f"| {FAULTS[name]} | {' | '.join(observe(each, name) for each in contestants)} |", flush=True)
    print("", report.conditions(contestants), sep="\n")


if __name__ == "__main__":
    main()
