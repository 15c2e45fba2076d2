"""The routes of `agentd serve http`."""

from collections.abc import Awaitable

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentd.base.errors import suggest
from agentd.base.outcomes import Decision
from agentd.base.text import clip
from agentd.base.values import Json, parse_json
from agentd.serve.http.guard import failure
from agentd.serve.http.openapi import describe
from agentd.serve.service import BadRequest, CallFailed, Interrupt, Offer, Outcome, Paused, Service

_RESUME = (
    'send {"interrupts": [...], "responses": [{"type": "approve"} or {"type": "reject"}, ...]}, paired by position'
)


def rest_app(service: Service, name: str, has_key: bool) -> Starlette:
    offers = {
        "function": {name: offer for name, offer in service.offers.items() if not offer.marks.is_node},
        "node": {name: offer for name, offer in service.offers.items() if offer.marks.is_node},
    }

    async def listing(request: Request) -> Response:
        nodes = [{"name": each.name, "parameters": each.parameters} for each in offers["node"].values()]
        return _json({"functions": list(map(_listed, offers["function"].values())), "nodes": nodes})

    async def openapi(request: Request) -> Response:
        return _json(describe(name, service.offers.values(), has_key))

    def caller(kind: str) -> Route:
        async def call(request: Request) -> Response:
            name = request.path_params["name"]
            if name not in offers[kind]:
                return failure(404, f"no {kind} is named {clip(name, 100)!r}. {suggest(name, offers[kind])}")
            return await _answer(service.call(name, await _body(request)))

        return Route(f"/{kind}/{{name}}", call, methods=["POST"])

    async def resume(request: Request) -> Response:
        return await _answer(service.resume(_decisions(await _body(request))))

    routes = [Route("/list", listing), Route("/openapi.json", openapi), Route("/resume", resume, methods=["POST"])]
    app = Starlette(
        routes=[*map(caller, offers), *routes], exception_handlers={HTTPException: _refuse, BadRequest: _refuse}
    )
    app.router.redirect_slashes = False
    return app


def _listed(offer: Offer) -> Json:
    marks = {"destructive": bool(offer.marks.destructive), "idempotent": bool(offer.marks.idempotent)}
    return {"name": offer.name, "description": offer.description, "parameters": offer.parameters, **marks}


async def _body(request: Request) -> dict[str, Json]:
    try:
        body = parse_json((await request.body()).decode("utf-8-sig").strip() or "{}")
    except ValueError as error:
        raise BadRequest(f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise BadRequest("the body must be a JSON object of named arguments")
    return body


def _decisions(body: dict[str, Json]) -> dict[str, Decision]:
    """The decision for each interrupt in a request to resume.

    Of an interrupt, only its `interruptId` is read. What was asked is on the server, where the caller cannot change it.
    """
    interrupts, responses = body.get("interrupts"), body.get("responses")
    if not (isinstance(interrupts, list) and isinstance(responses, list) and 0 < len(interrupts) == len(responses)):
        raise BadRequest(_RESUME)
    decisions = {}
    for pair in zip(interrupts, responses, strict=True):
        match pair:
            case {"interruptId": str(key)}, {"type": "approve", **more} if key not in decisions:
                decisions[key] = Decision("approved", True if more.get("value") is None else more["value"])
            case {"interruptId": str(key)}, {"type": "reject"} if key not in decisions:
                decisions[key] = Decision("rejected")
            case _:
                raise BadRequest(f"{_RESUME}, each with its own interruptId")
    return decisions


async def _answer(call: Awaitable[Outcome]) -> Response:
    try:
        outcome = await call
    except CallFailed as error:
        return failure(200, str(error))
    value = {"interrupts": list(map(_shown, outcome.interrupts))} if isinstance(outcome, Paused) else outcome.value
    return _json({"success": True, "value": value})


def _shown(each: Interrupt) -> Json:
    return {
        "type": "interrupt",
        "effect": each.effect,
        "message": each.message,
        "data": each.data,
        "interruptId": each.id,
    }


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(error.status_code, f"{error.detail}. See GET /list.", dict(error.headers or {}))
    return failure(400, str(error))


def _json(body: Json) -> Response:
    return Response(msgspec.json.encode(body), media_type="application/json")
