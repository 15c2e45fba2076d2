"""Follows the architecture page's recipe for a new effect, in a copy of the source, and then leaves parts of it out."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import agentd

ROOT = Path(__file__).parents[3]
EFFECT = """
class {name}({base}, frozen=True, tag="{name}"):
    def is_a_change(self, outcome: "Outcome") -> bool:
        return False

"""
STEP = """
from agentd.base.effects import {name}

@step_kind("{name}")
class {name}Step(Step):
    "A new step."

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await cx.inline({name}())
"""
CASE = """case effects.CountRuns():
                return Done(len(self._runs.live))
            """
UNAUTHORIZED = """
async def send(
    executor: EffectExecutor, call: CallTool, read: ReadResource, http: SendHttp, peer: CallPeer, request: Request
) -> None:
    await executor._gate.call(call, "run")
    await executor._gate.read(read)
    await executor._http.send(http, executor._log)
    await executor._call_peer(peer, 1)
    request._replace(authorized=AskModel(()))
    Authorized[CallTool]()
"""


class Source:
    def __init__(self, folder):
        self._folder = folder
        shutil.copytree(Path(agentd.__file__).parent, folder / "agentd")

    def insert(self, path, text, before):
        file = self._folder / "agentd" / path
        old = file.read_text()
        assert old.count(before) == 1
        file.write_text(old.replace(before, text + before))

    def append(self, path, text):
        with (self._folder / "agentd" / path).open("a") as file:
            file.write(text)

    def add_effect(self, name, base, union):
        self.insert("base/effects.py", EFFECT.format(name=name, base=base), before=f"\n{union} = ")

    def add_to_union(self, name, first_members):
        self.insert("base/effects.py", f"{name} | ", before=first_members)

    def add_whole_step(self):
        self.add_effect("CountRuns", "_Inline", "Inline")
        self.add_to_union("CountRuns", "ListTools\n    | UseMemory")
        self.insert("runtime/effects/inline.py", CASE, before="case effects.UseMemory():")
        self.append("workflow/steps/instance.py", STEP.format(name="CountRuns"))

    def python(self, *arguments):
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(self._folder), str(ROOT)])}
        return subprocess.run([sys.executable, *arguments], cwd=self._folder, env=env, capture_output=True, text=True)


def test_a_step_with_a_new_effect_runs_after_edits_to_three_files(tmp_path):
    source = Source(tmp_path)
    source.add_whole_step()
    script = """
from tests.support.flows import Flow, chain, value
print(Flow(chain({"kind": "CountRuns"}, value("{{steps.s1.output}} live"))).output)
"""
    ran = source.python("-c", script)
    assert ran.stdout == "1 live\n", ran.stderr


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_mypy_finds_each_part_that_is_left_out_and_each_send_without_proof(tmp_path):
    """One run of `mypy` checks them all, since it has no cache to start from."""
    source = Source(tmp_path)
    source.add_whole_step()
    source.add_effect("NotInUnion", "_Inline", "Inline")
    source.append("workflow/steps/instance.py", STEP.format(name="NotInUnion"))
    source.add_effect("NoCase", "_Inline", "Inline")
    source.add_to_union("NoCase", "ListTools\n    | UseMemory")
    source.add_effect("NoSender", "_Action", "Work")
    source.add_to_union("NoSender", "AskModel | ReadResource")
    source.append("base/effects.py", "class NoTrait(_Inline, frozen=True): ...\nNoTrait()\n")
    source.append("runtime/effects/executor.py", UNAUTHORIZED)

    checked = source.python("-m", "mypy", "--config-file", str(ROOT / "pyproject.toml"), "agentd")

    expected = [
        r'effects.py.*abstract class "NoTrait".*"is_a_change"',
        r'instance.py.*"inline".*type "NotInUnion"',
        r'inline.py.*"assert_never".*type "NoCase"',
        r'executor.py.*"assert_never".*type "NoSender"',
        r'abstract class "Authorized"',
        *(
            rf'expected "Authorized\[{name}\]"'
            for name in ("CallTool", "ReadResource", "SendHttp", "CallPeer", "AskModel")
        ),
    ]
    assert [each for each in expected if not re.search(each, checked.stdout)] == [], checked.stdout
    assert checked.stdout.count(": error: ") == len(expected), checked.stdout
