"""A real model through `local:`. It checks the wire and the guards, and not the model's wits.

    MODEL_GGUF=/models/SmolLM2-1.7B-Instruct-Q4_0.gguf .venv/bin/pytest -m by_hand -s tests/runtime/test_real_model.py

A file with `smollm2` in its name is given a chat template with tools, which its own lacks.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.chains import chain

pytestmark = [pytest.mark.by_hand, pytest.mark.timeout(1800)]

IN_WORDS = "Repeat this result in your own words: "
TOOLS = '''
from agentd import tool


@tool(read_only=True)
def get_temperature(city: str) -> str:
    """Get the current temperature in a city."""
    open("asked", "a").write(city + "\\n")
    return ANSWER
'''


@pytest.fixture
def run(agentd, monkeypatch):
    """Runs an agent step with one tool, which always gives that answer. Shows what the model did."""
    if not (given := os.environ.get("MODEL_GGUF")):
        pytest.skip("set MODEL_GGUF to a model that can call tools")
    monkeypatch.setattr("tests.support.command.PATIENCE", 1700)
    (agentd.folder / "model.gguf").symlink_to(Path(given).absolute())
    if "smollm2" in given.lower():
        shutil.copy(Path(__file__).parents[1] / "support/smollm2.jinja", agentd.folder / "model.jinja")

    def run(answer, *steps, **params):
        (agentd.folder / "weather.py").write_text(TOOLS.replace("ANSWER", repr(answer)))
        settings = {
            "intelligence": {"context_window": 4096, "max_output_tokens": 200, "params": {"temperature": 0, **params}},
            "agent": {"tools": {"internal": []}},
            "workflows": [chain("job", "once", *steps, output=f"{{{{steps.s{len(steps)}.output}}}}")],
        }
        flags = "--intelligence", "local:model.gguf", "--tools", "weather.py", "--max-steps", 12, "--log-content"
        done = agentd.run("-c", agentd.config(settings), *flags, env={"OMP_WAIT_POLICY": "passive"})
        print(*(line for line in done.lines if '"event":"model.call"' not in line), done.stdout, sep="")
        return done

    return run


def test_it_calls_a_tool_and_tells_the_result(agentd, run):
    ask = {"kind": "agent", "instruction": "What is the temperature in Oslo?"}
    done = run("17 degrees Celsius", ask, chat_template_kwargs={"result_preface": IN_WORDS})
    assert (done.status, (agentd.folder / "asked").read_text(), "17" in done.stdout) == ("completed", "Oslo\n", True)


def test_it_gives_an_answer_that_fits_a_schema(run):
    """Without `response_format`, SmolLM2 answers with the schema itself."""
    fields = {"city": {"type": "string"}, "celsius": {"type": "number"}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    extract = {"kind": "extract", "input": "It is 17 degrees Celsius in Oslo.", "output_schema": schema}
    done = run("", extract, response_format={"type": "json_schema", "json_schema": {"name": "facts", "schema": schema}})
    assert (done.status, json.loads(done.stdout)) == ("completed", {"city": "Oslo", "celsius": 17})


def test_the_guard_stops_it_when_it_loops(agentd, run):
    instruction = "Get the temperature in Oslo. If the tool is busy, call it again."
    done = run("Busy. Call get_temperature again.", {"kind": "agent", "instruction": instruction})
    assert (done.code, done.status) == (3, "loop_detected")
    assert (agentd.folder / "asked").read_text() == "Oslo\n" * 6
