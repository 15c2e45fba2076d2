"""Mending a value that a model wrote in the wrong type, where its schema leaves no doubt what was meant."""

from collections.abc import Iterator

from agentd.base.values import Json, json_or_text

_TYPES = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}
_COMBINERS = "anyOf", "oneOf", "allOf"


def mended(value: Json, schema: Json) -> Json:
    """Text that is the JSON of a wanted type becomes that, and a whole number where text is wanted becomes text.

    A value that any branch of the schema could take is left as it is. The result may still not fit.
    """
    return _mended(value, [schema], schema)


def _mended(value: Json, schemas: list[Json], root: Json) -> Json:
    forms = list(_forms(schemas, root))
    if not forms or not all("type" in form for form in forms):
        return value
    if not _wanting(value, forms) and _wanting(other := _retyped(value), forms):
        value = other
    forms = _wanting(value, forms)
    if isinstance(value, dict):
        return {key: _mended(each, [_field(form, key) for form in forms], root) for key, each in value.items()}
    if isinstance(value, list):
        items = [None if "prefixItems" in form else form.get("items") for form in forms]
        return [_mended(each, items, root) for each in value]
    return value


def _retyped(value: Json) -> Json:
    if isinstance(value, str):
        return {"True": True, "False": False}.get(value, json_or_text(value))
    return str(value) if type(value) is int else value


def _wanting(value: Json, forms: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """The forms that take a value of this type."""
    names = _TYPES[int if isinstance(value, float) and value.is_integer() else type(value)]
    return [form for form in forms if any(name in _listed(form["type"]) for name in names)]


def _forms(schemas: list[Json], root: Json) -> Iterator[dict[str, Json]]:
    """Each plain schema that these allow. One without a `type` stands for anything. A server's may be malformed."""
    pending, seen = list(schemas), set[int]()
    while pending:
        if not isinstance(schema := pending.pop(), dict):
            yield {}
        elif id(schema) not in seen:
            seen.add(id(schema))
            branches = [each for name in _COMBINERS for each in _listed(schema.get(name, []))]
            if "type" in schema or not (branches or "$ref" in schema):
                yield schema
            else:
                pending += branches or [_referred(schema["$ref"], root)]


def _referred(reference: Json, root: Json) -> Json:
    first, *path = str(reference).split("/")
    for name in path:
        root = root.get(name) if isinstance(root, dict) else None
    return root if first == "#" else None


def _field(form: dict[str, Json], key: str) -> Json:
    if isinstance(fields := form.get("properties"), dict) and key in fields:
        return fields[key]
    return None if "patternProperties" in form else form.get("additionalProperties")


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]
