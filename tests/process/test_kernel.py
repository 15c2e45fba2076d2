"""The kernel adopts and reaps every child of its process, so each scenario gets a process of its own."""

import asyncio
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from agentd.process.child import SpawnError
from agentd.process.kernel import Kernel, Program
from tests.support.command import PATIENCE, eventually
from tests.support.family import is_alive

FOREVER = 600
WARMING = """
import os

def warm():
    with open(f"{__file__}.log", "a") as log:
        print("warmed", file=log)
    return lambda: os.write(1, b"forked")
"""


def isolated(scenario):
    def test():
        command = [sys.executable, __file__, scenario.__name__]
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr

    test.scenario = scenario
    return test


def run(kernel, *argv, cwd=None, patience=FOREVER, grace=FOREVER):
    return kernel.spawn(Program(argv, {"PATH": os.environ["PATH"]}, cwd), patience=patience, grace=grace)


def shell(kernel, script, **options):
    return run(kernel, "sh", "-c", script, **options)


async def announced(child):
    return psutil.Process(int(await child.stdout.readline()))


@isolated
async def test_each_of_many_children_reports_its_own_code_and_leaks_no_descriptor():
    async def code_of(number):
        async with shell(kernel, f"exit {number}") as child:
            await child.exited.wait()
        return child.code

    async with Kernel() as kernel:
        await code_of(0)
        await asyncio.sleep(0)
        both = psutil.Process(), *psutil.Process().children()
        before = [each.num_fds() for each in both]
        assert await asyncio.gather(*map(code_of, range(60))) == list(range(60))
        await asyncio.sleep(0)
        assert [each.num_fds() for each in both] == before


@isolated
async def test_a_child_is_stopped_by_its_stdin_then_term_then_kill():
    async with Kernel() as kernel:
        for script, ladder, fate in [
            ("echo; cat", {}, "exited with code 0"),
            ("echo; exec sleep 600", {"patience": 0}, "was ended by signal 15"),
            ("trap '' TERM; echo; sleep 600", {"patience": 0, "grace": 0.05}, "was ended by signal 9"),
        ]:
            async with shell(kernel, script, **ladder) as child:
                await child.stdout.readline()
                assert child.fate == "is still running"
            assert child.fate.startswith(fate)


@isolated
async def test_the_whole_group_is_stopped_even_after_its_leader_has_gone():
    async with Kernel() as kernel:
        async with shell(kernel, "sleep 600 & echo $!; read _") as child:
            member = await announced(child)
            child.write(b"\n")
            await child.gone.wait()
            assert (child.code, is_alive(member)) == (0, False)
        async with shell(kernel, "trap '' TERM; sleep 600 & echo $!; cat", patience=0, grace=0.1) as child:
            member = await announced(child)
        eventually(lambda: not is_alive(member))


@isolated
async def test_a_child_that_cannot_start_says_why_and_leaks_nothing():
    async with Kernel() as kernel:
        before = psutil.Process().num_fds()
        for program, cwd, reason in [
            ("no-such-program", None, "no-such-program: No such file on PATH .*/bin"),
            ("./no-such-program", None, "no-such-program: No such file$"),
            (os.devnull, None, "Permission denied"),
            ("true", "/no/such/folder", "/no/such/folder: No such file"),
            ("tr\0ue", None, "embedded null"),
        ]:
            with pytest.raises(SpawnError, match=reason):
                async with run(kernel, program, cwd=cwd):
                    pass
        await asyncio.sleep(0)
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (before + 5, limits[1]))
        with pytest.raises(SpawnError, match="Too many open files"):
            run(kernel, "true")
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert psutil.Process().num_fds() == before


@isolated
async def test_a_child_inherits_no_descriptor_variable_or_signal_mask():
    os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
    os.environ["OWNERS_KEY"] = "private"
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGTERM])
    async with Kernel() as kernel, run(kernel, "cat") as child:
        child.write(b"ready\n")
        await child.stdout.readline()
        process = psutil.Process(child.pid)
        assert (process.num_fds(), list(process.environ())) == (3, ["PATH"])
        process.terminate()
        await child.exited.wait()
        assert child.code == -signal.SIGTERM


@isolated
async def test_a_killed_keeper_leaves_no_orphan_and_is_replaced():
    async with Kernel() as kernel:
        async with shell(kernel, "setsid sleep 600 & echo $!; cat") as child:
            grandchild = await announced(child)
            psutil.Process(child.pid).parent().kill()
            await child.gone.wait()
        assert (child.code, is_alive(grandchild), psutil.Process().children()) == (-9, False, [])
        async with shell(kernel, "exit 5") as child:
            await child.exited.wait()
        assert child.code == 5


@isolated
async def test_children_from_before_the_kernel_are_spared_and_so_are_their_orphans():
    pipe = subprocess.PIPE
    with subprocess.Popen(["sh", "-c", "sleep 60 & echo $!; read _"], stdin=pipe, stdout=pipe) as inherited:
        orphan = psutil.Process(int(inherited.stdout.readline()))
        async with Kernel() as kernel:
            async with run(kernel, "cat") as child:
                psutil.Process(child.pid).parent().kill()
                await child.gone.wait()
            assert is_alive(psutil.Process(inherited.pid))
            async with run(kernel, "cat"):
                inherited.stdin.close()
                eventually(lambda: orphan.ppid() == os.getpid())
    assert is_alive(orphan)
    orphan.kill()


@isolated
async def test_the_keeper_takes_requests_while_its_reports_go_unread():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    async with Kernel() as kernel:
        children = [run(kernel, "true") for _ in range(500)]
        for child in children:
            await child.gone.wait()
        assert {child.code for child in children} == {0}


@isolated
async def test_the_keeper_warms_up_once_and_only_when_a_fork_is_wanted():
    async def output(child):
        async with child:
            return await child.stdout.read()

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "warming.py").write_text(WARMING)
        sys.path.append(folder)
        async with Kernel("warming") as kernel:
            assert await output(run(kernel, "ls", folder)) == b"warming.py\n"
            for _ in range(2):
                assert await output(kernel.spawn(None, patience=FOREVER, grace=FOREVER)) == b"forked"
            assert Path(folder, "warming.py.log").read_text() == "warmed\n"


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]].scenario())
