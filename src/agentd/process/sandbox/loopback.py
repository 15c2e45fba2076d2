"""TCP sockets that cannot reach another machine."""

import socket


def loopback_socket(family: int) -> socket.socket:
    """A socket that is bound to the loopback interface. Anyone may bind one, but it takes a capability to undo."""
    made = socket.socket(family)
    try:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    except OSError:
        made.close()
        raise
    return made


def listen_on_every_address() -> socket.socket:
    """Takes a free port at every address of the loopback interface, so that the port can lead to nothing else."""
    try:
        listener = loopback_socket(socket.AF_INET6)
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    except OSError:  # The machine has no IPv6.
        listener = loopback_socket(socket.AF_INET)
    listener.bind(("", 0))
    listener.listen(1024)
    return listener
