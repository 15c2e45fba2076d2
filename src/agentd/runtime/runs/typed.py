"""Reading what a person typed as a value. Words stay as typed, unless a schema says otherwise."""

import re
from contextlib import suppress

from agentd.base.patterns import lazy_pattern
from agentd.base.schemas import violations
from agentd.base.values import Json, parse_json

_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_NO_WITH_REASON = lazy_pattern(r"(?:no|n|nope)(?:[\s,.!:;]+(.*))?", re.IGNORECASE | re.DOTALL)
_OTHER_REFUSAL = lazy_pattern(
    r"(?:don['\u2019]?t|do not|stop|cancel|reject|decline|deny)(?:[\s,.!:;]|$)", re.IGNORECASE
)
_SHARED_WITH_FIELDS = "$schema", "$defs", "definitions"


def yes_or_no(text: str) -> bool | None:
    """`None` unless the text is a yes or a no, with nothing else said."""
    return _BOOLEANS.get(text.strip().lower().rstrip(".!"))


def refusal_in(text: str) -> str | None:
    """The reason, which may be empty, if the text begins by refusing. `None` does not mean that it agrees."""
    text = text.strip()
    if yes_or_no(text) is False:
        return ""
    if no := _NO_WITH_REASON.fullmatch(text):
        return no[1] or ""
    return text if _OTHER_REFUSAL.match(text) else None


def read_value(text: str, schema: Json) -> Json:
    """The text itself if it fits the schema. Or else the JSON, or the yes or no, that it spells, if that fits.

    If nothing fits, it is the reading that the schema was after, so that the error is about that one.
    """
    if not schema:
        return text
    readings: list[Json] = [text]
    with suppress(ValueError):
        readings.append(parse_json(text))
    if (boolean := yes_or_no(text)) is not None:
        readings.append(boolean)
    for reading in readings:
        if not violations(schema, reading):
            return reading
    return text if allows_text(schema) else readings[-1]


def read_fields(fields: dict[str, str], schema: Json) -> dict[str, Json]:
    """Reads each field of a form, or each input of a workflow, by its own part of the schema."""
    return {name: _read_field(text, field_schema(schema, name)) for name, text in fields.items()}


def _read_field(text: str, schema: Json) -> Json:
    if not schema and text.startswith(("[", "{")):  # Brackets are how a person writes a list or a map.
        with suppress(ValueError):
            return parse_json(text)
    return read_value(text, schema)


def allows_text(schema: Json) -> bool:
    """Whether the schema's `type` leaves room for a string."""
    types = schema.get("type", "string")
    return "string" in (types if isinstance(types, list) else [types])


def properties_of(schema: Json) -> dict[str, Json]:
    """The schema of each field that it names. A server's form may be malformed."""
    properties = schema.get("properties") if schema else None
    if not isinstance(properties, dict):
        return {}
    return {name: field if isinstance(field, dict) else {} for name, field in properties.items()}


def field_schema(schema: Json, name: str) -> dict[str, Json]:
    """What one field must fit, with the definitions that it may refer to. Empty if anything will do."""
    if not schema:
        return {}
    field = properties_of(schema).get(name, schema.get("additionalProperties"))
    if not (field and isinstance(field, dict)):
        return {}
    return {key: schema[key] for key in _SHARED_WITH_FIELDS if key in schema} | field
