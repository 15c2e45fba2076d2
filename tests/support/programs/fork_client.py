"""Stands in for `agentd` on a shell's PATH, and has a fork server run the command. See `fork_server.py`.

fork_client.py COMMAND DESCRIPTOR [ARGUMENT ...]
"""

import json
import os
import resource
import signal
import socket
import sys


def main(command, descriptor, *arguments):
    if arguments and arguments[0] in ("serve", "dev", "stack"):
        os.close(int(descriptor))
        os.execv(command, [command, *arguments])
    connection, theirs = socket.socketpair()
    with theirs:
        socket.send_fds(socket.socket(fileno=int(descriptor)), [b"."], [theirs.fileno(), 0, 1, 2])
    memory_cap = resource.getrlimit(resource.RLIMIT_DATA)
    request = {"arguments": arguments, "folder": os.getcwd(), "env": dict(os.environ), "memory_cap": memory_cap}  # noqa: PTH109
    connection.sendall(json.dumps(request).encode() + b"\n")
    reports = connection.makefile("rb")
    pid = int(reports.readline())
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(pid, number))
    sys.exit(int(reports.readline()))


main(*sys.argv[1:])
