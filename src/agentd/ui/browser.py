"""Opening the web client in a browser, signed in.

Any process can read a browser's arguments, so the token is never among them. The browser is given a link on loopback
which redirects to the real one, once.
"""

import os
import secrets
import sys
import threading
import webbrowser
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

_PATIENCE = 60
_USED_TWICE = "the sign-in link was opened twice. If the browser is not signed in, another program took the token"


def link(endpoint: str, token: str | None = None) -> str:
    """A fragment is never sent to a server or a proxy."""
    return f"{endpoint.rstrip('/')}/ui/" + (f"#token={quote(token, safe='')}" if token else "")


def open_privately(url: str, warn: Callable[[str], None]) -> bool:
    """Waits until a browser has taken the link, and says whether one did."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        return False  # A text browser would take over the terminal.
    os.environ.pop("AGENTD_BEARER", None)
    path, unused, settled = f"/{secrets.token_urlsafe(16)}", threading.Lock(), threading.Event()

    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not secrets.compare_digest(self.path.encode(), path.encode()):
                self.send_error(404)
            elif unused.acquire(blocking=False):
                self.send_response(303)
                self.send_header("Location", url)
                self.send_header("Cache-Control", "no-store")
                self.send_header("Content-Length", "0")
                self.end_headers()
                taken.set()
                settled.set()
            else:
                if taken.is_set():
                    warn(_USED_TWICE)
                self.send_error(410, explain="This link works once, within a minute. Use the one in the terminal")

        def log_message(self, *_: object) -> None:
            """The path is a secret."""

    def start_browser() -> None:
        if not webbrowser.open(f"http://127.0.0.1:{server.server_port}{path}"):
            settled.set()

    server, taken = ThreadingHTTPServer(("127.0.0.1", 0), Redirect), threading.Event()
    threading.Thread(target=server.serve_forever, args=(_PATIENCE,), daemon=True).start()
    threading.Thread(target=start_browser, daemon=True).start()  # Some browsers return only when they are closed.
    settled.wait(_PATIENCE)
    unused.acquire(blocking=False)
    return taken.is_set()


def open_soon(url: str, warn: Callable[[str], None]) -> None:
    threading.Thread(target=open_privately, args=(url, warn), daemon=True).start()
