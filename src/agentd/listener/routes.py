"""The listener's routes: the SDK's, the card, and the plain ones that the clients use."""

import hashlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec
from a2a.server.jsonrpc_models import JSONParseError
from a2a.server.request_handlers.response_helpers import agent_card_to_dict, build_error_response
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict
from starlette.exceptions import HTTPException
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Scope

from agentd.base.serving import MAX_BODY
from agentd.base.units import show_size
from agentd.base.values import Json, parse_json
from agentd.listener.a2a.card import card
from agentd.listener.a2a.handler import Contexts, Handler
from agentd.listener.api.commands import RemoteCommands, parsed
from agentd.listener.api.feed import Feed
from agentd.listener.api.notifier import Notifier
from agentd.listener.auth.identity import Identity
from agentd.listener.auth.middleware import CARD, MESSAGE, OLD_CARD, visit_of
from agentd.listener.auth.pairing import Pairing
from agentd.listener.limits import TooLarge, answer, failure
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.settings.root import Settings

_PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def routes(
    settings: Callable[[], Settings],
    registry: WorkflowRegistry,
    handler: Handler,
    commands: RemoteCommands,
    feed: Feed,
    notifier: Notifier,
    identity: Identity,
    pairing: Pairing,
    web: Path,
) -> ASGIApp:
    async def show_card(request: Request) -> Response:
        host = request.headers.get("host", "localhost").lower()
        url = next((each for each in settings().interface.origins if each.endswith(f"//{host}")), None)
        made = card(settings(), registry, url or f"{request.scope['scheme']}://{host}", is_open=identity.trusts_locals)
        is_current = request.headers.get("a2a-version", "").startswith("1.")  # Or it gets the older fields as well.
        body = msgspec.json.encode(MessageToDict(made) if is_current else agent_card_to_dict(made), order="sorted")
        headers = {
            "etag": f'"{hashlib.sha256(body).hexdigest()[:32]}"',
            "cache-control": "max-age=60",
            "vary": "a2a-version",
        }
        if request.headers.get("if-none-match") == headers["etag"]:
            return Response(None, 304, headers)
        return Response(body, 200, headers, "application/json")

    async def command(request: Request) -> Response:
        """The same as a command in a data part, in JSON that keeps its integers and the order of its keys."""
        who, key = visit_of(request.scope).who, request.headers.get("idempotency-key", "")
        return answer(await commands.execute(*parsed(await _json_of(request)), who, key))

    async def message(request: Request) -> Response:
        who, key = visit_of(request.scope).who, request.headers.get("idempotency-key", "")
        op, arguments = parsed(await _json_of(request))
        if op not in (ops.SendMessage.op, ops.SendLine.op):
            raise Denied(f"{MESSAGE} takes only {ops.SendMessage.op} and {ops.SendLine.op}")
        if len(str(arguments.get("text"))) > MAX_BODY:
            raise TooLarge(f"the text is over the limit of {show_size(MAX_BODY)}")
        return answer(await commands.execute(op, arguments, who, key))

    async def follow(request: Request) -> Response:
        visit = visit_of(request.scope)
        visit.who.check(*ops.FOLLOW_FEED)
        after = request.headers.get("last-event-id") or request.query_params.get("after")
        if after is not None and not (after.isascii() and after.isdecimal() and len(after) < 20):
            raise Denied("after must be the seq of an event")
        if (follows := request.query_params.get("follow", "true")) not in ("true", "false"):
            raise Denied("follow must be true or false")
        events = feed.follow(None if after is None else int(after), visit.who_now, waits=follows == "true")
        headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
        return StreamingResponse(events, headers=headers, media_type="text/event-stream")

    async def pair(request: Request) -> Response:
        match await _json_of(request):
            case {"code": str(code)}:
                return answer(await pairing.exchange(code), headers={"cache-control": "no-store"})
        raise Denied('send {"code": "123456"}')

    async def sign_out(request: Request) -> Response:
        is_revoked = await identity.sign_out(request.headers)
        if is_revoked:  # Each open stream looks at its token again.
            feed.wake()
            notifier.wake_all()
        return answer({"revoked": is_revoked})

    async def no_interface(request: Request) -> Response:
        return failure(404, "the web client is off. Set interface.enabled")

    pages: list[BaseRoute] = [Route("/ui", no_interface), Route("/ui/{rest:path}", no_interface)]
    if settings().interface.enabled:
        pages = [Route("/ui", RedirectResponse("ui/")), Mount("/ui", _Pages(directory=web, html=True))]
    own = [
        *(Route(path, show_card) for path in (CARD, OLD_CARD)),
        Route("/command", command, methods=["POST"]),
        Route(MESSAGE, message, methods=["POST"]),
        Route("/feed", follow),
        Route("/pair", pair, methods=["POST"]),
        Route("/signout", sign_out, methods=["POST"]),
    ]
    return ExceptionMiddleware(
        Router([*pages, *own, *_sdk_routes(handler)], False, _unknown), {HTTPException: _http_error}
    )


def _sdk_routes(handler: Handler) -> Iterator[Route]:
    """Without those for tenants, of which there are none."""
    rpc = create_jsonrpc_routes(handler, "/", Contexts(), enable_v0_3_compat=True)
    for route in (*rpc, *create_rest_routes(handler, Contexts(), enable_v0_3_compat=True)):
        if isinstance(route, Route):
            yield Route(route.path, partial(_in_json, route.endpoint), methods=route.methods)


async def _in_json(endpoint: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
    """Editions of the specification differ on the media type of an answer, so it is plain JSON unless asked for."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_rpc = request.scope["path"] == "/"
    if is_rpc and kind and not kind.endswith(("json", "urlencoded")):  # That is `curl -d`.
        return answer(build_error_response(None, ContentTypeNotSupportedError("send application/json")))
    if await _has_half_a_character(request):
        reason = "the body has half of a surrogate pair"
        return answer(build_error_response(None, JSONParseError(message=reason))) if is_rpc else failure(400, reason)
    response = await endpoint(request)
    if response.media_type == A2A_JSON_MEDIA_TYPE and A2A_JSON_MEDIA_TYPE not in request.headers.get("accept", ""):
        response.headers["content-type"] = "application/json"
    return response


async def _has_half_a_character(request: Request) -> bool:
    """The SDK reads such a body, and then cannot write an answer that repeats it, as one does a request's id."""
    try:
        msgspec.json.encode(await request.json())
    except (ValueError, RecursionError) as error:
        return isinstance(error, UnicodeEncodeError)  # The SDK answers any other flaw.
    return False


class _Pages(StaticFiles):
    """The web client's files, served with the headers that keep a page from loading anything else."""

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
