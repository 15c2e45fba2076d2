"""Serving the page. It stands in front of a listener's own app, and takes only the paths of links."""

import asyncio
import time
from urllib.parse import parse_qsl

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from agentd.base.text import well_formed
from agentd.listener.api import forms
from agentd.listener.http import link_of
from agentd.listener.limits import Intake, refusal
from agentd.listener.page import form, markup
from agentd.runtime.access import Denied, NotFound, Principal
from agentd.runtime.control.commands import Controls
from agentd.runtime.control.ports import Engine
from agentd.runtime.runs.summaries import request_view
from agentd.runtime.runs.views import Request
from agentd.runtime.settings.network import LINKS_PATH
from agentd.workflow.approvals import MOST_CALLS_TOGETHER

_HOLDER = Principal("link", "approver")
"""Whoever has the link. It is only ever asked about the link's own request."""
_MOST_FIELDS = MOST_CALLS_TOGETHER * (forms.MOST_INPUTS + 1) + 2
_HEADERS = {
    "content-security-policy": f"default-src 'none'; style-src '{markup.STYLE_HASH}'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-robots-tag": "noindex, nofollow",
    "allow": "GET, HEAD, POST",
}


def with_page(app: ASGIApp, engine: Engine, controls: Controls) -> ASGIApp:
    """A listener's app, which also serves the page if there is a public URL."""
    return RequestPage(app, engine, controls) if engine.configuration().settings.interface.public_url else app


class RequestPage:
    """The ASGI app that shows a link's request on GET and decides it on POST. Any other path goes to `others`.

    The link is the only credential, and no cookie or address counts for anything. So it needs no check of a request's
    host or origin, and works behind any proxy.
    """

    def __init__(self, others: ASGIApp, engine: Engine, controls: Controls) -> None:
        self._others = others
        self._instance = engine.instance
        self._configuration = engine.configuration
        self._commands = engine.commands(controls)
        self._intake = Intake()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._serve if LINKS_PATH in scope["path"] else self._others  # A proxy may leave a prefix on.
        await app(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, page = await self._answer(scope, receive)
        except NotFound:  # The same for every cause, so that a guess learns nothing.
            self._instance.log.debug("access.denied", caller=str(link_of(scope)), code=404, error="a dead link")
            text = "Its request has been decided or has expired, or the link is not whole."
            status, page = 404, markup.notice_page("This link no longer works", text)
        except Denied as denial:
            status = refusal(denial).status_code
            page = markup.notice_page("Nothing was decided", f"Go back and try again: {denial}.")
        await HTMLResponse(well_formed(page), status, _HEADERS)(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> tuple[int, str]:
        token = scope["path"].rstrip("/").rpartition("/")[2]
        await self._instance.catch_up()
        request, until = self._request(token)
        if scope["method"] in ("GET", "HEAD"):
            return 200, await self._form(request, until, {})
        if scope["method"] != "POST":
            return 405, markup.notice_page("Nothing was decided", "Open the link in a browser.")
        async with self._intake.body(request.id, Headers(scope=scope), receive) as body:
            submitted = _fields_in(body)
            self._request(token)  # It may have closed while the body was arriving.
            try:
                command = form.command_for(request, submitted)
                answer = await self._commands.execute(command.op, command.arguments(), _HOLDER)
            except NotFound:
                raise
            except Denied as denial:
                return 422, await self._form(request, until, submitted, str(denial))
            return 200, await asyncio.to_thread(markup.decided_page, request, command.read_result(answer))

    def _request(self, token: str) -> tuple[Request, float]:
        """The token's request, and when it expires."""
        if (found := self._instance.links.find(token)) is None:
            raise NotFound
        run, key, wait = found
        return request_view(self._instance.runs.live[run], key, wait), wait.until

    async def _form(self, request: Request, until: float, submitted: forms.Form, problem: str = "") -> str:
        agent, left = self._configuration().name, max(until - time.time(), 0)
        return await asyncio.to_thread(markup.request_page, request, agent, left, submitted, problem)


def _fields_in(body: bytes) -> dict[str, str]:
    try:
        return dict(parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise Denied("the form cannot be read") from None
