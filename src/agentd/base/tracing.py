"""Trace ids, made from a run's own id, so that a run stays in one trace across restarts."""

import hashlib
import secrets


def trace_id(run_id: str) -> str:
    return hashlib.sha256(run_id.encode()).hexdigest()[:32]


def span_id(*identity: str) -> str:
    """The same for the same identity. With none, a fresh one."""
    return hashlib.sha256("/".join(("span", *identity)).encode()).hexdigest()[:16] if identity else secrets.token_hex(8)
