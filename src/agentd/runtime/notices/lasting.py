"""Troubles that often pass by themselves. A person is told of one only once it has lasted, and then of its end."""

from collections.abc import Callable, Mapping

import msgspec
from msgspec.structs import replace

from agentd.base.redaction import Redactor
from agentd.base.units import show_duration
from agentd.base.values import Json, Value
from agentd.journal.journal import Journal
from agentd.runtime.notices.notice import Notice
from agentd.runtime.runs.clock import ClockStep

GRACE = 180
_KEY = "lasting"
_CONFIRMED_EVERY = 60


class Spell(Value, frozen=True):
    """A trouble that is going on, with its notice and the title for its end. It is stored: never rename a field."""

    notice: Notice
    title_when_over: str
    since: float
    confirmed_at: float = 0
    """On a fleet, when a replica last said that it still has the trouble."""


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

    def follow_clock(self, step: ClockStep) -> None:
        if self.told:
            self.told = {key: replace(it, since=it.since + step.shift_for(it.since)) for key, it in self.told.items()}
            self._journal.put(_KEY, self.told)


class SharedTroubles(LastingTroubles):
    """Those of a fleet. Each replica sees its own, and a person is told of each trouble once.

    A spell ends when a replica that had it no longer does, or when none has confirmed it for the length of `GRACE`.
    """

    def __init__(self, journal: Journal, redactor: Redactor, post: Callable[[Notice], None]) -> None:
        super().__init__(journal, redactor, post)
        self._ours: set[str] = set()
        """The announced spells that this replica has had."""
        self._ours_before_this_pass: set[str] = set()
        self._ended_at: dict[str, float] = {}
        """When another replica ended a spell of ours. If it goes on here, it must last anew to be told of."""
        journal.follow(_KEY, self._take_in)
        journal.on_drop.append(self._on_drop)

    def review(self, current: Mapping[str, Spell], now: float) -> None:
        self._ended_at = {key: at for key, at in self._ended_at.items() if key in current}
        for key in (self._ours & current.keys()) - self.told.keys():
            self._ended_at[key] = now
        ours = {key: replace(it, since=max(it.since, self._ended_at.get(key, 0))) for key, it in current.items()}
        theirs = {key: it for key, it in self.told.items() if key not in self._ours and now < it.confirmed_at + GRACE}
        super().review(theirs | ours, now)
        self._ours_before_this_pass, self._ours = self._ours, self.told.keys() & current.keys()
        if stale := [key for key in self._ours if self.told[key].confirmed_at + _CONFIRMED_EVERY <= now]:
            self.told |= {key: replace(self.told[key], confirmed_at=now) for key in stale}
            self._journal.put(_KEY, self.told)
        alarms = [it.confirmed_at + (_CONFIRMED_EVERY if key in self._ours else GRACE) for key, it in self.told.items()]
        self.next_alarm = min(filter(None, (self.next_alarm, *alarms)), default=None)

    def _on_drop(self) -> None:
        self._ours = self._ours_before_this_pass

    async def _take_in(self, changed: dict[str, Json]) -> None:
        self.told = msgspec.convert(changed[""] or {}, dict[str, Spell])
