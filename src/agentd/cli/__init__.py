"""The `agentd` command. Each subcommand is imported only when it is the one asked for."""

import gc
import os
import sys

from agentd import __version__

SUBCOMMANDS = ("demo", "runs", "serve")


def main() -> None:
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        print(f"agentd {__version__}")
        return
    gc.disable()  # Until the supervisor is ready: collecting would double the time that imports take.
    from agentd.cli.invoke import invoke

    if arguments and arguments[0] in SUBCOMMANDS:
        os._exit(invoke(arguments[0], f"agentd {arguments[0]}", arguments[1:]))
    os._exit(invoke("run", "agentd", arguments))  # Tearing the interpreter down takes longer than a turn.
