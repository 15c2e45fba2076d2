"""The result of trying one thing."""

from typing import Literal

import msgspec


class Check(msgspec.Struct):
    """What was tried, what was found, and how to mend it. Only `failed` keeps a run from working."""

    name: str
    result: Literal["ok", "warning", "failed", "skipped"]
    message: str
    fix: str | None = None
