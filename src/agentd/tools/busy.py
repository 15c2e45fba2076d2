"""An HTTP status by which a server, or the gateway before it, turns a request away for the time being."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from agentd.base.outages import Trouble
from agentd.base.retry_after import trouble_of
from agentd.base.values import Json, Value

_TOO_MANY_REQUESTS = 429
_UNAVAILABLE = 503
_BAD_GATEWAY = 502, 504
"""These may be the fault of one request, such as one that is too slow for the gateway."""


class Busy(Value, frozen=True):
    """Why the same request may succeed later. After a gateway's 5xx, the server behind it `may_have_run` it."""

    trouble: Trouble
    may_have_run: bool


def busy_of(status: int, headers: Mapping[str, str]) -> Busy | None:
    if status not in (_TOO_MANY_REQUESTS, _UNAVAILABLE, *_BAD_GATEWAY) or not (trouble := trouble_of(status, headers)):
        return None
    if status in _BAD_GATEWAY:
        trouble = Trouble("erratic", trouble.retry_after)
    return Busy(trouble, may_have_run=status != _TOO_MANY_REQUESTS)


class _Envelope(Value, frozen=True, tag="agentd/busy"):
    """The SDK passes on nothing of a failed response but its JSON-RPC error. So this goes in that error's `data`."""

    busy: Busy
    data: Json = None


def wrap(busy: Busy, data: Json) -> Json:
    return msgspec.to_builtins(_Envelope(busy, data))


def unwrap(data: Json) -> tuple[Busy | None, Json]:
    """What `wrap` was given, or else the data as it is."""
    with suppress(msgspec.ValidationError):
        envelope = msgspec.convert(data, _Envelope)
        return envelope.busy, envelope.data
    return None, data
