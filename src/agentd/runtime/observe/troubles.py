"""Keeping the announcer up to date on what is down: the outages, and the subscriptions that are lost."""

import time

from agentd.base.outages import Outage, in_words, is_model
from agentd.runtime.instance import Instance
from agentd.runtime.notices.lasting import Spell
from agentd.runtime.notices.notice import Notice, show_time
from agentd.runtime.runs.waiters import Topic
from agentd.runtime.triggers.watches import SubscriptionChange, Watches


class Troubles:
    """Reads what is down from where it is kept. So a trouble also ends when its server or its start is removed."""

    def __init__(self, instance: Instance, watches: Watches) -> None:
        self._instance = instance
        self._watches = watches
        self._losses: dict[Topic, tuple[str, float]] = {}
        """Why each subscription was lost, and when, by the monotonic clock."""
        watches.on_subscription.append(self._on_subscription)

    def review(self, now: float) -> None:
        spells = {name: _outage(outage) for name, outage in self._instance.outages.items()}
        self._losses = {topic: loss for topic, loss in self._losses.items() if topic in self._watches.lost}
        for (server, uri), (error, at) in self._losses.items():
            spells[f"{server} {uri}"] = _lost_subscription(server, uri, error, since=now - (time.monotonic() - at))
        self._instance.announcer.lasting.review(spells, now)

    def _on_subscription(self, change: SubscriptionChange) -> None:
        if change.error is not None:
            self._losses[change.server, change.uri] = change.error, time.monotonic()


def _outage(outage: Outage) -> Spell:
    what = in_words(outage.dependency)
    check = "its endpoint, its key and its credit" if is_model(outage.dependency) else "that it is up, and its settings"
    notice = Notice(
        "outage",
        f"{what} is down",
        detail=outage.cause,
        text=f"It has been since {show_time(outage.since)}. Runs that need it wait, for up to limits.outage, "
        f"and go on by themselves once it is back. Check {check}. A reload takes a new key.",
        commands={"See what waits": "list --status waiting"},
        subject=outage.dependency,
    )
    return Spell(notice, f"the outage of {what} is over", outage.since)


def _lost_subscription(server: str, uri: str, error: str, since: float) -> Spell:
    """A model may have chosen the URI, so it stays out of the titles."""
    notice = Notice(
        "subscription.lost",
        f"a subscription on {server} is lost",
        detail=f"{uri}: {error}",
        text=f"No update has been heard since {show_time(since)}. It is tried again, and what changed meanwhile is "
        "then caught up. Check that the server is up, and that it still has the resource.",
        subject=server,
    )
    return Spell(notice, f"a subscription on {server} is no longer lost", since)
