"""Checking values against JSON Schemas that came from outside. `jsonschema` is slow to load, so it waits."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

import msgspec

from agentd.base.cpu import cpu_limit
from agentd.base.plain_schemas import plainly_fits
from agentd.base.text import clip
from agentd.base.values import Json

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_MOST_PROBLEMS = 5


def violations(schema: Json, value: Json, cpu_seconds: float = 10) -> str | None:
    """What is wrong with the value, in words that a model can act on.

    A `pattern` or nested `$ref`s can take for ever, so the check gets only `cpu_seconds`.
    """
    try:
        with cpu_limit(cpu_seconds):
            if plainly_fits(schema, value):
                return None
        validator = _validator(msgspec.json.encode(schema))
        with cpu_limit(cpu_seconds):
            errors = list(islice(validator.iter_errors(value), _MOST_PROBLEMS))
    except Exception as error:  # A broken schema can raise nearly anything.
        return f"its schema cannot be used: {clip(str(error), 200) or type(error).__name__}"
    places = (error.json_path.removeprefix("$").removeprefix(".") for error in errors)
    messages = (_shorten(error.message) for error in errors)
    return "; ".join(f"{at}: {text}" if at else text for at, text in zip(places, messages, strict=True)) or None


def check_schema(schema: Json) -> None:
    """Raises `ValueError` unless this is a JSON Schema."""
    from jsonschema import SchemaError

    try:
        _draft(schema).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"is not a JSON Schema: at {error.json_path}, {_shorten(error.message)}.") from None


@lru_cache(maxsize=256)
def _validator(encoded: bytes) -> "Validator":
    import referencing
    from jsonschema.validators import extend

    schema = msgspec.json.decode(encoded)
    draft = _draft(schema)

    def pattern(*arguments: Any) -> Iterator[Any]:
        with suppress(re.error):  # Such as JavaScript's `\p{L}`. Better unchecked than never accepted.
            yield from draft.VALIDATORS["pattern"](*arguments)

    lenient = cast("type[Validator]", extend(draft, {"pattern": pattern}))  # type: ignore[no-untyped-call]
    # An empty registry, or a `$ref` would be fetched from the network or the disk.
    return lenient(schema, registry=referencing.Registry())


def _draft(schema: Json) -> "type[Validator]":
    from jsonschema.validators import Draft202012Validator, validator_for

    return validator_for(schema, Draft202012Validator)


def _shorten(message: str) -> str:
    """A message starts with the value, which may be huge, and ends with the point."""
    return message if len(message) <= 300 else f"{message[:100]}…{message[-200:]}"
