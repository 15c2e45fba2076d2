"""What every request to the listener passes, in order: its host and origin, who sent it, and only then its body."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentd.base.serving import MAX_BODY, Hosts, host_of, replaying
from agentd.base.text import clip
from agentd.listener.auth.identity import Identity
from agentd.listener.http import link_of
from agentd.listener.limits import Intake, refusal
from agentd.runtime.access import CALLERS, Denied, Forbidden, Principal
from agentd.telemetry.log import Log

CARD = "/.well-known/agent-card.json"
OLD_CARD = "/.well-known/agent.json"
MESSAGE = "/message"
"""The route for a command with files, whose body may be larger than any other."""
LARGEST_MESSAGE = 30 * 2**20
_OPEN = {CARD, OLD_CARD, "/pair", "/ui"}
_OPEN_BODY = 1024


@dataclass
class Visit:
    """Who sent a request, as the middleware passes it on to the routes."""

    who: Principal
    who_now: Callable[[], Principal]
    """For a stream, which may outlast a token. Raises `Denied`."""
    denial: Denied | None = None
    """Once set, it is the answer. A2A has no errors of its own for these, and JSON-RPC would send one as 200."""


def visit_of(scope: Scope) -> Visit:
    visit: Visit = scope["state"]["visit"]
    return visit


class AuthMiddleware:
    """The ASGI middleware that lets a request in, or answers with the reason why not."""

    def __init__(
        self,
        app: ASGIApp,
        identity: Identity,
        hosts: Callable[[], Hosts] | None,
        origins: list[str],
        catch_up: Callable[[], Awaitable[None]],
        log: Log,
    ) -> None:
        """With no `hosts`, any will do. After `catch_up`, a request sees all that its caller did at another replica."""
        self._catch_up = catch_up
        self._app = app
        self._identity = identity
        self._hosts = hosts
        self._origins = origins
        self._log = log
        self._intake = Intake()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, link, visit = Headers(scope=scope), link_of(scope), None

        async def send_unless_denied(message: Message) -> None:
            if not (visit and visit.denial):
                await send(message)

        try:
            self._check_site(scope["scheme"], headers)
            if not _is_open(scope["path"]):
                await self._catch_up()
                who = self._identity.of(link, headers)
                visit = scope["state"]["visit"] = Visit(who, lambda: self._identity.of(link, headers))
            whose, limit = (visit.who.name, _body_limit(scope["path"], visit.who)) if visit else ("", _OPEN_BODY)
            async with self._intake.body(whose, headers, receive, limit) as body:
                await self._app(scope, replaying(body, receive), send_unless_denied)
            if visit and visit.denial:
                raise visit.denial
        except Denied as denial:
            response = refusal(denial)
            level = "warn" if visit and isinstance(denial, Forbidden) else "debug"  # Strangers cannot fill the log.
            caller = visit.who if visit else link
            self._log.emit(level, "access.denied", caller=str(caller), code=response.status_code, error=str(denial))
            await response(scope, receive, send)

    def _check_site(self, scheme: str, headers: Headers) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if self._hosts and host_of(host) not in self._hosts():
            raise Forbidden(f"this agent does not answer to the host {clip(host, 100)!r}. See interface.origins")
        if origin is not None and origin.lower() not in (f"{scheme}://{host}", *self._origins):
            raise Forbidden(f"the origin {clip(origin, 100)!r} is foreign. See interface.origins")


def _body_limit(path: str, who: Principal) -> int:
    return LARGEST_MESSAGE if path == MESSAGE and who.role in CALLERS else MAX_BODY


def _is_open(path: str) -> bool:
    return path in _OPEN or path.startswith("/ui/")
