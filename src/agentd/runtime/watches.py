"""Keeping a watch on each resource that a trigger or a waiting run cares about, and on no other."""

import asyncio
from collections.abc import Mapping
from functools import partial

from agentd.base.effects import AwaitResource, Done, Failure
from agentd.base.errors import ConfigError
from agentd.base.events import Resolved
from agentd.runtime.inbox import Inbox
from agentd.runtime.instance import Instance
from agentd.runtime.waiters import Topic
from agentd.telemetry.log import Log
from agentd.tools.connection import Connection
from agentd.tools.watch import Watch
from agentd.workflow.calling import json_or_text
from agentd.workflow.steps.waits import digest


class Watches:
    def __init__(self, instance: Instance, connections: Mapping[str, Connection], inbox: Inbox, log: Log) -> None:
        self._watches: dict[Topic, Watch] = {}
        self._instance = instance
        self._connections = connections
        self._inbox = inbox
        self._log = log
        self._tasks: dict[Topic, asyncio.Task[None]] = {}

    def reconcile(self, owner: asyncio.TaskGroup) -> None:
        wanted = {(each.step.server, each.step.uri): None for each in self._instance.triggers.subscriptions()}
        topics = {*wanted, *self._instance.runs.waiters.topics("resource")}
        for topic in self._tasks.keys() - topics:
            self._tasks.pop(topic).cancel()
            self._watches.pop(topic, None)
        for topic in topics - self._tasks.keys():
            self._tasks[topic] = owner.create_task(self._keep(*topic))

    def are_established(self) -> bool:
        """Whether each trigger's watch has had its first attempt. Raises `ConfigError` if one was refused."""
        for trigger in self._instance.triggers.subscriptions():
            server, uri = trigger.step.server, trigger.step.uri
            if trigger.entry.rules.by_model:
                continue
            if (server, uri) not in self._watches or not (refusal := self._watches[server, uri].refusal).done():
                return False
            if reason := refusal.result():
                raise ConfigError(f"workflow {trigger.entry.workflow.name}: {_cannot_watch(server, uri, reason)}.")
        return True

    def refresh(self, server: str, uri: str) -> None:
        """A new waiter may have missed an update, between its own read and now."""
        if watch := self._watches.get((server, uri)):
            watch.refresh()

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _keep(self, server: str, uri: str) -> None:
        def deliver(text: str | None, announced: bool) -> asyncio.Future[None]:
            return self._inbox.submit(partial(self._on_content, server, uri, text, announced))

        if server not in self._connections:
            await self._inbox.submit(partial(self._on_refusal, server, uri, "it is no longer declared"))
            return
        self._watches[server, uri] = watch = Watch(self._connections[server], uri, deliver, self._log)
        async with asyncio.TaskGroup() as group:
            group.create_task(watch.keep())
            reason = await asyncio.shield(watch.refusal)
            self._inbox.wake()
            if reason:
                await self._inbox.submit(partial(self._on_refusal, server, uri, reason))

    async def _on_content(self, server: str, uri: str, text: str | None, announced: bool) -> None:
        runs, text = self._instance.runs, self._log.redactor.mark(text)
        for trigger in self._instance.triggers.subscriptions():
            if (trigger.step.server, trigger.step.uri) == (server, uri):
                trigger.on_content(text, announced)
        for (run_id, key), wait in runs.waiters.on("resource", server, uri).items():
            assert isinstance(wait, AwaitResource)
            if text is not None and (announced or digest(text) != wait.seen):
                await runs.post(run_id, Resolved(key, Done({"uri": uri, "content": json_or_text(text)})))

    async def _on_refusal(self, server: str, uri: str, reason: str) -> None:
        runs = self._instance.runs
        for run_id, key in runs.waiters.on("resource", server, uri):
            await runs.post(run_id, Resolved(key, Failure("failed", _cannot_watch(server, uri, reason))))


def _cannot_watch(server: str, uri: str, reason: str) -> str:
    return f"cannot subscribe to {uri} on {server}: {reason}"
