"""A reverse proxy on loopback, to put before an HTTP server. It can turn requests away, or pass nothing on."""

import http.client
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_OURS = "connection", "transfer-encoding", "content-length", "date", "server"


class Gateway(ThreadingHTTPServer):
    """While it has a `status`, it answers each request with that. If it `acts_first`, the server gets them too."""

    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = port
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.status, self.body, self.acts_first = None, b"<html>Later.</html>", False
        self.turned_away = []
        self.streams = set()
        self.silenced = set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def silence(self):
        """Lets the streams that are open carry nothing more, and keeps them open. Says whether there were any."""
        fresh = self.streams - self.silenced
        self.silenced |= fresh
        return bool(fresh)


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        gateway, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        status = gateway.status
        with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", gateway.upstream)) as upstream:
            if not status or gateway.acts_first:
                try:
                    upstream.request(self.command, self.path, body, dict(self.headers))
                    response = upstream.getresponse()
                except (OSError, http.client.HTTPException):
                    status = 502
            if status:
                gateway.turned_away.append(body)
                self.begin(status, [("retry-after", "0"), ("content-type", "application/json")])
                self.wfile.write(gateway.body)
            else:
                self.pass_on(response)

    do_GET = do_POST = do_DELETE = relay

    def pass_on(self, response):
        self.begin(response.status, [each for each in response.getheaders() if each[0].lower() not in _OURS])
        if self.command == "GET":
            self.server.streams.add(self)
        try:
            while chunk := response.read1():
                if self not in self.server.silenced:
                    self.wfile.write(chunk)
        finally:
            self.server.streams.discard(self)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
