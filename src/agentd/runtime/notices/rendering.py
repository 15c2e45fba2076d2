"""Laying notices out as one message that fits its channel. What is cut is the detail, and never the link or command."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agentd.base.text import abridge, clip
from agentd.runtime.notices.notice import Notice, show_time
from agentd.runtime.notices.outbox import Batch, Entry

Tone = Literal["info", "success", "warning", "failure"]

_TONES: dict[str, Tone] = {"message": "info", "run.completed": "success", "run.failed": "failure", "crash": "failure"}
_PLURALS = {"request.open": "requests need a person", "run.completed": "runs completed", "message": "messages"}
_MOST_PARTS = 5
"""A workflow's own text may take this many messages, on a channel whose messages are short."""
_LEAST_DETAIL = 80
_DETAIL_IN_A_LIST = 160
_LATE = 300


class Message(NamedTuple):
    """What a channel is given."""

    title: str
    body: str
    tone: Tone


class Identity(NamedTuple):
    """What messages call an instance, and the flags with which `agentd runs` finds it.

    `flags` is `None` for a job with a memory store, which no command can reach.
    """

    name: str
    flags: list[str] | None


class OpenRequest(NamedTuple):
    """A request that can still be decided, with its link if there are links."""

    link: str | None


@dataclass(frozen=True)
class Renderer:
    """Writes the messages of one instance."""

    identity: Identity
    find_request: Callable[[str], OpenRequest | None]

    def render(self, batch: Batch, room: int, now: float) -> tuple[Message, Batch]:
        """The message for as many of the entries as fit in `room` characters, and those entries."""
        fitting: Batch = {}
        items: list[str] = []
        for key, entry in batch.items() if len(batch) > 1 else ():
            item = self._item(entry.notice)
            if len("\n\n".join([*items, item])) > room:
                break
            fitting[key] = entry
            items.append(item)
        key, first = next(iter(batch.items()))
        notice = first.notice
        tone = "success" if notice.is_over else _TONES.get(notice.event, "warning")
        if len(fitting) > 1:
            title = f"{notice.workflow}: {len(fitting)} {_PLURALS[notice.event]}"
            return Message(f"[{self.identity.name}] {title}", "\n\n".join(items), tone), fitting
        more = f" (and {first.count - 1:,} more like it)" if first.count > 1 else ""
        return Message(f"[{self.identity.name}] {notice.title}{more}", self._body(first, room, now), tone), {key: first}

    def _body(self, entry: Entry, room: int, now: float) -> str:
        notice = entry.notice
        if notice.event in ("message", "run.completed"):
            room *= _MOST_PARTS
        when = f"This happened at {show_time(entry.at)}." if now - entry.at > _LATE else ""
        ours = "\n".join(filter(None, [clip(notice.text, room), when, *self._remedies(notice)]))
        detail = abridge(notice.detail, max(room - len(ours) - 2, _LEAST_DETAIL))
        return "\n\n".join(filter(None, [detail, ours])) or notice.title

    def _item(self, notice: Notice) -> str:
        if notice.request:
            return "\n".join([clip(notice.detail, _DETAIL_IN_A_LIST), *self._remedies(notice)])
        heading = notice.title if notice.event == "message" else f"Run {notice.run}"
        return "\n".join(filter(None, [heading, notice.detail, notice.text]))

    def _remedies(self, notice: Notice) -> list[str]:
        if notice.request:
            if (request := self.find_request(notice.request)) is None:
                return [f"Request {notice.request} is no longer open."]
            if request.link:
                return [f"Decide: {request.link}"]
        if self.identity.flags is None:
            return []
        flags = "".join(f" {shlex.quote(word)}" for word in self.identity.flags)
        return [f"{purpose}: agentd runs {arguments}{flags}" for purpose, arguments in notice.commands.items()]
