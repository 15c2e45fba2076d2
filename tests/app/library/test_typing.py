"""What mypy makes of a program that uses the library."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PROGRAM = """
from dataclasses import dataclass
from typing import Any, Literal, assert_type

import agentd

@dataclass
class Sum:
    cents: int

@agentd.tool(read_only=True)
def add(a: int) -> int:
    return a

async def decide(request: agentd.Request) -> agentd.Decision | None:
    return agentd.Approve() if request.tool else None

result = agentd.run("Add.", output_type=Sum, tools=[add], on_request=decide, on_event=lambda event: event.text)
assert_type(result, agentd.Result[Sum])
assert_type(result.output, Sum | None)
assert_type(result.unwrap().cents, int)
assert_type(result.requests, list[agentd.Request])
assert_type(agentd.run("Add.", output_type=list[Sum]).unwrap(), list[Sum])
assert_type(agentd.run("Add.", on_request=lambda request: request.kind == "approval"), agentd.Result[Any])
agentd.run("Add.", output_type=Literal["a", "b"])

client = agentd.connect("agentd.yaml")
assert_type(client.wait(client.start("w"), output_type=Sum), agentd.Result[Sum])
assert_type(next(client.follow("r")), agentd.Event)
assert_type(client.runs(status="failed"), list[agentd.RunInfo])

async def main() -> None:
    assert_type(await agentd.arun("Add.", output_type=Sum), agentd.Result[Sum])
    assert_type(await agentd.aconnect("agentd.yaml").wait("r", output_type=Sum), agentd.Result[Sum])

def refuse(request: agentd.Request) -> str:
    return "no"

# Each of these is a mistake. Under --strict, an ignore that is not needed is an error too.
result.output.cents  # type: ignore[union-attr]
result.unwrap().euros  # type: ignore[attr-defined]
agentd.run("Add.", modle="m")  # type: ignore[call-overload]
agentd.run("Add.", on_request=refuse)  # type: ignore
client.decide("id", "yes")  # type: ignore[arg-type]
"""


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_program_and_the_example_are_typed_and_mistakes_are_found(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    files = tmp_path / "program.py", ROOT / "examples/refunds.py"
    mypy = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *files]
    checked = subprocess.run(mypy, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_importing_agentd_loads_none_of_the_library():
    program = "import sys; before = set(sys.modules); import agentd; print(*sorted(set(sys.modules) - before))"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert loaded == ["agentd", "agentd.base", "agentd.base.version"]


def test_a_plain_run_loads_nothing_heavy_into_its_host():
    program = "import sys, agentd; agentd.run; print(*{'mcp', 'pydantic', 'httpx2', 'jsonschema'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"
