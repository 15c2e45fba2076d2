"""The checks of an `http` step that can be made before it runs: on as much of its URL and headers as is known."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from agentd.base.urls import is_plainly_private
from agentd.base.values import Json, as_text
from agentd.workflow.cel import DataError
from agentd.workflow.steps.calls import HEADER_NAME, Http
from agentd.workflow.templates import Lookup, Template

_UNKNOWN = "__unknown__"
"""Stands for a value that only a run will have."""


def request_problems(step: Http, config: Json) -> Iterator[tuple[tuple[str, ...], str]]:
    yield from ((("url",), message) for message in _url_problems(step, config))
    for name, value in step.headers.items():
        text = _known_text(value, config).strip()
        if not re.fullmatch(HEADER_NAME, name, re.ASCII):
            yield ("headers", name), "is not a name for a header."
        elif not (text.isascii() and text.isprintable()):
            yield ("headers", name), "must be printable ASCII on one line."


def _url_problems(step: Http, config: Json) -> Iterator[str]:
    url = _known_text(step.url, config).strip()
    if not url.lower().startswith(("http://", "https://")):
        return
    try:
        parts = urlsplit(url)
        is_sound = bool(parts.hostname) and (_UNKNOWN in parts.netloc or parts.port != 0)
    except ValueError:
        if _UNKNOWN in url.split("/")[2]:
            return
        is_sound = False
    if not is_sound:
        yield "needs a host, and a port from 1 to 65535 if it has one."
    elif not step.allow_private and is_plainly_private(host := parts.hostname or ""):
        yield f"{host} is a private or loopback address. Set allow_private if that is meant."


def _known_text(template: Template, config: Json) -> str:
    """With the settings' own values filled in."""
    known = []
    for part in template.parts:
        if isinstance(part, str):
            known.append(part)
        elif isinstance(part, Lookup) and part.path[0] == "config" and config is not None:
            try:
                known.append(as_text(part.evaluate({"config": config})))
            except DataError:  # Another check names it.
                return ""
        else:
            known.append(_UNKNOWN)
    return "".join(known)
