"""Telling a wall clock that was set from time that has passed, by comparing it with the machine's uptime."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from agentd.base.values import Value
from agentd.journal.journal import Journal

SMALLEST_STEP = 1.0
NEVER_SET = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
"""A clock that shows an earlier time has not been set since its machine booted."""
_UPTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
"""It counts time in suspend, as `CLOCK_MONOTONIC` does on macOS."""
_SAVED_EVERY = 60.0
_SYNCED_WITHIN = 3600.0
"""A machine that boots with a clock that is behind usually has it corrected within this time."""
_TRUSTED_AFTER = 86400.0


class Reading(NamedTuple):
    """The wall clock and the uptime at one moment, and the boot that the uptime counts from."""

    wall: float
    uptime: float
    boot: str


def read_clocks() -> Reading:
    while True:
        uptime, wall = time.clock_gettime(_UPTIME), time.time()
        if time.clock_gettime(_UPTIME) - uptime < SMALLEST_STEP / 4:  # Or a stall between them would look like a step.
            return Reading(wall, uptime, _boot_id())


@cache
def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


@dataclass(frozen=True)
class ClockStep:
    """The wall clock has been set `seconds` forward, or back if that is negative.

    When a clock is corrected after a boot, `downtime` of that did pass, for whatever dates from up to `restarted_at`.
    """

    seconds: float
    downtime: float = 0
    restarted_at: float = -math.inf

    def shift_for(self, set_at: float) -> float:
        """How far to move a timer that was set at that time, so that it lasts as long as it was meant to."""
        return self.seconds - self.downtime if set_at <= self.restarted_at else self.seconds


class _Correction(Value, frozen=True):
    """A clock that was far behind was put right `at` this time. It had shown times `up_to` that one. It is stored."""

    at: float
    up_to: float


class _Saved(Value, frozen=True):
    """What the next supervisor is told of the clock. It is stored."""

    at: float
    boot: str
    lead: float = 0
    lead_until: float = 0
    correction: _Correction | None = None


class _Reboot(NamedTuple):
    """When the supervisor first read the clock after a reboot, and how far that was behind its last reading."""

    at: float
    setback: float


class Clock:
    """An instance's view of the wall clock. It is given readings, and says when the clock has been set."""

    def __init__(self, journal: Journal) -> None:
        self.last: Reading | None = None
        self._journal = journal
        self._saved: _Saved | None = None
        self._latest_known = -math.inf
        self._reboot: _Reboot | None = None
        self._lead = 0.0
        """How far the clock has lately jumped ahead, which may yet be taken back."""
        self._lead_until = 0.0
        self._correction: _Correction | None = None

    async def load(self, latest_record: float) -> None:
        """`latest_record` is the time of the newest record of an unfinished run."""
        self._saved = msgspec.convert(await self._journal.get("clock"), _Saved | None)
        self._latest_known = max(latest_record, self._saved.at if self._saved else -math.inf)
        self._correction = self._saved.correction if self._saved else None

    def observe(self, reading: Reading) -> ClockStep | None:
        last, self.last = self.last, reading
        reboot, shown = self._reboot, last.wall if last else self._latest_known
        step = self._step_since(last, reading) if last else self._step_since_saved(reading)
        if step:
            self._add_lead(step.seconds - step.downtime, step.seconds, reading.wall)
        was_reset = bool(reboot and step and reboot.setback > _TRUSTED_AFTER and step.downtime)
        if was_reset or -math.inf < shown < NEVER_SET <= reading.wall:
            up_to = max(NEVER_SET, shown + SMALLEST_STEP, self._correction.up_to if self._correction else 0)
            self._correction = _Correction(reading.wall, up_to)
        if step or not last:
            self._save(reading)
        return step

    def trusted(self, now: float) -> float:
        """The time to go by for what cannot be undone. It leaves out a jump ahead until that has stood for a day."""
        return now - max(0, self._lead) if now < self._lead_until else now

    def misdated_up_to(self, since: float) -> float:
        """What is dated before the result may really be as new as `since`, because the clock was far behind."""
        return self._correction.up_to if self._correction and self._correction.at >= since else 0

    def stage(self) -> None:
        """Adds the time to a write that is about to be made anyway, unless it was saved lately."""
        if self.last and self._saved and self.last.wall - self._saved.at > _SAVED_EVERY and not self._journal.is_saved:
            self._save(self.last)

    def _step_since(self, last: Reading, reading: Reading) -> ClockStep | None:
        seconds = (reading.wall - last.wall) - (reading.uptime - last.uptime)
        if abs(seconds) < SMALLEST_STEP:
            return None
        reboot, self._reboot = self._reboot, None
        if reboot and seconds > reboot.setback and (reboot.setback or reading.uptime < _SYNCED_WITHIN):
            return ClockStep(seconds, seconds - reboot.setback, reboot.at)
        return ClockStep(seconds)

    def _step_since_saved(self, reading: Reading) -> ClockStep | None:
        """Across a restart, a clock that is later shows only downtime. One that is earlier has been set back."""
        now, saved = reading.wall, self._saved
        setback = self._latest_known - now if self._latest_known - now >= SMALLEST_STEP else 0
        if saved and now - saved.at > _TRUSTED_AFTER:
            self._lead, self._lead_until = now - saved.at, now + _TRUSTED_AFTER
        elif saved:
            self._lead, self._lead_until = saved.lead, saved.lead_until
        if saved.boot != reading.boot if saved else setback:
            self._reboot = _Reboot(now, setback)
        return ClockStep(-setback) if setback else None

    def _add_lead(self, shift: float, seconds: float, now: float) -> None:
        if now - seconds < self._lead_until:
            self._lead, self._lead_until = self._lead + seconds, self._lead_until + shift
        else:
            self._lead, self._lead_until = seconds, now + _TRUSTED_AFTER

    def _save(self, reading: Reading) -> None:
        self._saved = _Saved(reading.wall, reading.boot, self._lead, self._lead_until, self._correction)
        self._journal.put("clock", self._saved)
