"""The sandbox of `agentd dev --sandbox`, in which each process that `run` starts is put."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from agentd.base.folders import private_paths
from agentd.dev.daemon.address import Address
from agentd.dev.protocol import Refusal
from agentd.process.sandbox.policy import NONE, PROTECTED, Sandbox, check_network
from agentd.process.sandbox.support import why_unenforceable


def dev_sandbox(read: Sequence[Path], write: Sequence[Path], network: Sequence[str], daemon: Address) -> Sandbox:
    """It also protects what a supervisor that started this server asks it to. Raises `Refusal`."""
    try:
        check_network(network)
    except ValueError as error:
        raise Refusal(f"--network: {error}") from None
    hidden, read_only = json.loads(os.environ.get(PROTECTED, "[[], []]"))
    sandbox = Sandbox(
        read=[str(path.absolute()) for path in read],
        write=[str(path.absolute()) for path in write],
        network=list(network) or [NONE],
        hidden=[*hidden, *map(str, (*private_paths(), daemon.path, daemon.lock, daemon.log))],
        read_only=read_only,
    )
    if lack := why_unenforceable(sandbox):
        raise Refusal(f"--sandbox cannot be enforced: {lack}.")
    return sandbox
