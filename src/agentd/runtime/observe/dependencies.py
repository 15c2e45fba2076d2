"""How each thing outside is doing: model endpoints, MCP servers, subscriptions and channels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from agentd.base.outages import Outage, model_dependency, server_dependency
from agentd.base.urls import show_url
from agentd.runtime.effects.endpoints import Breakers, resolved
from agentd.runtime.notices.outbox import Outbox
from agentd.runtime.settings.root import Settings
from agentd.runtime.triggers.registry import Triggers
from agentd.runtime.triggers.watches import Watches
from agentd.tools.connection import Connection

DependencyKind = Literal["endpoint", "server", "subscription", "channel"]
DependencyState = Literal["up", "down", "untried"]
"""Nothing is sent only to find out, so an endpoint is `untried` until a run has called it."""


@dataclass(frozen=True)
class Dependency:
    """Something outside that runs need. An endpoint's `place` is its URL, and a subscription's is its server."""

    kind: DependencyKind
    name: str
    place: str
    state: DependencyState
    cause: str = ""
    since: float | None = None
    outage: str = ""
    """The name of the outage that it is part of, if runs wait for it."""


def endpoints(
    settings: Settings, breakers: Mapping[str, Breakers], outages: Mapping[str, Outage]
) -> Iterator[Dependency]:
    for name, model in settings.intelligence.named().items():
        outage = outages.get(model_dependency(name))
        all_of_them = [resolved(each, model) for each in model.endpoints]
        for place, endpoint in enumerate(all_of_them):
            label, url = ": ".join(filter(None, (name, endpoint.model))) or "model", show_url(endpoint.url)
            if outage:
                yield Dependency("endpoint", label, url, "down", outage.cause, outage.since, outage.dependency)
            else:
                is_up = breakers[name].is_up(all_of_them, place) if name in breakers else None
                yield Dependency("endpoint", label, url, "untried" if is_up is None else "up" if is_up else "down")


def servers(connections: Mapping[str, Connection], outages: Mapping[str, Outage]) -> Iterator[Dependency]:
    for name, connection in connections.items():
        if outage := outages.get(server_dependency(name)):
            yield Dependency("server", name, "", "down", outage.cause, outage.since, outage.dependency)
        elif connection.is_up:
            yield Dependency("server", name, "", "up")
        elif connection.down or connection.has_connected:
            cause = str(connection.down or "it is reconnecting").removeprefix(f"the MCP server {name} is down: ")
            yield Dependency("server", name, "", "down", cause)
        else:
            yield Dependency("server", name, "", "untried")


def subscriptions(triggers: Triggers, watches: Watches) -> Iterator[Dependency]:
    """Those of the workflows' starts, and any that a waiting run has lost."""
    topics = dict.fromkeys([*((each.step.server, each.step.uri) for each in triggers.subscriptions()), *watches.lost])
    for server, uri in topics:
        if trouble := watches.attempts.get((server, uri)):
            yield Dependency("subscription", uri, server, "down", trouble.reason)
        else:
            yield Dependency("subscription", uri, server, "up" if (server, uri) in watches.attempts else "untried")


def failing_channels(outbox: Outbox) -> Iterator[Dependency]:
    return (Dependency("channel", each.name, "", "down", each.cause, each.since) for each in outbox.failing())
