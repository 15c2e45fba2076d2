"""Callers that behave as good ones do: each repeats a request, under the same key, until it is acknowledged."""

import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count

import httpx2

from tests.support.listening import message

_MOST_UNFINISHED = 40


def is_wanted(what):
    """Whether the person approves it. They turn one in five down."""
    return zlib.crc32(what.encode()) % 5 > 0


class Traffic:
    def __init__(self, subject):
        self.accepted = {}
        """The run of each thing that was acknowledged."""
        self.approved = set()
        self.news = "first"
        self._subject = subject
        self._stop_sending = threading.Event()
        self._stop_deciding = threading.Event()
        self._has_room = True
        self._pool = ThreadPoolExecutor()

    def __enter__(self):
        senders = self._send_webhooks, self._converse, self._publish
        self._senders = [self._pool.submit(each, self._caller()) for each in senders]
        self._decider = self._pool.submit(self._decide, self._caller())
        return self

    def __exit__(self, *_):
        self._stop_sending.set()
        self._stop_deciding.set()
        self._pool.shutdown()
        self._decider.result()

    def stop_sending(self):
        self._stop_sending.set()
        for each in self._senders:
            each.result()

    def _caller(self):
        caller = self._subject.caller()
        caller.http.timeout = self._subject.patience
        return caller

    def _numbers(self, interval):
        for number in count():
            if self._stop_sending.wait(interval):
                return
            if self._has_room:
                yield number

    def _insist(self, send):
        while not self._stop_deciding.is_set():
            with suppress(httpx2.TransportError):
                response = send()
                if response.status_code not in (429, 503):
                    return response.raise_for_status().json()
            time.sleep(0.1)
        raise TimeoutError("a request was never acknowledged")

    def _send_webhooks(self, caller):
        for number in self._numbers(0.15):
            route = "orders" if number % 2 else "asks"
            what, url = f"{route}-{number}", f"{self._subject.hooks}/{route}"
            request = caller.http.build_request("POST", url, json={"id": what}, headers={"idempotency-key": what})
            self.accepted[what] = self._insist(lambda request=request: caller.http.send(request))["run"]

    def _converse(self, caller):
        for number in self._numbers(0.2):
            what, verb = f"turn-{number}", "pay" if number % 3 else "delegate"
            said = message(f"{verb} {what}", messageId=what, contextId=f"talk-{number // 4}")
            body = {"message": said, "configuration": {"returnImmediately": True}}
            self.accepted[what] = self._insist(lambda body=body: caller.http.post("/message:send", json=body))["task"][
                "id"
            ]

    def _publish(self, _):
        for number in self._numbers(0.5):
            self.news = f"news-{number}"
            self._subject.feed.put(self.news)

    def _decide(self, caller):
        def ask(op):
            return self._insist(partial(caller.post, op))

        while not self._stop_deciding.wait(0.1):
            with suppress(httpx2.TransportError, TimeoutError):
                self._has_room = sum(ask("status")["runs"].values()) < _MOST_UNFINISHED
                for request in ask("request.list"):
                    what = request["arguments"]["for"] if request["tool"] else request["question"]
                    if is_wanted(what):
                        self.approved.add(what)
                    caller.post("request.decide", id=request["id"], approve=is_wanted(what))
