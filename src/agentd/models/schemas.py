"""A copy of a tool's schema that every provider takes. It allows more, and calls are checked against the original."""

from agentd.base.values import Json

_COMBINERS = "allOf", "anyOf", "oneOf"
_NOT_AT_THE_ROOT = {*_COMBINERS, "not", "enum", "const"}
_HOLD_SCHEMAS = {*_COMBINERS, "items", "prefixItems", "additionalProperties"}
_HOLD_MAPS = "properties", "patternProperties", "$defs", "definitions"


def portable(schema: dict[str, Json]) -> dict[str, Json]:
    return _with_items(_flat(schema))  # type: ignore[no-any-return]


def _flat(schema: dict[str, Json]) -> dict[str, Json]:
    """Anthropic and OpenAI refuse a choice at the root. What any branch allows becomes a property."""
    choices: dict[str, list[Json]] = {}
    required = list(_typed(schema.get("required"), list))
    for combiner in _COMBINERS:
        branches = [_resolved(each, schema) for each in _typed(schema.get(combiner), list)]
        for branch in branches:
            for name, field in _typed(branch.get("properties"), dict).items():
                choices.setdefault(name, []).append(field)
        needs = [_typed(branch.get("required"), list) for branch in branches]
        is_needed = any if combiner == "allOf" else all
        required += [name for each in needs for name in each if is_needed(name in other for other in needs)]
    properties = {
        name: each[0] if each.count(each[0]) == len(each) else {"anyOf": each} for name, each in choices.items()
    }
    properties |= _typed(schema.get("properties"), dict)
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_ROOT}
    needed = {"required": list(dict.fromkeys(name for name in required if isinstance(name, str)))} if required else {}
    return flat | {"type": "object", "properties": properties} | needed


def _resolved(branch: Json, root: dict[str, Json]) -> Json:
    match branch:
        case {"$ref": str(reference)} if len(path := reference.split("/")) == 3 and path[0] == "#":
            branch = _typed(root.get(path[1]), dict).get(path[2])
    return _typed(branch, dict)


def _with_items(schema: Json) -> Json:
    """Gemini and OpenAI refuse an array without `items`."""
    if isinstance(schema, list):
        return list(map(_with_items, schema))
    if not isinstance(schema, dict):
        return schema
    copy = {key: _with_items(value) if key in _HOLD_SCHEMAS else value for key, value in schema.items()}
    for key in _HOLD_MAPS:
        if isinstance(schema.get(key), dict):
            copy[key] = {name: _with_items(each) for name, each in schema[key].items()}
    kind = schema.get("type")
    return {"items": {}} | copy if kind == "array" or "array" in _typed(kind, list) else copy


def _typed(value: Json, kind: type) -> Json:
    """A server's schema may be malformed anywhere."""
    return value if isinstance(value, kind) else kind()
