"""A web server to put behind the dev proxy, and a client to put in front of it."""

import gzip
import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.command import PATIENCE

BLOCK = bytes(2**20)


class Target(BaseHTTPRequestHandler):
    """Each path is a method here. Any other echoes the request."""

    protocol_version = "HTTP/1.1"

    def serve(self):
        name, _, argument = self.path.strip("/").partition("/")
        self.server.seen.append((self.command, self.path, self.client_address[1]))
        with suppress(OSError):
            getattr(self, f"on_{name}", self.echo)(argument)

    do_GET = do_HEAD = do_POST = serve

    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in ({"content_length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def echo(self, _):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers["transfer-encoding"] and (chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2))[:-2]:
            body += chunk[:-2]
        self.answer(json.dumps({"path": self.path, "headers": dict(self.headers), "body": body.decode()}).encode())

    def on_status(self, status):
        self.answer(b"", int(status), location=f"http://localhost:{self.server.server_port}/next")

    def on_packed(self, coding):
        self.answer(gzip.compress(b"a" * 10**6, mtime=0), content_encoding=coding, set_cookie="sid=1")

    def on_download(self, blocks):
        self.answer(b"", content_length=int(blocks) * len(BLOCK))
        for _ in range(int(blocks)):
            self.wfile.write(BLOCK)

    def on_upload(self, blocks):
        self.answer(b"%d" % sum(len(self.rfile.read(len(BLOCK))) for _ in range(int(blocks))))

    def on_events(self, kind):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: first\n\n")
        while kind == "endless":
            self.wfile.write(b"data: more\n\n" * 5000)
        self.rfile.read()
        self.server.seen.append("hung up")

    def on_half(self, _):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
        self.close_connection = True

    def on_last(self, _):
        self.answer(b"bye")
        self.close_connection = True

    def on_crash(self, _):
        self.close_connection = True

    def on_socket(self, _):
        assert (self.headers["upgrade"], self.headers["connection"]) == ("websocket", "Upgrade")
        chosen = self.headers["sec-websocket-protocol"].split()[-1].encode()
        self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nSec-WebSocket-Protocol: %b\r\n\r\nhi\n" % chosen)
        for line in self.rfile:
            self.wfile.write(line.upper())
        self.close_connection = True


@contextmanager
def serving(tls=None, host="127.0.0.1", handler=Target):
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        seen = []

    with Server((host, 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Front:
    def __init__(self, dev, url, **options):
        self.dev, self.id = dev, dev.folder.name
        self.address = dev.ask("proxy", action="start", id=self.id, target_url=url, **options)["listen_addr"]
        self.connection = HTTPConnection(self.address, timeout=PATIENCE)

    def send(self, path, body=None, method=None, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.connection.request(method or ("POST" if body else "GET"), path, body, named)
        return self.connection.getresponse()

    def raw(self, data):
        host, port = self.address.split(":")
        with socket.create_connection((host, port), PATIENCE) as connection:
            connection.sendall(data)
            return connection.makefile("rwb", 0)

    def log(self, **options):
        return self.dev.ask("proxylog", proxy_id=self.id, **options)

    def entries(self, **options):
        return [entry["data"] for entry in self.log(**options)["entries"]]
