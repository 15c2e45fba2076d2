"""The listener's routes: the SDK's, the card, and the plain ones that the clients use."""

import hashlib
from pathlib import Path

import msgspec
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from starlette.exceptions import HTTPException
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Scope

from agentd.a2a.card import card
from agentd.a2a.commands import RemoteCommands, parsed
from agentd.a2a.door import CARD, OLD_CARD, visit_of
from agentd.a2a.feed import Feed
from agentd.a2a.handler import Contexts, Handler
from agentd.a2a.identity import Identity
from agentd.a2a.intake import answer, failure
from agentd.a2a.pairing import Pairing
from agentd.base.values import Json, parse_json
from agentd.runtime.access import Denied
from agentd.runtime.ports import Inside

_PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def routes(
    inside: Inside,
    handler: Handler,
    commands: RemoteCommands,
    feed: Feed,
    identity: Identity,
    pairing: Pairing,
    web: Path,
) -> ASGIApp:
    async def show_card(request: Request) -> Response:
        host = request.headers.get("host", "localhost").lower()
        url = next((each for each in inside.settings.interface.origins if each.endswith(f"//{host}")), None)
        made = card(inside, url or f"{request.scope['scheme']}://{host}", is_open=identity.trusts_locals)
        body = msgspec.json.encode(agent_card_to_dict(made), order="sorted")
        headers = {"etag": f'"{hashlib.sha256(body).hexdigest()[:32]}"', "cache-control": "max-age=60"}
        if request.headers.get("if-none-match") == headers["etag"]:
            return Response(None, 304, headers)
        return Response(body, 200, headers, "application/json")

    async def command(request: Request) -> Response:
        """The same as a command in a data part, in JSON that keeps its integers and the order of its keys."""
        who, key = visit_of(request.scope).who, request.headers.get("idempotency-key", "")
        return answer(await commands.execute(*parsed(await _json_of(request)), who, key))

    async def follow(request: Request) -> Response:
        (visit := visit_of(request.scope)).who.check("feed")
        after = request.headers.get("last-event-id") or request.query_params.get("after")
        if after is not None and not (after.isascii() and after.isdecimal() and len(after) < 20):
            raise Denied("after must be the seq of an event")
        events = feed.follow(None if after is None else int(after), visit.who_now)
        headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
        return StreamingResponse(events, headers=headers, media_type="text/event-stream")

    async def pair(request: Request) -> Response:
        match await _json_of(request):
            case {"code": str(code)}:
                return answer(await pairing.exchange(code), headers={"cache-control": "no-store"})
        raise Denied('send {"code": "123456"}')

    async def no_interface(request: Request) -> Response:
        return failure(404, "the web client is off. Set interface.enabled")

    pages: list[BaseRoute] = [Route("/ui", no_interface), Route("/ui/{rest:path}", no_interface)]
    if inside.settings.interface.enabled:
        pages = [Route("/ui", RedirectResponse("ui/")), Mount("/ui", _Pages(directory=web, html=True))]
    own = [
        *(Route(path, show_card) for path in (CARD, OLD_CARD)),
        Route("/command", command, methods=["POST"]),
        Route("/feed", follow),
        Route("/pair", pair, methods=["POST"]),
    ]
    rpc = create_jsonrpc_routes(handler, "/", Contexts(), enable_v0_3_compat=True)
    rest = [
        each for each in create_rest_routes(handler, Contexts(), enable_v0_3_compat=True) if isinstance(each, Route)
    ]
    return ExceptionMiddleware(Router([*pages, *own, *rpc, *rest], False, _unknown), {HTTPException: _http_error})


class _Pages(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path.replace("\0", "?"), scope)
        response.headers.update(_PAGE_HEADERS)
        return response


async def _json_of(request: Request) -> Json:
    try:
        return parse_json(await request.body())
    except ValueError as error:
        raise Denied(f"the body is not JSON: {error}") from None


async def _unknown(*_: object) -> None:
    raise HTTPException(404, "there is nothing at this path")


async def _http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return failure(error.status_code, error.detail, error.headers)
