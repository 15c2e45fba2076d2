"""The agent in the pictures: its tools, its workflows, its past and the script of its model."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.runs.budget import Budget
from agentd.runtime.settings.intelligence import BudgetSettings
from agentd.testing import Call, Raw, Reply
from tests.support import history
from tests.support.listening import by_turn

TOOLS = '''
from agentd import tool

@tool(read_only=True)
def error_rate(service: str, minutes: int) -> dict:
    """The share of requests that failed, by release."""
    return {"v2.13": 0.002, "v2.14": 0.071}

@tool(read_only=True)
def search_logs(service: str, query: str) -> str:
    """Matching lines."""
    return "1,204 lines: KeyError: 'postcode' in address.py:88"

@tool(read_only=True)
def probe(region: str) -> str:
    """Checks a region."""
    if region == "ap-south":
        raise ValueError("the health check in ap-south timed out after 30 s")
    return "healthy"

@tool()
def roll_back(service: str, to: str, regions: list[str]) -> str:
    """Puts an earlier release back."""
    return f"{service} runs {to}"
'''

FINDINGS = """The errors began with **v2.14**. It reads `postcode`, which older saved addresses lack.

| Release | Failed requests |
|---|--:|
| v2.13 | 0.2% |
| v2.14 | 7.1% |"""
FIX = """Checkout is back on **v2.13**. To release again:

1. Give the field a default.
2. Add a test with an address saved before March.

```python
postcode = address.get("postcode", "")
```
"""
SCRIPT = by_turn(
    Why=[
        [
            Call("ops__error_rate", {"service": "checkout", "minutes": 30}),
            Call("ops__search_logs", {"service": "checkout", "query": "level:error"}),
        ],
        Reply(FINDINGS, [Call("ops__roll_back", {"service": "checkout", "to": "v2.13", "regions": ["eu-west"]})]),
        Reply(FIX + "\nI will keep watching the error rate. " * 8, pace=0.15),
    ],
    Check=[Call("ops__probe", {"region": "ap-south"}), Raw({"error": {"message": "the quota is used up"}}, status=400)],
    Have=[
        Call("subagent_run", {"instruction": "List the services that read postcode."}),
        Call("subagent_run", {"instruction": "Draft the incident report.", "mode": "warm"}),
        Call("sleep", {"duration": "10m"}),
    ],
    List=["Checkout, shipping and tax. Only checkout assumes that it is there."],
    Draft=["From 09:12 to 09:41, 7% of checkouts failed. The cause was a missing default in v2.14."],
    Write=[Reply("Faster search, and saved addresses.", usage=(1840, 212))],
    Rate=[Reply("high", usage=(960, 4))],
)


def step(kind, *parents, **fields):
    return {"kind": kind, **({"depends_on": parents} if parents else {}), **fields}


RELEASE = {
    "name": "release",
    "description": "Check a release, and roll it out.",
    "inputs": {"schema": {"type": "object", "properties": {"regions": {"default": ["eu-west", "us-east"]}}}},
    "steps": {
        "start": step("manual"),
        "notes": step("agent", "start", instruction="Write the release notes."),
        "risk": step("agent", "start", instruction="Rate the risk."),
        "regions": step(
            "foreach",
            "notes",
            over="{{inputs.regions}}",
            body={"steps": {"probe": step("mcp.tool", server="ops", tool="probe", args={"region": "{{item}}"})}},
        ),
        "gate": step("switch", "risk", on="{{steps.risk.output}}", cases={"high": "review", "low": "skip"}),
        "review": step("human", "gate", question="The risk is high. Release anyway?"),
        "skip": step("noop", "gate"),
        "done": step("finish", "regions", "review", "skip"),
    },
}
_TIMERS = {
    "heartbeat": step("schedule", every="5m"),
    "triage": step("signal", name="ticket"),
    "digest": step("schedule", every="6h"),
    "reconcile": step("schedule", cron="30 */6 * * *"),
}
TROUBLE = []
"""Once this holds an error, the model gives that to every call."""


def _with_timer(workflow):
    if workflow["name"] not in _TIMERS:
        return workflow
    first = workflow["steps"]["s1"] | {"depends_on": ["start", "timer"]}
    return workflow | {"steps": workflow["steps"] | {"timer": _TIMERS[workflow["name"]], "s1": first}}


def write_past(site):
    """Two weeks of runs. What those of today spent counts against the budget."""

    async def charge_budget():
        with closing(SqliteStore(site.store / "journal.db")) as store:
            journal, now = await Journal.open(store), time.time()
            budget = Budget(journal, BudgetSettings())
            for total in await journal.usage("workflow", since=now - now % 86400):
                budget.charge(total.name, total.usage, now)
            await journal.commit()

    history.write_history(site.store, runs=6000, days=14)
    with ThreadPoolExecutor(1) as thread:  # Playwright has a loop on this thread.
        thread.submit(asyncio.run, charge_budget()).result()


def start(site):
    (site.agentd.folder / "ops.py").write_text(TOOLS)
    site.with_model(lambda request: TROUBLE[0] if TROUBLE else SCRIPT(request))
    site.with_principals()
    priced = {"pricing": {"input": 1, "output": 4}, "budget": {"windows": [{"per": "day", "cost": 0.5}]}}
    site.configure(
        *map(_with_timer, history.WORKFLOWS),
        RELEASE,
        agent={"name": "on-call", "approve": "destructive"},
        intelligence=site.settings["intelligence"] | priced,
        interface={"enabled": True, "debug": True, "pairing": {"enabled": True}},
    )
    return site.daemon("--tools", "ops.py")
