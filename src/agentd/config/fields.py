"""The building blocks that settings are declared with."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from agentd.base.errors import ConfigError
from agentd.base.units import parse_duration, parse_size
from agentd.base.values import Json
from agentd.config.origin import Table, origin_of, plain

T = TypeVar("T")


class Section(BaseModel):
    """A group of settings. A field's description is its line in the reference and the JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _note_known_keys(cls, data: Json) -> Json:
        if isinstance(data, Table):
            data.known = [field.alias or name for name, field in cls.model_fields.items()]
        return {} if data is None else data


def setting(default: Any, description: str, **options: Any) -> Any:
    """A field with a default that is written, and documented, as a user would write it."""
    return Field(default, description=description, validate_default=True, **options)


def section() -> Any:
    """A field that holds a section, which is all defaults when it is left out."""
    return Field(default_factory=dict, validate_default=True)


def required(description: str, **options: Any) -> Any:
    return Field(description=description, **options)


def parsed(parse: Callable[..., object], title: str, *types: str) -> tuple[PlainValidator, WithJsonSchema]:
    """Annotations for a scalar that `parse(value, info)` reads, and that the reference calls `title`."""

    def validate(value: Json, info: ValidationInfo) -> object:
        try:
            return parse(value, info)
        except ConfigError as error:
            raise ValueError(str(error)) from None

    schema = {"type": list(types) if len(types) > 1 else types[0], "x-type": title}
    return PlainValidator(validate), WithJsonSchema(schema)


def text_of(value: Json) -> str:
    if not isinstance(value, str):
        raise ValueError("has no value." if value is None else "must be text. Put it in quotes.")
    return value


def word_of(value: Json) -> Json:
    """`8080` and `true` as text, where text is wanted. Not fractions: `1.10` would lose its zero."""
    return str(value).lower() if isinstance(value, int) else value


def resolve_path(value: Json) -> Path:
    """A path, relative to the file that it was written in."""
    folder = origin_of(value).folder or Path.cwd()
    if not text_of(value) or "\0" in value:
        raise ValueError("is not a path.")
    try:
        return folder / Path(str(value)).expanduser()
    except RuntimeError:
        raise ValueError(f"{value} names the home of an unknown user.") from None


class Shorthand:
    """Lets one value stand for a section that has only `key` set."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __get_pydantic_core_schema__(self, source: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._expand, handler(source))

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        return {"anyOf": [handler(core), {"type": ["string", "number"]}]}

    def _expand(self, value: Json) -> Json:
        return {self._key: value} if isinstance(value, str | int | float) else value


def _positive(number: float) -> float:
    if number <= 0:
        raise ValueError("must be more than zero.")
    return number


def _whole(value: Json) -> Json:
    """Pydantic would read `true` as 1, and `50.000` as 50."""
    if isinstance(value, bool | float) or (isinstance(value, str) and "." in value):
        raise ValueError("must be a whole number, in digits alone.")
    return value


def _not_a_flag(value: Json) -> Json:
    if isinstance(value, bool):
        raise ValueError("must be a number.")
    return value


class Rate(NamedTuple):
    """At most `burst` times in each `period` of seconds."""

    burst: int
    period: float


def _rate(value: Json, _: object) -> Rate:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,8}) ?/ ?(.+)", str(value).strip())):
        raise ValueError(f"{value!r} is not a rate. Write it like 8/2s.")
    return Rate(int(match[1]), parse_duration(match[2] if match[2][0].isdigit() else f"1{match[2]}"))


def _listed(value: Json) -> Json:
    return value if value is None or isinstance(value, list | tuple) else [value]


class OrSingle:
    """Tells the JSON Schema that a single value may stand for a list."""

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        schema = handler(core)
        return {"anyOf": [schema, schema["items"]]}


Duration = Annotated[float, *parsed(lambda value, _: parse_duration(value), "duration", "string", "number")]
Timeout = Annotated[float, *parsed(lambda value, _: _positive(parse_duration(value)), "duration", "string", "number")]
Size = Annotated[int, *parsed(lambda value, _: parse_size(value), "size", "string", "integer")]
FilePath = Annotated[Path, *parsed(lambda value, _: resolve_path(value), "path", "string")]
RateField = Annotated[Rate, *parsed(_rate, "rate", "string")]
Count = Annotated[int, Field(gt=0, lt=2**53), BeforeValidator(_whole)]
CountFromZero = Annotated[int, Field(ge=0, lt=2**53), BeforeValidator(_whole)]
Amount = Annotated[float, Field(ge=0, le=10**12), BeforeValidator(_not_a_flag)]
Cost = Annotated[Amount, AfterValidator(_positive)]
Word = Annotated[
    str, BeforeValidator(word_of), WithJsonSchema({"type": ["string", "integer", "boolean"], "x-type": "text"})
]
Data = Annotated[Json, BeforeValidator(plain)]
Many = Annotated[tuple[T, ...], BeforeValidator(_listed), OrSingle()]
"""A list, for which a single value may stand."""
