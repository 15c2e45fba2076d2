"""Finding, in the store, what should have happened by now and has not.

A wake-up is lost if its replica dies before sending it. Temporal goes on giving tasks to the open polls of a replica
that has frozen. And it may itself be down, or have lost its data. None of these holds a run up for long.
"""

import asyncio
import math
import time
from contextlib import suppress

from agentd.fleet.activity import RunActivity
from agentd.fleet.instance import SharedInstance
from agentd.fleet.presence import BEAT, Presence
from agentd.fleet.waking import Waker
from agentd.journal.shared_store import Beat
from agentd.runtime.access import Stopping
from agentd.runtime.runs.waiters import alarm_of
from agentd.telemetry.log import Log

OVERDUE = 0.9 * BEAT
_AT_ONCE = 200


class Rescuer:
    """Looks after each beat. It takes a run that has needed a replica since the last, if there was room for it here."""

    def __init__(
        self, instance: SharedInstance, presence: Presence, activity: RunActivity, waker: Waker, log: Log
    ) -> None:
        self._instance = instance
        self._runs = instance.runs
        self._activity = activity
        self._waker = waker
        self._log = log
        self._beat = Beat(0, set())
        self._has_beaten = asyncio.Event()
        self._has_lost_a_replica = False
        self._suspects: set[str] = set()
        self._suspected_at = -math.inf
        presence.on_beat.append(self._on_beat)

    async def keep_looking(self) -> None:
        while await self._has_beaten.wait():
            self._has_beaten.clear()
            with suppress(Stopping):
                await self._look()

    def _on_beat(self, beat: Beat) -> None:
        self._has_lost_a_replica |= not self._beat.present or not self._beat.present <= beat.present
        self._beat = beat
        self._has_beaten.set()

    async def _look(self) -> None:
        instance, runs = self._instance, self._runs
        if self._beat.version != instance.journal.shared.version:
            await instance.catch_up()
        if instance.duties.has_deserted or (not instance.is_paused and runs.admission.next_up(time.time())):
            await instance.have_a_turn()
        if self._has_lost_a_replica:  # Or has just joined. Even a fleet with no room must not lose a run.
            self._has_lost_a_replica = False
            self._waker.wake(self._in_need())
        if time.monotonic() - self._suspected_at >= OVERDUE:
            await self._rescue()

    async def _rescue(self) -> None:
        had_room = self._runs.has_room and self._runs.last_full_at < self._suspected_at
        before, self._suspects, self._suspected_at = self._suspects, self._in_need(), time.monotonic()
        overdue = sorted(before & self._suspects)[:_AT_ONCE]
        if had_room and overdue and (rescued := await self._activity.receive(overdue)):
            self._log.info("fleet.rescue", runs=len(rescued))

    def _in_need(self) -> set[str]:
        """The runs that have a slot and no replica, and those that wait for a timer which is due."""
        runs, now = self._runs, time.time()
        found = set(filter(runs.holds.seems_free, runs.admission.executing))
        if (runs.waiters.next_alarm or math.inf) < now:
            due = (each.id for each in runs.live.values() if (alarm_of(each) or math.inf) < now)
            found.update(run_id for run_id in due if run_id not in runs.holds.holders)
        return found
