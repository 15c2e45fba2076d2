import subprocess
import sys
from ast import literal_eval

from agentd.testing import Raw, Reply
from tests.support.command import PATIENCE, job

LISTENING = """
from agentd.cli import main
from agentd.runtime.effects.executor import EffectExecutor
perform = EffectExecutor.perform
def show(run, key, news):
    said = ["whole", news.message.text] if hasattr(news, "message") else getattr(news, "error", news)
    print(repr((run, key, said)), flush=True)
def listening(self, *arguments):
    self.overhearers[:] = [show]
    return perform(self, *arguments)
EffectExecutor.perform = listening
main()
"""
SETTING_THE_CLOCK = """
import time
from agentd.cli import main
from agentd.runtime.effects.executor import EffectExecutor
perform, real = EffectExecutor.perform, time.time
def after_a_step(self, *arguments):
    time.time = lambda: real() + 86400
    return perform(self, *arguments)
EffectExecutor.perform = after_a_step
main()
"""


def test_a_listener_hears_the_text_as_it_comes_and_hears_when_it_is_discarded_or_whole(agentd, model):
    half = 'data: {"choices": [{"delta": {"content": "Half"}}]}\n\n'
    text = "One two three 😀 five six."
    server = model([Raw(half, headers={"content-type": "text/event-stream"}), Reply(text, pace=0.04)])
    command = [sys.executable, "-c", LISTENING, *job(server, "--run-id", "r")]
    run = subprocess.run(command, env=agentd.env, capture_output=True, text=True, timeout=PATIENCE, check=True)
    *heard, answer = run.stdout.splitlines()
    places, texts = zip(*((each[:2], each[2]) for each in map(literal_eval, heard)), strict=True)
    assert (set(places), texts[0], "".join(texts[2:-1]), answer) == ({("r", "agent/1")}, "Half", text, text)
    assert texts[-1] == ["whole", text]
    assert "broke off" in texts[1]
    assert len(texts) > 4


def test_a_clock_that_is_set_between_an_intent_and_its_call_takes_nothing_from_the_deadline(agentd, model):
    command = [sys.executable, "-c", SETTING_THE_CLOCK, *job(model(["Done."]), "--deadline", "10m")]
    run = subprocess.run(command, env=agentd.env, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert (run.returncode, run.stdout) == (0, "Done.\n"), run.stderr
