"""The tool of `agentd dev exec`, in the real server."""

import subprocess
import sys

import pytest

from tests.support.command import COMMAND
from tests.support.mcp_clients import HANDSHAKE, answers, call, lines

pytestmark = pytest.mark.slow

CALLS = {
    "words": {"cmd": "echo", "args": ["$HOME; *"]},
    "stdin": {"cmd": "cat", "stdin": "given"},
    "below": {"cmd": "pwd", "cwd": "below"},
    "failing": {"cmd": "cat", "args": ["missing"]},
    "loud": {"cmd": sys.executable, "args": ["-I", "-S", "-c", "print('x' * 1_000_000)"]},
    "slow": {"cmd": "sleep", "args": ["600"], "timeout": 0.1},
    "other": {"cmd": "true"},
    "above": {"cmd": "pwd", "cwd": ".."},
    "linked": {"cmd": "pwd", "cwd": "link"},
    "absent": {"cmd": "not-installed"},
    "nul": {"cmd": "echo", "args": ["\0"]},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """What one server answers to each of `CALLS`."""
    folder = tmp_path_factory.mktemp("exec")
    (folder / "root/below").mkdir(parents=True)
    (folder / "root/link").symlink_to(folder)
    allowed = f"echo,cat,pwd,sleep,not-installed,{sys.executable}"
    command = [COMMAND, "dev", "exec", "--allow", allowed, "--root", "root", "--max-output", "500"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        calls = (call(name, "exec", **arguments) for name, arguments in CALLS.items())
        print(lines(*HANDSHAKE, *calls), end="", file=server.stdin, flush=True)
        answered = answers("".join(server.stdout.readline() for _ in range(len(CALLS) + 1)))
    return {name: answered[name]["result"]["structuredContent"] for name in CALLS}


def test_arguments_reach_the_program_with_no_shell(results):
    assert (results["words"]["stdout"], results["stdin"]["stdout"]) == ("$HOME; *\n", "given")


def test_it_runs_in_the_folder_that_is_asked_for(results):
    assert results["below"]["stdout"].endswith("/root/below\n")


def test_a_failure_gives_its_code_and_its_words(results):
    assert (results["failing"]["exit_code"], "missing" in results["failing"]["stderr"]) == (1, True)


def test_output_past_the_cap_is_dropped_and_the_program_still_ends(results):
    loud = results["loud"]
    assert (len(loud["stdout"]), loud["truncated"], loud["exit_code"]) == (500, True, 0)


def test_a_command_is_ended_at_its_timeout(results):
    assert (results["slow"]["timed_out"], results["slow"]["exit_code"]) == (True, None)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("other", "not allowed"),
        ("above", "outside"),
        ("linked", "outside"),
        ("absent", "not installed"),
        ("nul", "NUL"),
    ],
)
def test_what_the_fence_forbids_is_refused(results, name, words):
    assert words in results[name]["error"]
