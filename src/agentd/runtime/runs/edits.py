"""Applying what a person typed to the fields of a call or a draft."""

from copy import deepcopy

from agentd.base.errors import suggest
from agentd.base.fields import Field, Path, parts_of
from agentd.base.text import clip
from agentd.base.values import Json, check_depth, parse_json
from agentd.runtime.access import Denied
from agentd.runtime.runs.typed import field_schema, properties_of, read_value


def edited(value: Json, typed: dict[str, str], schema: Json) -> Json:
    """The value with each named field set from its text. Raises `Denied`.

    A field that it lacks can be added only if the schema names it. So a misspelt name never approves the original.
    """
    known = {each.name: each for each in parts_of(value) if each.path or not isinstance(value, dict)}
    absent = [Field((key,), None) for key in properties_of(schema)] if isinstance(value, dict) else []
    known = {each.name: each for each in absent} | known
    for name in typed:
        if name not in known:
            raise Denied(f"there is no field {clip(name, 100)!r}. {suggest(name, known)}".strip())
    paths = {known[name].path for name in typed}
    result = deepcopy(value)
    for name, text in typed.items():
        field = known[name]
        if any(field.path[:length] in paths for length in range(len(field.path))):
            raise Denied(f"{name} is part of another field that is being set. Set only one of them")
        result = _with(result, field.path, _read(field, text, schema))
    try:
        check_depth(result)
    except ValueError as error:
        raise Denied(f"the correction cannot be used: {error}") from None
    return result


def _read(field: Field, text: str, schema: Json) -> Json:
    """Text stays text, and anything else is read as JSON, unless the field's schema wants it otherwise."""
    own = field_schema(schema, str(field.path[0])) if len(field.path) == 1 else {}
    if field.value is None or isinstance(field.value, str):
        return read_value(text, own)
    try:
        return parse_json(text)
    except ValueError:
        if own:
            return read_value(text, own)
        raise Denied(f"{field.name} is not text, so write it as JSON, like {clip(field.text, 60)}") from None


def _with(value: Json, path: Path, part: Json) -> Json:
    """Sets a part in place, and gives the whole."""
    if not path:
        return part
    container = value
    for key in path[:-1]:
        container = container[key]
    container[path[-1]] = part
    return value
