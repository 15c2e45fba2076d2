"""The HTTP routes as an OpenAPI 3.1 document."""

from collections.abc import Iterable

from agentd.base.values import Json
from agentd.base.version import __version__
from agentd.serve.service import Offer

_TEXT = {"type": "string"}
_REFUSALS = {
    "400": "Bad JSON, arguments or resume",
    "401": "Bad key",
    "403": "Foreign Host or Origin",
    "413": "Over 10 MiB",
}


def _object(**required: Json) -> Json:
    return {"type": "object", "properties": required, "required": list(required)}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


_FAILURE = _object(success={"const": False}, error=_TEXT)
_PAUSE = _object(
    interrupts=_list(_object(type={"const": "interrupt"}, effect=_TEXT, message=_TEXT, data={}, interruptId=_TEXT))
)
_RESPONSE = {
    "type": "object",
    "properties": {"type": {"enum": ["approve", "reject"]}, "value": {}},
    "required": ["type"],
}
_LISTING = _object(
    functions=_list(
        _object(
            name=_TEXT,
            description=_TEXT,
            parameters=_list(_TEXT),
            destructive={"type": "boolean"},
            idempotent={"type": "boolean"},
        )
    ),
    nodes=_list(_object(name=_TEXT, parameters=_list(_TEXT))),
)


def describe(title: str, offers: Iterable[Offer], has_key: bool) -> Json:
    schemas: dict[str, Json] = {}
    paths: dict[str, Json] = {"/list": {"get": _operation("What is served.", None, _LISTING)}}
    for offer in offers:
        label = offer.name.encode("punycode").decode().removesuffix("-")
        arguments = _component(schemas, f"{label}.arguments", offer.input_schema)
        value = _component(schemas, f"{label}.result", offer.output_schema or {})
        kind, value = ("node", {"anyOf": [value, _PAUSE]}) if offer.marks.is_node else ("function", value)
        paths[f"/{kind}/{offer.name}"] = {"post": _operation(offer.description, arguments, _outcome(value))}
    resume = _object(interrupts=_list(_object(interruptId=_TEXT)), responses=_list(_RESPONSE))
    paths["/resume"] = {"post": _operation("Resume a paused node.", resume, _outcome({"anyOf": [{}, _PAUSE]}))}
    components: dict[str, Json] = {"schemas": schemas}
    info = {"title": title, "version": __version__}
    document: dict[str, Json] = {"openapi": "3.1.0", "info": info, "paths": paths, "components": components}
    if has_key:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
    return document


def rebased(schema: Json, base: str) -> Json:
    """A copy of a schema with its local `$ref`s rewritten, for embedding at the JSON pointer `base`."""
    if isinstance(schema, list):
        return [rebased(item, base) for item in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {key: rebased(item, base) for key, item in schema.items()}
    if isinstance(ref := schema.get("$ref"), str):
        moved["$ref"] = _moved(ref, base)
    match schema:
        case {"propertyName": str(), "mapping": dict(mapping)}:  # A discriminator.
            moved["mapping"] = {tag: _moved(ref, base) for tag, ref in mapping.items()}
    return moved


def _moved(ref: Json, base: str) -> Json:
    return base + ref[1:] if isinstance(ref, str) and ref.startswith("#") else ref


def _component(schemas: dict[str, Json], name: str, schema: Json) -> Json:
    base = f"#/components/schemas/{name}"
    schemas[name] = rebased(schema, base)
    return {"$ref": base}


def _outcome(value: Json) -> Json:
    return {"anyOf": [_object(success={"const": True}, value=value), _FAILURE]}


def _operation(description: str, request: Json, response: Json) -> Json:
    def content(schema: Json) -> Json:
        return {"content": {"application/json": {"schema": schema}}}

    responses = {status: {"description": why, **content(_FAILURE)} for status, why in _REFUSALS.items()}
    operation = {
        "description": description,
        "responses": {"200": {"description": "It ran.", **content(response)}, **responses},
    }
    if request:
        operation["requestBody"] = content(request)
    return operation
