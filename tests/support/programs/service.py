"""A service that starts in milliseconds, and answers with its pid, its environment and the request.

While its folder holds a file named `status`, that is its answer's status. With `broken`, it dies as it starts.
"""

import json
import os
import socket
import sys

if os.path.exists("broken"):  # noqa: PTH110
    sys.exit("ValueError: the settings are broken")
server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
while True:
    connection, _ = server.accept()
    with connection:
        if request := connection.recv(65536).decode():
            status = open("status").read() if os.path.exists("status") else "200"  # noqa: PTH110, PTH123, SIM115
            body = {"pid": os.getpid(), "env": dict(os.environ), "path": request.split()[1], "request": request}
            connection.sendall(f"HTTP/1.0 {status} Status\r\n\r\n{json.dumps(body)}".encode())
