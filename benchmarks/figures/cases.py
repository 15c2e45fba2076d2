"""What a case of `agentd test` costs, from reading its file to its verdict."""

import json
import statistics
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.contestants import Contestant
from benchmarks.figures.durability import workflow
from benchmarks.measure import Figure
from benchmarks.process import start

CASES = 20
ROUNDS = 4
"""Each is a call and an agent. With the start and the finish, they make ten steps."""


def write_project(folder: Path) -> None:
    steps, turns, calls = {}, [], []
    for number in range(ROUNDS):
        steps[f"read{number}"] = {"kind": "mcp.tool", "server": "shop", "tool": "order", "args": {"id": number}}
        steps[f"work{number}"] = {"kind": "agent", "instruction": f"Settle {{{{steps.read{number}.output}}}}."}
        turns += f"{{ call: shop.refund, args: {{ id: {number} }} }}", "Settled."
        calls += (f"{{ call: shop.{tool}, args: {{ id: {number} }}, result: ok }}" for tool in ("order", "refund"))
    servers = [{"name": "shop", "command": "unused"}]
    config = {"mcp": {"servers": servers}, "workflows": [workflow("settle", {"kind": "once"}, **steps)]}
    (folder / "agentd.json").write_text(json.dumps(config))
    lists = {"model": turns, "calls": calls, "expect": ["output: Settled.", f"size(calls) == {len(calls)}"]}
    case = "".join(f"{key}:\n" + "".join(f"  - {each}\n" for each in items) for key, items in lists.items())
    (folder / "tests").mkdir()
    for number in range(CASES):
        (folder / "tests" / f"{number}.yaml").write_text(case)


def case_ms(contestant: Contestant) -> float:
    with tempfile.TemporaryDirectory() as name:
        write_project(folder := Path(name))
        arguments = folder / "tests", "-c", folder / "agentd.json", "--junit", folder / "report.xml"
        with start([contestant.program("agentd"), "test", *map(str, arguments)]) as process:
            process.wait()
            process.require(f"{CASES} passed" in process.stdout, "did not pass its cases")
        cases = ElementTree.parse(folder / "report.xml").iter("testcase")
        return statistics.median(float(each.attrib["time"]) for each in cases) * 1000


FIGURES = [Figure("case", "A case of ten steps, after start-up", "ms", case_ms, (), 50)]
