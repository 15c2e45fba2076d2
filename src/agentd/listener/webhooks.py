"""The HTTP server for `webhook` starts. A request is answered only once its run is saved."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agentd.base.serving import Hosts, host_of
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.listener.api.notifier import Notifier
from agentd.listener.certificates import Certificates
from agentd.listener.http import link_of, listening, serving
from agentd.listener.limits import Intake, failure, refusal
from agentd.listener.page.app import with_page
from agentd.listener.senders import Received, Sender, looks_like_a_delivery, sender_for
from agentd.runtime.access import Denied, Forbidden, NotFound
from agentd.runtime.control.commands import Controls
from agentd.runtime.control.ports import Engine, Serve
from agentd.runtime.control.webhooks import Delivery, Hooks
from agentd.runtime.settings.network import Place
from agentd.runtime.settings.root import Settings
from agentd.runtime.triggers.kinds import Trigger
from agentd.telemetry.log import Log
from agentd.workflow.steps.network import Webhook

LONGEST_WAIT = 300
MOST_WARNINGS = 20
"""In a minute, for each path and status, so that a stranger can neither fill the log nor crowd a real refusal out."""
_WAIT_FOR_ROOM = 5
"""GitHub and GitLab wait ten seconds for an answer."""

Route = tuple[Trigger[Webhook], Sender]


@contextmanager
def listener(settings: Settings, log: Log) -> Iterator[Serve]:
    wanted = settings.webhooks.listen
    assert wanted is not None
    tls = Certificates("webhooks", settings.webhook_certificate, None, log) if wanted.scheme == "https" else None

    @asynccontextmanager
    async def serve(engine: Engine, controls: Controls) -> AsyncIterator[None]:
        notifier = Notifier(engine)
        async with serving(with_page(Webhooks(engine, notifier, place), engine, controls), socket, tls):
            log.info("webhooks.listen", url=place.url)
            try:
                yield
            finally:
                notifier.close()

    with listening("webhooks.listen", wanted) as (socket, place):
        yield serve


class Webhooks:
    """The ASGI app that checks a webhook's sender, and fires its trigger."""

    def __init__(self, engine: Engine, notifier: Notifier, place: Place) -> None:
        self._configuration = engine.configuration
        self._instance = engine.instance
        self._notifier = notifier
        self._hosts = None if place.path else Hosts(place.host)
        self._inbox = engine.inbox
        self._intake = Intake(_WAIT_FOR_ROOM)
        is_durable = engine.configuration().settings.store_kind != "memory"
        self._hooks = Hooks(engine.instance, engine.inbox, is_durable=is_durable)
        self._minute = 0
        self._warnings: Counter[tuple[str, int]] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope), scope["path"].rstrip("/") or "/"
        try:
            response = await self._answer(request, path, receive)
        except Denied as denial:
            response = refusal(denial)
            self._log_refusal(request, path, response.status_code, str(denial))
        await response(scope, receive, send)

    async def _answer(self, request: Request, path: str, receive: Receive) -> Response:
        if (route := await self._settled_route(path, request.method)) is None:
            if not (others := self._instance.triggers.listening("webhook", path)):
                raise NotFound("no webhook is at this path")
            methods = ", ".join(method for each in others for method in each.step.methods)
            self._log_refusal(request, path, 405, message := f"this webhook takes {methods}")
            return failure(405, message, {"allow": methods})
        trigger, sender = route
        if trigger.step.auth is None:
            self._check_site(request)
        sender.check_headers(request.headers)
        async with self._intake.body(trigger.key, request.headers, receive) as body:
            received = Received(request.headers, request.query_params, body)
            if probed := sender.probe(received):
                return probed
            sender.verify(received)
            return sender.handshake(received) or sender.respond(*await self._fire(trigger, sender, received))

    async def _settled_route(self, path: str, method: str) -> Route | None:
        """A reload takes every route away for a moment, so one that is missing is sought again from inside the loop."""

        async def look_again() -> Route | None:
            return self._route(path, method)

        route = self._route(path, method)
        return route or await self._inbox.submit(look_again)

    def _route(self, path: str, method: str) -> Route | None:
        triggers = self._instance.triggers.listening("webhook", path)
        if (trigger := next((each for each in triggers if method in each.step.methods), None)) is None:
            return None
        if (auth := trigger.step.auth) is None:
            return trigger, Sender()
        secret = self._configuration().secrets.get(auth.reference)
        return (trigger, sender_for(auth, secret)) if secret else None

    def _check_site(self, request: Request) -> None:
        """Without `auth`, no web page may be the sender."""
        headers = request.headers
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            raise Forbidden("a webhook without auth takes no request from a web page")
        if self._hosts and host_of(headers.get("host", "")) not in self._hosts:
            raise Forbidden("a webhook without auth answers only to a loopback host")

    async def _fire(self, trigger: Trigger[Webhook], sender: Sender, request: Received) -> tuple[dict[str, Json], int]:
        """What became of a delivery, and the status that says so."""
        is_sync = trigger.step.respond == "sync"
        may_wait = not (is_sync and sender.waits_for_output)
        delivery = Delivery(trigger.key, sender.payload(request), sender.identify(request), len(request.raw), may_wait)
        fired = await self._hooks.fire(delivery)
        if fired.error:
            return {"run": fired.run, "error": fired.error}, 422
        if fired.run is None:
            return {"run": None}, 200
        return await self._result(fired.run) if is_sync else ({"run": fired.run}, trigger.step.status)

    def _log_refusal(self, request: Request, path: str, status: int, error: str) -> None:
        """A refusal may be a lost event, so it is a warning, unless it is of a stray request for no webhook."""
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._warnings = minute, Counter()
        is_ours = bool(self._instance.triggers.listening("webhook", path))
        is_warning = False
        if is_ours or looks_like_a_delivery(request.headers):
            self._warnings[topic := (path if is_ours else "", status)] += 1
            is_warning = self._warnings[topic] <= MOST_WARNINGS
        caller, log = str(link_of(request.scope)), self._instance.log
        level = "warn" if is_warning else "debug"
        log.emit(level, "access.denied", caller=caller, path=clip(path, 200), code=status, error=error)

    async def _until_ended(self, run: str) -> None:
        async with aclosing(self._notifier.changes(run)) as changes:
            async for _ in changes:
                if run not in self._instance.runs.live:
                    break

    async def _result(self, run: str) -> tuple[dict[str, Json], int]:
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_WAIT):
                await self._until_ended(run)
        if (ended := await self._instance.runs.outcome_of(run)) is None:
            return {"run": run}, 202
        await self._notifier.saved()
        result = {"run": run, "status": ended.status, "output": ended.output}
        return (result, 200) if ended.status == "completed" else (result | {"error": ended.error}, 502)
