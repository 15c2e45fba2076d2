"""A proxy's traffic log. Recording costs little: an exchange is decoded and masked only when it is read."""

import codecs
import time
import zlib
from collections import Counter, deque
from contextlib import suppress

import h11

from agentd.base.text import clip
from agentd.base.times import timestamp
from agentd.base.values import Json
from agentd.dev import arguments
from agentd.dev.clock import parse_since
from agentd.dev.protocol import encode
from agentd.dev.proxy.masking import mask_body, mask_header, mask_url
from agentd.dev.proxy.rewriting import header

KEPT_BODY = 10 * 1024
MAX_RESULT = 256 * 1024
_TOP = 10

_Head = h11.Request | h11.Response | h11.InformationalResponse


class Body:
    """The first `KEPT_BODY` bytes of a message's body, and its whole size."""

    __slots__ = "size", "start"

    def __init__(self) -> None:
        self.start = b""
        self.size = 0

    def add(self, data: bytes) -> None:
        if self.size < KEPT_BODY:
            self.start += data[: KEPT_BODY - self.size]
        self.size += len(data)

    def text(self, head: _Head | None) -> str:
        if head is None or not self.size:
            return ""
        coding = header(head, b"content-encoding").decode("latin-1").lower()
        with suppress(zlib.error, UnicodeDecodeError):
            if coding in ("", "identity", "gzip", "deflate"):
                is_packed = coding in ("gzip", "deflate")
                data = zlib.decompressobj(32 + 15).decompress(self.start, KEPT_BODY) if is_packed else self.start
                text = codecs.getincrementaldecoder("utf-8")().decode(data)  # It may end in half a character.
                if "\0" not in text:
                    return mask_body(text, header(head, b"content-type").decode("latin-1"))
        return f"({self.size:,} bytes, {f'compressed with {clip(coding, 20)}' if coding else 'not UTF-8 text'})"


class Exchange:
    """One request and its response. It is logged as it begins, so that an endless stream shows too."""

    __slots__ = "_began", "_duration", "error", "request", "request_body", "response", "response_body", "time"

    def __init__(self, request: h11.Request) -> None:
        self.time = time.time()
        self.request = request
        self.request_body = Body()
        self.response: h11.Response | h11.InformationalResponse | None = None
        self.response_body = Body()
        self.error: str | None = None
        self._began = time.monotonic()
        self._duration: float | None = None

    def finish(self) -> None:
        self._duration = time.monotonic() - self._began

    @property
    def status(self) -> int | None:
        return self.response.status_code if self.response else None

    @property
    def url(self) -> str:
        return clip(mask_url(self.request.target[:4000].decode("latin-1")), 2000)

    def brief(self) -> dict[str, Json]:
        return {
            "method": self.request.method[:20].decode(),
            "url": self.url,
            "status_code": self.status,
            "duration_ms": round((self._duration or time.monotonic() - self._began) * 1000, 1),
            "finished": self._duration is not None,
            "error": self.error,
        }

    def entry(self) -> dict[str, Json]:
        data = self.brief()
        sides = ("request", self.request, self.request_body), ("response", self.response, self.response_body)
        for side, head, body in sides:
            data |= {f"{side}_headers": _headers(head), f"{side}_body": body.text(head), f"{side}_size": body.size}
        return {"type": "http", "timestamp": timestamp(self.time), "data": data}


class Traffic:
    """The newest exchanges of one proxy, and the `proxylog` queries over them."""

    def __init__(self, size: int) -> None:
        self.total = 0
        self._dropped = 0
        self._exchanges: deque[Exchange] = deque(maxlen=size)

    def record(self, exchange: Exchange) -> None:
        self.total += 1
        if len(self._exchanges) == self._exchanges.maxlen:
            self._dropped += 1
        self._exchanges.append(exchange)

    def answer(self, asked: arguments.ProxyLog) -> dict[str, Json]:
        count = len(self._exchanges)
        match asked.action:
            case "query":
                return _newest(self._matching(asked), asked.limit)
            case "summary":
                return _summary(self._matching(asked))
            case "stats":
                size = self._exchanges.maxlen
                return {"count": count, "total_requests": self.total, "dropped": self._dropped, "max_log_size": size}
            case "clear":
                self._exchanges.clear()
                return {"count": 0, "cleared": count, "success": True}

    def _matching(self, asked: arguments.ProxyLog) -> list[Exchange]:
        since = parse_since(asked.since) if asked.since else 0
        methods = {method.upper() for method in asked.methods}
        return [
            each
            for each in self._exchanges
            if each.time >= since
            and (not methods or each.request.method.decode() in methods)
            and (not asked.status_codes or each.status in asked.status_codes)
            and (not asked.url_pattern or asked.url_pattern in each.url)
        ]


def _newest(exchanges: list[Exchange], limit: int) -> dict[str, Json]:
    """The newest exchanges that fit in `MAX_RESULT` bytes, up to `limit`, listed oldest first."""
    entries: deque[Json] = deque()
    room = MAX_RESULT
    for exchange in reversed(exchanges[-limit:]):
        entry = exchange.entry()
        room -= len(encode(entry))
        if room < 0 and entries:
            break
        entries.appendleft(entry)
    return {"count": len(entries), "entries": list(entries), "truncated": len(entries) < len(exchanges)}


def _summary(exchanges: list[Exchange]) -> dict[str, Json]:
    briefs = [exchange.brief() for exchange in exchanges]
    errors = [
        each for each in briefs if (each["status_code"] or 0) >= 400 or (not each["status_code"] and each["error"])
    ]
    finished = [each for each in briefs if each["finished"] and each["status_code"] != 101]
    return {
        "count": len(briefs),
        "error_count": len(errors),
        "by_status": dict(Counter(str(each["status_code"] or "none") for each in briefs).most_common(50)),
        "by_method": dict(Counter(each["method"] for each in briefs).most_common(_TOP)),
        "by_path": dict(Counter(each["url"].partition("?")[0] for each in briefs).most_common(_TOP)),
        "recent_errors": errors[-_TOP:],
        "slowest": sorted(finished, key=lambda each: -each["duration_ms"])[: _TOP // 2],
    }


def _headers(head: _Head | None) -> dict[str, str]:
    shown: dict[str, str] = {}
    for raw_name, raw_value in head.headers.raw_items()[:100] if head else ():
        name = raw_name[:200].decode().lower()
        value = mask_header(name, raw_value[:2000].decode("latin-1"))
        shown[name] = clip(f"{shown[name]}, {value}" if name in shown else value, 1000)
    return shown
