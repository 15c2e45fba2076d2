"""Telling a person of a replica that went silent without having drained."""

from functools import partial

from agentd.base.values import Json
from agentd.fleet.instance import SharedInstance
from agentd.fleet.presence import Presence
from agentd.journal.shared_store import Beat
from agentd.runtime.notices.notice import replica_lost
from agentd.runtime.runs.inbox import Inbox

_MARKS = "notices/replica/"


class LostReplicas:
    """Posts one notice for each replica that is lost.

    Each replica leaves a mark in the store. The first to find a mark whose replica is gone removes it, and posts.
    """

    def __init__(self, instance: SharedInstance, inbox: Inbox, presence: Presence) -> None:
        self._instance = instance
        self._journal = instance.journal
        self._inbox = inbox
        self._presence = presence
        self._marks: dict[str, float] = {}
        """When each replica left its mark."""
        self._is_looking = False
        self._journal.follow(_MARKS, self._take_in, is_urgent=False)
        presence.on_beat.append(self._on_beat)

    async def load(self) -> None:
        await self._take_in(await self._journal.items(_MARKS))

    def _on_beat(self, beat: Beat) -> None:
        absent = self._marks.keys() - beat.present
        if not self._is_looking and (absent or self._lacks_a_mark()):
            self._is_looking = True
            self._inbox.submit(partial(self._look, absent)).add_done_callback(self._on_looked)

    def _on_looked(self, _: object) -> None:
        self._is_looking = False

    def _lacks_a_mark(self) -> bool:
        """Its own is also gone if it was taken for lost, and has come back."""
        return self._presence.name not in self._marks and self._instance.announcer.tells_of_crashes

    async def _look(self, absent: set[str]) -> None:
        if self._lacks_a_mark():
            self._mark(self._presence.name, self._instance.runs.now)
        for replica in absent & self._marks.keys():
            silent_for = await self._journal.detain(replica)
            if self._presence.is_gone(silent_for):
                self._mark(replica, None)
                if silent_for is not None:  # Or else it has drained.
                    self._instance.announcer.post(replica_lost(replica, self._instance.runs.now - silent_for))

    def _mark(self, replica: str, at: float | None) -> None:
        self._journal.put(_MARKS + replica, at)
        self._keep({replica: at})

    async def _take_in(self, changed: dict[str, Json]) -> None:
        self._keep(changed)

    def _keep(self, changed: dict[str, Json]) -> None:
        self._marks = {replica: at for replica, at in (self._marks | changed).items() if at is not None}
