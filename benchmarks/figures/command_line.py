"""How soon the command answers when it has no agent to run, against `python -c pass`."""

import re
import tempfile

from benchmarks.contestants import AGENTD, BARE_PYTHON, Contestant
from benchmarks.measure import Figure
from benchmarks.process import start

TYPO = "stpes"
BAD_CONFIG = f"""\
agent:
  instruction: Say hello.
limits:
  run:
    {TYPO}: 5
"""


def bare_python_ms() -> float:
    with start([BARE_PYTHON.program("python"), "-c", "pass"]) as process:
        return process.wait() * 1000


def version_ms(contestant: Contestant) -> float:
    if contestant is BARE_PYTHON:
        return bare_python_ms()
    with start([AGENTD.program("agentd"), "--version"]) as process:
        seconds = process.wait()
        process.require(re.search(r"\d+\.\d+", process.stdout) is not None, "printed no version")
    return seconds * 1000


def bad_config_ms(contestant: Contestant) -> float:
    if contestant is BARE_PYTHON:
        return bare_python_ms()
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        config.write(BAD_CONFIG)
        config.flush()
        with start([AGENTD.program("agentd"), "--config", config.name]) as process:
            seconds = process.wait(expected_code=2)
            # A usage error exits 2 as well, without reading the file.
            process.require(TYPO in process.stderr, "did not name the misspelt key")
    return seconds * 1000


FIGURES = [
    Figure("version", "`agentd --version`", "ms", version_ms, (BARE_PYTHON,), target=5, rounds=21),
    Figure("bad-config", "Refusing a bad config", "ms", bad_config_ms, (BARE_PYTHON,), target=25, rounds=21),
]
