"""Validating raw settings, and saying of each problem where it was written."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from agentd.base.values import Json
from agentd.config.fields import Section
from agentd.config.origin import Origin, Table, Text
from agentd.config.secrets import Vault
from agentd.config.synonyms import suggest_word

S = TypeVar("S", bound=Section)
Location = Sequence[str | int]
Problem = tuple[Location, str]

_MESSAGES = {
    "string_type": "must be text. Put it in quotes.",
    "bool_parsing": "must be true or false.",
    "bool_type": "must be true or false.",
    "int_parsing": "must be a whole number.",
    "int_from_float": "must be a whole number.",
    "int_type": "must be a whole number.",
    "dict_type": "must be a mapping of keys to values.",
    "model_type": "must be a mapping of keys to values.",
    "tuple_type": "must be a list.",
    "too_short": "must not be empty.",
}


def validate(model: type[S], raw: Table, vault: Vault, problems: list[str]) -> tuple[S, set[str]]:
    """Adds to `problems`, and returns the settings with the names of the top-level keys that were wrong.

    Those keys are left at their defaults, so that checks across the others can still be made.
    """
    broken: set[str] = set()
    while True:
        try:
            sound = {key: value for key, value in raw.items() if key not in broken} if broken else raw
            return model.model_validate(sound, context=vault), broken
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        if not broken:  # Later errors come only from reading a pipe for the second time.
            problems += describe(raw, errors)
        broken |= {str(error["loc"][0]) for error in errors}


def describe(raw: Json, errors: Sequence[ErrorDetails]) -> list[str]:
    found = [_describe(raw, error) for error in errors]
    return [problem for _, problem in sorted(found, key=lambda each: (each[0].source, each[0].line or 0))]


def problem_at(raw: Json, location: Location, message: str) -> str:
    origin, path, _ = _locate(raw, location)
    return origin.problem(f"{path}: {message}" if path else message)


def _describe(raw: Json, error: ErrorDetails) -> tuple[Origin, str]:
    location, kind = error["loc"], error["type"]
    if kind == "extra_forbidden":
        table = _locate(raw, location[:-1])[2]
        message = f"unknown key. {suggest_word(str(location[-1]), getattr(table, 'known', ()))}"
    elif kind == "value_error":
        message = error["msg"].removeprefix("Value error, ")
    elif kind == "missing":
        location, message = location[:-1], f"{location[-1]} is required."
    elif error["input"] is None:
        message = "has no value."
    else:
        message = _MESSAGES.get(kind) or error["msg"].replace("Input should", "must") + "."
    return _locate(raw, location)[0], problem_at(raw, location, message)


def _locate(raw: Json, location: Location) -> tuple[Origin, str, Json]:
    """Follows a location as far as it was written, passing over parts that only validation added."""
    origin, path, value = Origin(), "", raw
    for part in location:
        if isinstance(value, dict) and part in value:
            origin = value.origins[str(part)] if isinstance(value, Table) else origin
            path, value = origin.written or f"{path}.{part}", value[part]
        elif isinstance(value, list) and isinstance(part, int) and part < len(value):
            path, value = f"{path}[{part}]", value[part]
            origin = value.origin if isinstance(value, Text | Table) else origin
    return origin, path.removeprefix("."), value
