"""A log file stays within its bound, and a reader follows it from one file to the next."""

import subprocess
import sys

import pytest

from agentd.telemetry.log_file import LARGEST, LogFile

WRITER = """
import os, pathlib, sys
from agentd.telemetry.log_file import LogFile

log = LogFile(pathlib.Path(sys.argv[1]))
log.capture_output()
write = log.bounding(lambda line: os.write(2, b"%d %b\\n" % (line["n"], b"x" * 10_000)))
for n in range(3500):
    write({"n": n})
"""


@pytest.mark.limit("The log of `agentd start`")
def test_the_oldest_lines_go_and_the_latest_stay_in_order(tmp_path):
    subprocess.run([sys.executable, "-c", WRITER, tmp_path], check=True)
    sizes = [path.stat().st_size for path in tmp_path.iterdir()]
    assert len(sizes) == 2 and max(sizes) < LARGEST + 20_000
    numbers = [int(line.split()[0]) for line in LogFile(tmp_path).read(None)]
    assert numbers == list(range(3500 - len(numbers), 3500)) and len(numbers) > 1000


def test_a_follower_gets_whole_lines_and_loses_none_when_the_file_is_replaced(tmp_path):
    log = LogFile(tmp_path)
    log.path.write_bytes(b"one\ntwo\nthr")
    lines = log.read(1, lambda: True)
    assert next(lines) == b"two\n"
    with log.path.open("ab") as file:
        file.write(b"ee\n")
    log.path.rename(tmp_path / "agentd.log.1")
    log.path.write_bytes(b"four\n")
    assert [next(lines), next(lines)] == [b"three\n", b"four\n"]
    lines.close()
