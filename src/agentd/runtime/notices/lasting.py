"""Troubles that often pass by themselves. A person is told of one only once it has lasted, and then of its end."""

from collections.abc import Callable, Mapping

import msgspec
from msgspec.structs import replace

from agentd.base.redaction import Redactor
from agentd.base.units import show_duration
from agentd.base.values import Value
from agentd.journal.journal import Journal
from agentd.runtime.notices.notice import Notice

GRACE = 180
_KEY = "lasting"


class Spell(Value, frozen=True):
    """A trouble that is going on, with its notice and the title for its end. It is stored: never rename a field."""

    notice: Notice
    title_when_over: str
    since: float


class LastingTroubles:
    """Remembers, across restarts, the spells that have been announced and whose ends have not."""

    def __init__(self, journal: Journal, redactor: Redactor, post: Callable[[Notice], None]) -> None:
        self.told: dict[str, Spell] = {}
        self.next_alarm: float | None = None
        self._journal = journal
        self._redactor = redactor
        self._post = post

    async def load(self) -> None:
        self.told = msgspec.convert(await self._journal.get(_KEY) or {}, dict[str, Spell])

    def review(self, current: Mapping[str, Spell], now: float) -> None:
        """Takes all the spells that are going on, each under a key of its own."""
        lasting = {key: spell for key, spell in current.items() if key in self.told or spell.since + GRACE <= now}
        self.next_alarm = min(
            (spell.since + GRACE for key, spell in current.items() if key not in lasting), default=None
        )
        if lasting.keys() == self.told.keys():
            return
        for key, spell in self.told.items():
            if key not in lasting:
                text = f"It lasted {show_duration(round(max(now - spell.since, GRACE)))}."
                ending = replace(spell.notice, title=spell.title_when_over, text=text, commands={}, is_over=True)
                self._post(replace(ending, detail=f"It was: {ending.detail}"))
        for key, spell in lasting.items():
            if key not in self.told:
                self._post(spell.notice)
        redact = self._redactor.with_markers
        self.told = {key: self.told.get(key) or redact(spell) for key, spell in lasting.items()}
        self._journal.put(_KEY, self.told or None)
