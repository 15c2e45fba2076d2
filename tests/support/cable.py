"""A TCP proxy on loopback, which stands for the network between one process and one server."""

import socket
import threading
from contextlib import suppress


class Cable:
    """Carries each connection to its `port` on to the server's, for as long as it is whole."""

    def __init__(self, server_port):
        self._server = "127.0.0.1", server_port
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        self._ends = set()
        self._is_cut = False
        self._carries_requests, self._carries_answers = threading.Event(), threading.Event()
        self.mend()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Ends each connection, and each new one at once. What was held back is lost."""
        self._is_cut = True
        _hang_up(*self._ends)

    def silence(self):
        """Holds everything back, and keeps the connections open."""
        self._carries_requests.clear()
        self._carries_answers.clear()

    def hold_answers(self):
        """The server still gets what it is sent."""
        self._carries_answers.clear()

    def mend(self):
        self._is_cut = False
        self._carries_requests.set()
        self._carries_answers.set()

    def close(self):
        _hang_up(self._socket, *self._ends)
        self.mend()
        self._socket.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._socket.accept()[0]], daemon=True).start()

    def _relay(self, client):
        with client, suppress(OSError), socket.create_connection(self._server) as server:
            self._ends.update([client, server])
            if not self._is_cut:
                upload = threading.Thread(target=_copy, args=[client, server, self._carries_requests], daemon=True)
                upload.start()
                _copy(server, client, self._carries_answers)
                upload.join()
            self._ends.difference_update([client, server])


def _copy(source, target, is_carried):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while (data := source.recv(2**16)) and is_carried.wait():
            target.sendall(data)
    is_carried.wait()
    _hang_up(source, target)


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
