"""Trace ids, made from a run's own id, so that a run stays in one trace across restarts."""

import hashlib
import re
import secrets
from typing import NamedTuple


class Upstream(NamedTuple):
    """The span, in another program's trace, that this process was started from."""

    trace: str
    span: str


def parse_traceparent(text: str) -> Upstream | None:
    """`None` unless it is one, by the W3C's Trace Context."""
    found = re.fullmatch(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}", text.strip())
    return Upstream(found[1], found[2]) if found else None


def trace_id(run_id: str, upstream: Upstream | None = None) -> str:
    return upstream.trace if upstream else hashlib.sha256(run_id.encode()).hexdigest()[:32]


def span_id(*identity: str) -> str:
    """The same for the same identity. With none, a fresh one."""
    return hashlib.sha256("/".join(("span", *identity)).encode()).hexdigest()[:16] if identity else secrets.token_hex(8)
