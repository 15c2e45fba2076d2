"""The shop's one page, which lists the API's orders."""

import json
import os
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with urlopen(os.environ["API_URL"] + "/orders") as answer:
            items = [f"<li>{escape(order['item'])}: {escape(order['status'])}</li>" for order in json.load(answer)]
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"<!doctype html><title>Shop</title><h1>Orders</h1><ul>{''.join(items)}</ul>".encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
