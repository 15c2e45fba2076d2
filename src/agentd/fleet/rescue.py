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
LATE = 0.5
"""Temporal delivers a run in fewer seconds than this, unless it is busy or has given it to a frozen replica."""
_MOST_SWALLOWED = 8
"""A frozen replica swallows a run for each of its few open polls. If more are late, Temporal is only busy."""
_AT_ONCE = 200


class Rescuer:
    """Takes the runs that Temporal should have delivered and has not, if there was room for them here.

    After each beat it looks for any such run. Those that this replica has woken, it checks on much sooner.
    """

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
        self._woken_at: dict[str, float] = {}
        self._has_woken = asyncio.Event()
        presence.on_beat.append(self._on_beat)
        waker.on_woken.append(self._on_woken)

    async def keep_looking(self) -> None:
        while await self._has_beaten.wait():
            self._has_beaten.clear()
            with suppress(Stopping):
                await self._look()

    async def keep_following_up(self) -> None:
        while await self._has_woken.wait():
            await asyncio.sleep(LATE / 2)
            with suppress(Stopping):
                await self._follow_up()
            if not self._woken_at:
                self._has_woken.clear()

    def _on_woken(self, run_id: str) -> None:
        self._woken_at[run_id] = time.monotonic()
        self._has_woken.set()

    async def _follow_up(self) -> None:
        long_ago = time.monotonic() - LATE
        due = {run_id: self._woken_at.pop(run_id) for run_id, at in list(self._woken_at.items()) if at <= long_ago}
        if not due.keys() & self._without_a_replica():
            return
        await self._instance.catch_up()  # The news that another replica has taken a run is not urgent.
        late = self._without_a_replica()
        if len(late) <= _MOST_SWALLOWED:
            await self._take([run_id for run_id, at in due.items() if run_id in late and self._has_had_room_since(at)])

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
        had_room = self._has_had_room_since(self._suspected_at)
        before, self._suspects, self._suspected_at = self._suspects, self._in_need(), time.monotonic()
        if had_room:
            await self._take(sorted(before & self._suspects)[:_AT_ONCE])

    async def _take(self, run_ids: list[str]) -> None:
        if run_ids and (rescued := await self._activity.receive(run_ids)):
            self._log.info("fleet.rescue", runs=len(rescued))

    def _has_had_room_since(self, moment: float) -> bool:
        return self._runs.has_room and self._runs.last_full_at < moment

    def _without_a_replica(self) -> set[str]:
        """Of the runs that have a slot."""
        return set(filter(self._runs.holds.seems_free, self._runs.admission.executing))

    def _in_need(self) -> set[str]:
        """The runs that have a slot and no replica, and those that wait for a timer which is due."""
        runs, now, found = self._runs, time.time(), self._without_a_replica()
        if (runs.waiters.next_alarm or math.inf) < now:
            due = (each.id for each in runs.live.values() if (alarm_of(each) or math.inf) < now)
            found.update(run_id for run_id in due if run_id not in runs.holds.holders)
        return found
