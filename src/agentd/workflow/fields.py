"""The types that step kinds declare their fields with."""

import re
from collections.abc import Collection, Iterator
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ModelWrapValidatorHandler, PrivateAttr, WithJsonSchema, model_validator

from agentd.base.effects import SecretRef
from agentd.base.schemas import check_schema
from agentd.base.text import clip
from agentd.base.units import parse_duration
from agentd.base.values import Json, as_text
from agentd.config.fields import Data, Section, Word, parsed, text_of, word_of
from agentd.config.origin import plain
from agentd.workflow.cel import DataError, Expression
from agentd.workflow.templates import Scope, Template

NAMES = frozenset({"inputs", "steps", "vars", "run", "config"})
"""What the templates of every step can read."""
_ANY = "string", "number", "boolean", "object", "array", "null"


class Recordable(Section):
    """Settings that a run records, as they were written."""

    _source: dict[str, Json] = PrivateAttr()

    @model_validator(mode="wrap")
    @classmethod
    def _keep_source(cls, data: Json, validate: ModelWrapValidatorHandler[Self]) -> Self:
        validated = validate(data)
        validated._source = plain(data)
        return validated

    @property
    def source(self) -> dict[str, Json]:
        return self._source


def template(*extra: str) -> tuple[object, ...]:
    return parsed(lambda value, _: Template(value, extra), "template", *_ANY)


def expression(*extra: str) -> tuple[object, ...]:
    def parse(value: Json, _: object) -> Expression:
        source = text_of(word_of(value)).strip()
        if source.startswith("{{"):
            raise ValueError("is a CEL expression, so write it without {{ }}.")
        return Expression(source.removeprefix("CEL:"), extra)

    return parsed(parse, "CEL", "string", "boolean")


def _text(value: Json, _: object) -> Template:
    return Template(text_of(word_of(value)))


def _sealed(value: Json, _: object) -> Template:
    return Template(text_of(word_of(value)), secrets=True)


def _duration(value: Json, _: object) -> Template:
    if not (result := Template(value)).holes:
        parse_duration(value)
    return result


def _count(value: Json, _: object) -> Template:
    if not (result := Template(value)).holes and not _is_count(value):
        raise ValueError("must be a whole number from 1 up.")
    return result


def _is_count(value: Json) -> bool:
    return type(value) is int and 0 < value < 2**53


def count_from(template: Template, scope: Scope, field: str) -> int:
    """The value of a `CountTemplate`. Raises `DataError`."""
    if not _is_count(value := template.render(scope)):
        raise DataError(f"{field} must be a whole number from 1 up, and is {clip(as_text(value), 60)!r}")
    return int(value)


def _one_secret(key: Template) -> Template:
    holes = key.holes
    if not (len(holes) == 1 and isinstance(holes[0], SecretRef) and re.fullmatch(r"\{\{[^{}]*\}\}", key.source)):
        raise ValueError("must be {{secret:NAME}} or {{secret-file:PATH}}, and nothing more.")
    return key


def alias_problems(field: str, name: str, taken: Collection[str]) -> Iterator[tuple[str, str]]:
    """What is wrong with a name that a step gives to one of its values."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or name in {*NAMES, *taken}:
        yield field, f"{name!r} is taken, or is not a name. Use letters, digits and _."


def with_contract(task: Template, contract: Template | None, scope: Scope) -> str:
    """A task for an agent, followed by its step's `output_contract`."""
    return task.text(scope) + (f"\n\nWhat the answer must be like: {contract.text(scope)}" if contract else "")


def is_template(value: Json) -> bool:
    return isinstance(value, str) and ("{{" in value or value.startswith("CEL:"))


def checked_schema(schema: Json) -> Json:
    """Raises `ValueError` unless it is a JSON Schema."""
    if not (isinstance(schema, dict) and isinstance(schema.get("$schema", ""), str)):
        raise ValueError("must be a JSON Schema, such as {type: object}.")
    check_schema(schema)
    return schema


def _schema(schema: Json) -> Json:
    checked_schema(_without_templates(schema))
    return schema


def _without_templates(value: Json) -> Json:
    """The part of a schema that can be checked before it is filled in."""
    if isinstance(value, dict):
        return {key: _without_templates(item) for key, item in value.items() if not is_template(item)}
    if isinstance(value, list):
        return [_without_templates(item) for item in value]
    return value


def check_id(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError(f"{name!r} is not an id. Use up to 64 letters, digits, _ and -.")
    return name


Id = Annotated[Word, AfterValidator(check_id)]
Whole = Annotated[int, Field(ge=0, lt=2**53, strict=True)]
AnyTemplate = Annotated[Template, *template()]
TextTemplate = Annotated[Template, *parsed(_text, "text template", "string", "integer")]
SealedTemplate = Annotated[Template, *parsed(_sealed, "text template", "string", "integer", "boolean")]
Key = Annotated[SealedTemplate, AfterValidator(_one_secret)]
CountTemplate = Annotated[Template, *parsed(_count, "integer template", "integer", "string")]
DurationTemplate = Annotated[Template, *parsed(_duration, "duration template", "string", "number")]
Condition = Annotated[Expression, *expression()]
Schema = Annotated[Data, AfterValidator(_schema), WithJsonSchema({"type": "object", "x-type": "JSON Schema"})]
