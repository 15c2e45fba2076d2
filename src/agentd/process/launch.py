"""What a new child does between the keeper's fork and its own code.

The child, not the keeper, reads the program and its environment from the launch socket. So one child's
credentials never enter the memory that other children are forked from.
"""

import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

_CHANGED_SIGNALS = ("SIGCHLD", "SIGHUP", "SIGINT", "SIGTERM", "SIGPIPE", "SIGXCPU", "SIGXFSZ")


def become_child(descriptors: Sequence[int], warm_main: Callable[[], None] | None) -> NoReturn:
    """Answers on the launch socket with a line that holds the pid, then the reason if the launch fails."""
    launch, *stdio = descriptors
    code = 1
    try:
        os.setsid()
        for name in _CHANGED_SIGNALS:
            signal.signal(signal.Signals[name], signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for target, source in enumerate(stdio):
            os.dup2(source, target)
            os.close(source)
        os.set_inheritable(launch, False)
        with open(launch, "rb", closefd=False) as file:
            order = json.load(file)
        os.write(launch, b"%d\n" % os.getpid())
        if order["cgroup"] is not None:
            _join(order["cgroup"], launch)
        if (program := order["program"]) is not None:
            _execute(program, order["scratch"], launch)
        elif warm_main is not None:
            os.close(launch)
            signal.signal(signal.SIGPIPE, signal.SIG_IGN)
            warm_main()
            code = 0
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(code)


def _join(cgroup: str, launch: int) -> None:
    try:
        with open(f"{cgroup}/cgroup.procs", "w") as members:  # noqa: PTH123
            members.write("0")
    except OSError as error:
        os.write(launch, os.fsencode(f"its cgroup {cgroup}: {error.strerror}"))
        os._exit(1)


def _execute(program: dict[str, Any], scratch: str, launch: int) -> None:
    argv, env, cwd = program["argv"], program["env"], program["cwd"]
    subject = cwd
    try:
        if cwd is not None:
            os.chdir(cwd)
        subject = argv[0]
        if program["sandbox"] is not None:
            env = _enter_sandbox(program["sandbox"], argv[0], env, scratch, launch)
        os.execvpe(argv[0], argv, env)
    except (OSError, ValueError) as error:
        is_sought = subject is argv[0] and isinstance(error, FileNotFoundError)
        reason = _why_not_found(argv[0], env) if is_sought else getattr(error, "strerror", error)
        os.write(launch, os.fsencode(f"{subject}: {reason}"))


def _enter_sandbox(
    fields: list[list[str]], command: str, env: dict[str, str], scratch: str, launch: int
) -> dict[str, str]:
    """Returns the program's environment. After any failure, the program is not run."""
    from agentd.process.sandbox.enter import enter
    from agentd.process.sandbox.policy import Sandbox

    try:
        return enter(Sandbox(*fields), command, env, scratch, launch)
    except Exception as error:
        where, reason = getattr(error, "filename", None), getattr(error, "strerror", None) or repr(error)
        os.write(launch, os.fsencode(f"{command} in its sandbox: {f'{where}: ' if where else ''}{reason}"))
        os._exit(1)


def _why_not_found(program: str, env: dict[str, str]) -> str:
    """The kernel gives one error for all of these."""
    folders = [""] if "/" in program else os.get_exec_path(env)
    if any(os.access(os.path.join(folder, program), os.X_OK) for folder in folders):  # noqa: PTH118
        return "its interpreter is missing"
    return "No such file" + ("" if "/" in program else f" on PATH ({os.pathsep.join(folders)})")
