"""A quick yes for the commonest check: a value that fits a JSON Schema of only types, properties and items.

It never says no. A value that may not fit, or a schema with any other keyword, is left to `jsonschema`, which takes
longer to load than a short job takes to run.
"""

from agentd.base.values import Json

_TYPE_NAMES: dict[type, tuple[str, ...]] = {
    str: ("string",),
    int: ("integer", "number"),
    float: ("number",),
    bool: ("boolean",),
    dict: ("object",),
    list: ("array",),
    type(None): ("null",),
}
_ANNOTATIONS = {"title", "description", "default", "examples"}
_DRAFTS = "https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#"
"""The keywords here mean the same in both."""


def plainly_fits(schema: Json, value: Json) -> bool:
    if type(schema) is not dict:
        return schema is True
    return type(value) in _TYPE_NAMES and all(_meets(schema, keyword, value) for keyword in schema)


def _meets(schema: dict[str, Json], keyword: str, value: Json) -> bool:
    match keyword, schema[keyword], value:
        case "type", str(name), _:
            return name in _TYPE_NAMES[type(value)]
        case "properties", dict(properties), dict():
            return all(plainly_fits(each, value[name]) for name, each in properties.items() if name in value)
        case "required", list(names), dict():
            return all(type(name) is str and name in value for name in names)
        case "additionalProperties", bool(may_have_more), dict():
            properties = schema.get("properties", {})
            return may_have_more or (type(properties) is dict and value.keys() <= properties.keys())
        case "items", dict(each), list():
            return all(plainly_fits(each, item) for item in value)
        case "enum", list(options), str():
            return value in options
        case "$schema", draft, _:
            return draft in _DRAFTS
    return keyword in _ANNOTATIONS
