"""The warden: a process beside a sandbox that has a list of hosts. It makes the sandbox's sockets, and is its proxy.

Landlock's rules name ports and not hosts. So each socket is bound to the loopback interface before the program gets
it, and Landlock then lets it connect only to the proxy's port. If the warden dies, the program gets no more sockets.
"""

import os
import select
import signal
import socket
import threading
import traceback
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentd.process.sandbox import seccomp
from agentd.process.sandbox.loopback import listen_on_every_address, loopback_socket
from agentd.process.sandbox.policy import Host


class Warden(NamedTuple):
    """The program's handle on its warden, until it has handed over its requests for sockets."""

    channel: socket.socket
    proxy_port: int | None
    """`None` if every host is on loopback."""

    def hand_over(self, requests: int) -> None:
        with self.channel:
            socket.send_fds(self.channel, [b"."], [requests])
        os.close(requests)


def start_warden(hosts: Sequence[Host], env: Mapping[str, str], launch: int) -> Warden:
    """Forks twice, so that the warden is in the program's process group, but is the keeper's child."""
    ours, theirs = socket.socketpair()
    listener = None if all(host.is_loopback for host in hosts) else listen_on_every_address()
    if middle := os.fork():
        if os.waitpid(middle, 0)[1]:
            raise OSError(0, "its warden could not be started")
        theirs.close()
        return Warden(ours, listener.getsockname()[1] if listener else None)
    try:
        if os.fork() == 0:
            for descriptor in (0, 1, launch, ours.detach()):  # Others wait for these to close.
                os.close(descriptor)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The program may need the network as it stops.
            signal.signal(signal.SIGPIPE, signal.SIG_IGN)
            _serve(theirs, listener, hosts, env)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _serve(
    channel: socket.socket, listener: socket.socket | None, hosts: Sequence[Host], env: Mapping[str, str]
) -> None:
    """Returns once the last process in the sandbox has ended."""
    _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
    if not descriptors:
        return
    if listener:
        import asyncio

        from agentd.process.sandbox.proxy import Proxy

        threading.Thread(target=asyncio.run, args=[Proxy(hosts, env).serve(listener)], daemon=True).start()
    (requests,), poll = descriptors, select.poll()
    poll.register(requests, select.POLLIN)
    while not any(events & select.POLLHUP for _, events in poll.poll()):
        seccomp.answer(requests, loopback_socket)
