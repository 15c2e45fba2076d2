"""The listener: the HTTP server for A2A and the clients, put together from its parts."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from pathlib import Path

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from agentd.base.serving import Hosts
from agentd.listener.a2a.handler import Handler
from agentd.listener.api.commands import RemoteCommands
from agentd.listener.api.feed import Feed, LocalFeed
from agentd.listener.api.fleet_feed import FleetFeed
from agentd.listener.api.notifier import Notifier
from agentd.listener.auth.identity import Identity
from agentd.listener.auth.middleware import AuthMiddleware
from agentd.listener.auth.pairing import Pairing
from agentd.listener.certificates import Certificates
from agentd.listener.http import listening, serving
from agentd.listener.page.app import with_page
from agentd.listener.routes import routes
from agentd.runtime.control.commands import Controls
from agentd.runtime.control.ports import Engine, Serve
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log


@contextmanager
def listener(settings: Settings, launch_token: str | None, web: Path, log: Log) -> Iterator[Serve]:
    a2a, origins = settings.a2a, list(settings.interface.origins)
    assert a2a.listen is not None
    tls = Certificates("a2a", a2a.tls, a2a.tls.client_ca, log) if a2a.listen.scheme == "https" else None
    is_shared = any(rule.match.uid not in (None, os.geteuid()) for rule in a2a.principals)

    def hosts() -> Hosts:
        return Hosts(place.host, [*origins, *(tls.names if tls else ())])

    @asynccontextmanager
    async def serve(engine: Engine, controls: Controls) -> AsyncIterator[None]:
        async with _feed_of(engine) as feed, serve_with(feed, engine, controls):
            yield

    @asynccontextmanager
    async def serve_with(feed: Feed, engine: Engine, controls: Controls) -> AsyncIterator[None]:
        def latest_settings() -> Settings:
            return engine.configuration().settings

        instance = engine.instance
        instance.runs.on_cancel.append(lambda summary: feed.keep_drafts(instance.runs, summary))
        notifier = Notifier(engine)
        pairing = Pairing(instance.journal, engine.inbox, latest_settings, log)
        pairing.on_sign_out += feed.wake, notifier.wake_all
        await pairing.load()
        engine.observe(lambda *_: pairing.follow_settings())
        identity = Identity(latest_settings, pairing, launch_token)
        commands = RemoteCommands(engine, controls, feed, pairing)
        handler = Handler(instance, commands, notifier)
        app = routes(latest_settings, instance.registry, handler, commands, feed, notifier, identity, pairing, web)
        guarded: ASGIApp = AuthMiddleware(app, identity, None if place.path else hosts, origins, instance.catch_up, log)
        if origins:
            guarded = CORSMiddleware(guarded, origins, allow_methods=["*"], allow_headers=["*"])
        async with serving(with_page(guarded, engine, controls), socket, tls):
            ui = f"{place.url}/ui/" if settings.interface.enabled and not place.path else None
            log.info("a2a.listen", url=place.url, ui=ui)
            try:
                yield
            finally:
                feed.close()
                notifier.close()

    with listening("a2a.listen", a2a.listen, is_shared=is_shared) as (socket, place):
        yield serve


def _feed_of(engine: Engine) -> AbstractAsyncContextManager[Feed]:
    return FleetFeed(engine, engine.fleet).started() if engine.fleet else nullcontext(LocalFeed(engine))
