"""Keeping a watch on each resource that a trigger or a waiting run cares about, and on no other."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from agentd.base.effects import AwaitResource
from agentd.base.errors import ConfigError
from agentd.base.events import Resolved
from agentd.base.outcomes import Done, Failure
from agentd.base.values import json_or_text
from agentd.journal.summary import RunSummary
from agentd.runtime.runs.duties import Duties
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.waiters import Topic
from agentd.runtime.triggers.registry import Triggers
from agentd.runtime.triggers.subscriptions import SubscribeTrigger
from agentd.telemetry.log import Log
from agentd.tools.connection import Connection
from agentd.tools.errors import CannotSubscribe, Disconnected, NeverRan, Rejected, ServerDown, Unanswered
from agentd.tools.watch import Trouble, Watch
from agentd.workflow.definition import Workflow
from agentd.workflow.steps.starts import Subscribe
from agentd.workflow.steps.waits import digest

_LONGEST_REREAD = 5.0
"""A run whose resource cannot be read in this time begins with the latest content that was."""


@dataclass(frozen=True)
class SubscriptionChange:
    """A subscription has been lost or cannot be made, or with no `error`, is back."""

    server: str
    uri: str
    error: str | None


class Watches:
    """The subscriptions that the instance holds on its servers, one for each resource."""

    def __init__(
        self,
        runs: Runs,
        triggers: Triggers,
        duties: Duties,
        connections: Mapping[str, Connection],
        inbox: Inbox,
        log: Log,
    ) -> None:
        self.on_subscription: list[Callable[[SubscriptionChange], None]] = []
        """Each is called within a pass of the loop, once for a loss and once for the return."""
        self.lost: set[Topic] = set()
        self.attempts: dict[Topic, Trouble | None] = {}
        """For each watch that has had an attempt, what went wrong with the latest, if anything did."""
        self._runs = runs
        self._armed = triggers
        self._duties = duties
        self._connections = connections
        self._inbox = inbox
        self._log = log
        self._watches: dict[Topic, Watch] = {}
        self._tasks: dict[Topic, asyncio.Task[None]] = {}
        self._triggers: dict[SubscribeTrigger, Topic] = {}
        self._rereads: dict[str, asyncio.Task[None]] = {}
        self._refusals: dict[Topic, str | None] = {}
        """For each watch that has had an attempt, why the server refused it, if it did."""
        duties.offer(lambda: map(_duty, self._wanted()))
        runs.on_mirror.append(self._on_mirror)

    def reconcile(self, owner: asyncio.TaskGroup) -> None:
        """Starts the watches that are now wanted, and drops those that are not."""
        known = self._triggers
        self._triggers = {each: (each.step.server, each.step.uri) for each in self._armed.subscriptions()}
        for trigger in self._triggers.keys() - known.keys():
            self.refresh(*self._triggers[trigger])
        topics = {topic for topic in self._wanted() if self._duties.is_ours(_duty(topic))}
        for topic in self._tasks.keys() - topics:
            self._drop(topic)
        for topic in topics - self._tasks.keys():
            self._tasks[topic] = owner.create_task(self._keep(*topic))
        for run_id in self._runs.held.keys() - self._rereads.keys():
            if run_id in self._runs.executing:
                self._rereads[run_id] = owner.create_task(self._reread_for(run_id))

    async def try_out(self, workflows: Iterable[Workflow], connections: Mapping[str, Connection]) -> None:
        """Raises `ConfigError` if a server refuses a subscription that is not already kept, as it would at start-up."""
        for workflow in workflows:
            for start in (start for _, start in workflow.starts() if isinstance(start, Subscribe)):
                server, uri, connection = start.server, start.uri, connections[start.server]
                is_kept = (server, uri) in self._tasks and connection is self._connections.get(server)
                if not is_kept and connection.is_up and (reason := await _objection(connection, uri)):
                    raise ConfigError(f"workflow {workflow.name}: {_refusal(server, uri, reason)}.")

    def reconfigure(self, connections: Mapping[str, Connection]) -> None:
        """A watch on a server that has changed is dropped, for `reconcile` to make again."""
        for topic in [each for each in self._tasks if connections.get(each[0]) is not self._connections.get(each[0])]:
            self._drop(topic)
        self._connections = connections

    def _wanted(self) -> set[Topic]:
        starts = ((each.step.server, each.step.uri) for each in self._armed.subscriptions())
        return {*starts, *self._runs.waiters.topics("resource")}

    def _on_mirror(self, old: RunSummary | None, new: RunSummary | None) -> None:
        for key, wait in new.waits.items() if new else ():
            if isinstance(wait, AwaitResource) and not (old and key in old.waits):
                self.refresh(wait.server, wait.uri)

    def _drop(self, topic: Topic) -> None:
        self._tasks.pop(topic).cancel()
        self._watches.pop(topic, None)
        self._refusals.pop(topic, None)
        self.attempts.pop(topic, None)
        self.lost.discard(topic)

    def are_established(self) -> bool:
        """Whether each trigger's watch has had its first attempt. Raises `ConfigError` if one was refused."""
        for trigger, topic in self._triggers.items():
            if topic not in self._tasks:  # Another replica keeps it.
                continue
            if topic not in self._refusals:
                return False
            if (refusal := self._refusals[topic]) and not trigger.entry.config.by_model:
                raise ConfigError(f"workflow {trigger.entry.workflow.name}: {refusal}.")
        return True

    def refresh(self, server: str, uri: str) -> None:
        """A new trigger needs a first reading, and a new waiter may have missed an update since its own."""
        if watch := self._watches.get((server, uri)):
            watch.refresh()

    def close(self) -> None:
        for task in (*self._tasks.values(), *self._rereads.values()):
            task.cancel()

    async def _reread_for(self, run_id: str) -> None:
        """Reads the resource of a run that has queued and now has its slot, and then lets it begin."""
        summary = self._runs.live.get(run_id)
        topics = (topic for each, topic in self._triggers.items() if summary and each.key == summary.lineage.trigger)
        if watch := self._watches.get(next(topics, ())):
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_REREAD):
                    await watch.catch_up()
        await self._inbox.submit(partial(self._armed.refresh, run_id))
        del self._rereads[run_id]

    async def _keep(self, server: str, uri: str) -> None:
        def deliver(text: str | None, announced: bool) -> asyncio.Future[None]:
            return self._inbox.submit(partial(self._on_content, server, uri, text, announced))

        def report(trouble: Trouble | None) -> asyncio.Future[None]:
            return self._inbox.submit(partial(self._on_attempt, server, uri, trouble))

        while server not in self._connections:
            await report(Trouble("it is no longer declared", is_refusal=True))
        self._watches[server, uri] = watch = Watch(self._connections[server], uri, deliver, report, self._log)
        await watch.keep()

    async def _on_content(self, server: str, uri: str, text: str | None, announced: bool) -> None:
        if not self._duties.is_ours(_duty((server, uri))):
            return
        runs, text = self._runs, self._log.redactor.with_markers(text)
        for trigger in self._armed.subscriptions():
            if (trigger.step.server, trigger.step.uri) == (server, uri):
                trigger.on_content(text, announced)
        for (run_id, key), wait in runs.waiters.on("resource", server, uri).items():
            assert isinstance(wait, AwaitResource)
            if text is not None and (announced or digest(text) != wait.seen):
                await runs.post(run_id, Resolved(key, Done({"uri": uri, "content": json_or_text(text)})))

    async def _on_attempt(self, server: str, uri: str, trouble: Trouble | None) -> None:
        runs, topic = self._runs, (server, uri)
        if topic not in self._tasks:
            return
        if bool(trouble) != (topic in self.lost):
            self.lost ^= {topic}
            for react in self.on_subscription:
                react(SubscriptionChange(server, uri, trouble.reason if trouble else None))
        refusal = _refusal(server, uri, trouble.reason) if trouble and trouble.is_refusal else None
        self._refusals[topic], self.attempts[topic] = refusal, trouble
        if refusal:
            for run_id, key in runs.waiters.on("resource", server, uri):
                await runs.post(run_id, Resolved(key, Failure("failed", refusal)))


async def _objection(connection: Connection, uri: str) -> str | None:
    """Why the server will not be subscribed to. Passing trouble is left for the watch to outlast."""
    try:
        async with (await connection.session()).subscription(uri, lambda: None):
            return None
    except (CannotSubscribe, Rejected) as error:
        return str(error)
    except (Disconnected, NeverRan, ServerDown, Unanswered):
        return None


def _duty(topic: Topic) -> str:
    return " ".join(("watch", *topic))


def _refusal(server: str, uri: str, reason: str) -> str:
    return f"cannot subscribe to {uri} on {server}: {reason}"
