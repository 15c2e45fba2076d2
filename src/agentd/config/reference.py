"""Reference tables in Markdown, made from a settings model's JSON Schema."""

from collections.abc import Iterator

from agentd.base.values import Json, as_text

_TYPES = {"string": "text", "object": "map"}


def table(schema: Json, definitions: Json, prefix: str = "") -> str:
    lines = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for row in _rows(schema, definitions, prefix):
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |")
    return "\n".join(lines)


def _rows(schema: Json, definitions: Json, prefix: str) -> Iterator[tuple[str, str, str, str]]:
    for name, field in schema.get("properties", {}).items():
        shape = _resolve(field, definitions)
        if "description" in field:
            default = field.get("default")
            shown = "" if default in (None, "", [], {}) else f"`{as_text(default)}`"
            needed = name in schema.get("required", ())
            yield (
                f"`{prefix}{name}`",
                _type(shape, definitions),
                "required" if needed else shown,
                field["description"],
            )
        if "items" in shape:
            yield from _rows(_resolve(shape["items"], definitions), definitions, f"{prefix}{name}[].")
        elif isinstance(shape.get("additionalProperties"), dict):
            yield from _rows(_resolve(shape["additionalProperties"], definitions), definitions, f"{prefix}{name}.*.")
        else:
            yield from _rows(shape, definitions, f"{prefix}{name}.")


def _resolve(field: Json, definitions: Json) -> Json:
    """The first form that a field takes."""
    while "anyOf" in field or "$ref" in field:
        field = field["anyOf"][0] if "anyOf" in field else definitions[field["$ref"].rpartition("/")[2]]
    return field


def _type(shape: Json, definitions: Json) -> str:
    if choices := shape.get("enum") or ("const" in shape and [shape["const"]]):
        return ", ".join(dict.fromkeys(f"`{choice}`" for choice in choices))
    if "items" in shape:
        return f"list of {_type(_resolve(shape['items'], definitions), definitions)}"
    return str(shape.get("x-type") or _TYPES.get(kind := shape.get("type", "any"), kind))
