"""Stands in for `python`, and has a fork server run the script or the module. See `fork_server.py`.

fork_client.py SOCKET (SCRIPT | -m MODULE) [ARGUMENT ...]
"""

import json
import os
import resource
import signal
import socket
import sys


def request(address, arguments, folder, env, descriptors):
    """`descriptors` are ours, by the numbers that they will have in the fork. Returns the server's reports."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], list(descriptors.values()))
        asked = {"arguments": arguments, "folder": folder, "env": env, "numbers": list(descriptors)}
        asked["memory_cap"] = resource.getrlimit(resource.RLIMIT_DATA)
        connection.sendall(json.dumps(asked, default=os.fspath).encode() + b"\n")
        return connection.makefile("rb")


def main(address, *arguments):
    listed = os.listdir("/dev/fd")  # noqa: PTH208
    inherited = [int(name) for name in listed if os.path.lexists(f"/dev/fd/{name}")]  # Less the listing's own.
    reports = request(address, arguments, os.getcwd(), dict(os.environ), {each: each for each in inherited})  # noqa: PTH109
    for descriptor in set(inherited) - {sys.stderr.fileno()}:  # Only the fork's closing of one should count.
        os.close(descriptor)
    pid = int(reports.readline())
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(pid, number))
    os._exit(int(reports.readline()))


if __name__ == "__main__":
    main(*sys.argv[1:])
