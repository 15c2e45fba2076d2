"""The `agentd` command. Each subcommand is imported only when it is the one asked for."""

import gc
import os
import signal
import sys

from agentd import __version__
from agentd.cli.subcommands import COMPLETING, SUBCOMMANDS


def main() -> None:
    arguments = ["completion"] if COMPLETING in os.environ else sys.argv[1:]
    if arguments in (["--version"], ["-V"]):
        print(f"agentd {__version__}")
        return
    os._exit((_be_init if os.getpid() == 1 else _run)(arguments))  # Tearing Python down takes longer than a turn.


def tui() -> None:
    """`agentd-tui`."""
    sys.argv.insert(1, "tui")
    main()


def ui() -> None:
    """`agentd-ui`."""
    sys.argv.insert(1, "ui")
    main()


def _run(arguments: list[str]) -> int:
    gc.disable()  # Until the supervisor is ready: collecting would double the time that imports take.
    is_subcommand = bool(arguments) and arguments[0] in SUBCOMMANDS
    # To a supervisor, SIGHUP asks for a reload. So it is kept pending until there is one to take it.
    signal.pthread_sigmask(signal.SIG_UNBLOCK if is_subcommand else signal.SIG_BLOCK, {signal.SIGHUP})
    from agentd.cli.invoke import invoke

    if is_subcommand:
        return invoke(arguments[0], f"agentd {arguments[0]}", arguments[1:])
    return invoke("job", "agentd", arguments)


def _be_init(arguments: list[str]) -> int:
    from agentd.init.reaper import Reaper, as_shell_code

    reaper = Reaper()
    if "--init" not in arguments or arguments[0] in SUBCOMMANDS:
        return as_shell_code(reaper.run(lambda: _run(arguments)))
    from agentd.init.machine import Machine

    return Machine(reaper, _read_plan, _run).live(arguments)


def _read_plan(arguments: list[str]) -> dict[str, object]:
    gc.disable()
    from agentd.cli.job import read_plan

    return read_plan(arguments)
