"""Derives JSON Schemas from a function's type hints and docstring, and validates its arguments and result."""

import inspect
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Optional, Union, get_args, get_origin, get_type_hints

import docstring_parser
import msgspec
from pydantic import BaseModel, Field, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from agentd.base.errors import suggest
from agentd.base.text import clip, well_formed
from agentd.base.values import Json, parse_json
from agentd.serve.service import BadRequest, BadResult

_EXACT_FLOATS = 2**53
_MOST_PROBLEMS = 5

# The ways in which a docstring describes parameters.
_AT_PARAM = re.compile(r"^[ \t]*@param[ \t]+(\w+)[ \t]*[-:]?[ \t]*(.*(?:\n[ \t]+[^@\s].*)*)\n?", re.MULTILINE)
_GOOGLE = r"^(?:Args|Arguments|Parameters|Params):[ \t]*(?:\n+[ \t]+.*)+\n?"
_SPHINX = r"^:(?:param|type) .*(?:\n[ \t]+.*)*\n?"
_NUMPY = r"^Parameters\n-+(?:\n+(?:\w+(?:[ \t]*:.+)?$(?!\n-)|[ \t]+.*))+\n?"
_PARAMETERS = re.compile(f"{_GOOGLE}|{_SPHINX}|{_NUMPY}", re.MULTILINE)


class Unservable(Exception):
    """A function cannot be served. The message says why, and names the parameter if one is at fault."""


class _Untitled(GenerateJsonSchema):
    """A schema generator that gives fields no titles. One that repeats the name only costs a model tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function inside any decorators and partials."""
    function = inspect.unwrap(function)
    return underlying(function.func) if isinstance(function, partial) else function


def resolve_hint(function: Callable[..., Any], annotation: object) -> Any:
    """One of a function's hints, resolved alone so that an error can name it. `Any` if there is none."""
    if annotation is inspect.Signature.empty:
        return Any
    function = underlying(function)
    scope = getattr(function, "__globals__", None) or vars(sys.modules[function.__module__])
    holder: Any = SimpleNamespace(__annotations__={"hint": annotation})
    return get_type_hints(holder, scope, include_extras=True)["hint"]


class Signature:
    """A served function's description and schemas, with the conversion of its arguments and result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        """Raises `Unservable`."""
        signature = inspect.signature(function)
        self._parameters = list(signature.parameters.values())
        self.description, notes = _documentation(inspect.getdoc(underlying(function)) or "")
        self._arguments = _model([_field(function, each, notes.get(each.name)) for each in self._parameters])
        self.input_schema = _schema(self._arguments)
        with _blaming("the return type"):
            self._result: TypeAdapter[Any] = TypeAdapter(resolve_hint(function, signature.return_annotation))
            self.output_schema = self._result.json_schema(mode="serialization", schema_generator=_Untitled) or None

    def bind(self, arguments: dict[str, Json]) -> tuple[list[Any], dict[str, Any]]:
        """Validates JSON arguments, and returns the `args` and `kwargs` to call with. Raises `BadRequest`."""
        if unknown := [name for name in arguments if name not in self.input_schema["properties"]]:
            advice = suggest(unknown[0], self.input_schema["properties"])
            raise BadRequest(f"bad arguments: no parameter is named {clip(unknown[0], 100)!r}. {advice}")
        try:
            checked = self._check(arguments)
        except Exception as error:  # A validator is the user's code, and may raise anything.
            raise BadRequest(f"bad arguments: {problems_of(error)}") from None
        args, kwargs = [], {}
        for parameter, (_, value) in zip(self._parameters, checked, strict=True):
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
            elif parameter.name in arguments or not _has_plain_default(parameter):
                kwargs[parameter.name] = value
        return args, kwargs

    def dump(self, value: object) -> Json:
        """Validates a return value, and returns it as JSON. Raises `BadResult`."""
        try:
            return as_json(self._result.dump_python(self._result.validate_python(value), mode="json", by_alias=True))
        except ValidationError as error:
            raise BadResult(f"it ran, but its result does not fit its return type: {problems_of(error)}") from None
        except Exception as error:
            raise BadResult(f"it ran, but its result is not JSON: {problems_of(error)}") from None

    def _check(self, arguments: dict[str, Json]) -> BaseModel:
        """Validates the arguments strictly, as sent. Only those that fail are coerced, and tried again."""
        try:
            return self._arguments.model_validate_json(msgspec.json.encode(arguments), strict=True)
        except ValidationError as error:
            misfits = {str(each["loc"][0]) for each in error.errors()} & arguments.keys()
        reread = arguments | {name: self._reread(name, arguments[name]) for name in misfits}
        return self._arguments.model_validate_json(msgspec.json.encode(reread), strict=True)

    def _reread(self, name: str, value: Json) -> Json:
        """Coerces an argument. Models send an object as a string of JSON, and JavaScript's 3 may arrive as 3.0."""
        if isinstance(value, str) and not self._takes_text(self.input_schema["properties"][name]):
            with suppress(ValueError):
                value = parse_json(value)
        return _whole_numbers(value)

    def _takes_text(self, schema: Json) -> bool:
        if "$ref" in schema:
            schema = self.input_schema["$defs"][schema["$ref"].rpartition("/")[2]]
        return schema.get("type") == "string" or any(map(self._takes_text, schema.get("anyOf", ())))


def as_json(value: object) -> Json:
    """The value as plain JSON data. Raises `ValueError`."""
    return parse_json(msgspec.json.encode(to_jsonable_python(value)))


def _documentation(docstring: str) -> tuple[str, dict[str, str]]:
    """Splits a docstring into the function's description and one for each parameter.

    Only the parameters are taken out of the description, since a model needs the warnings and examples too.
    """
    notes = dict(_AT_PARAM.findall(docstring))
    docstring = _AT_PARAM.sub("", docstring)
    for section in _PARAMETERS.findall(docstring):
        notes |= {each.arg_name: each.description for each in docstring_parser.parse(f".\n\n{section}").params}
    description = re.sub(r"\n{3,}", "\n\n", _PARAMETERS.sub("", docstring)).strip()
    return description, {name: " ".join(note.split()) for name, note in notes.items() if note}


def _field(function: Callable[..., Any], parameter: inspect.Parameter, note: str | None) -> Any:
    name = parameter.name
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise Unservable(f"parameter {name}: a schema needs each argument named, so it cannot take * or **.")
    with _blaming(f"parameter {name}"):
        declared = resolve_hint(function, parameter.annotation)
        if _is_implicitly_optional(declared, parameter.default):
            note = note or FieldInfo.from_annotation(declared).description
            declared = Optional[declared]  # noqa: UP045  # Not every hint has the | operator.
        described = Field(alias=name, description=note) if note else Field(alias=name)
        hint = Annotated[declared, described]  # type: ignore[valid-type]
        field = hint if parameter.default is parameter.empty else (hint, parameter.default)
        _schema(_model([field]))
    return field


def _is_implicitly_optional(hint: Any, default: object) -> bool:
    """Whether it is written like `limit: int = None`, which means `int | None`."""
    if (default.default if isinstance(default, FieldInfo) else default) is not None:
        return False
    bare = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    return bare is not Any and not (get_origin(bare) in (Union, UnionType) and NoneType in get_args(bare))


def _has_plain_default(parameter: inspect.Parameter) -> bool:
    return parameter.default is not parameter.empty and not isinstance(parameter.default, FieldInfo)


def _model(fields: list[Any]) -> type[BaseModel]:
    """A model of the arguments. Its fields are numbered, since a parameter's name may clash with pydantic's own."""
    numbered = {f"p{place}": field for place, field in enumerate(fields)}
    model: type[BaseModel] = create_model("arguments", **numbered)
    return model


def _schema(model: type[BaseModel]) -> dict[str, Json]:
    with warnings.catch_warnings(action="ignore"):  # A default that is not JSON is only left out.
        schema = model.model_json_schema(schema_generator=_Untitled)
    del schema["title"]
    return schema | {"additionalProperties": False}


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Evaluating a hint runs the user's code.
        cause = re.split(r"\. Set `|\n", str(error))[0].rstrip(".")
        raise Unservable(f"{label}: its hint cannot become a JSON Schema: {clip(cause, 200)}.") from None


def _whole_numbers(value: Json) -> Json:
    match value:
        case float() if value.is_integer() and abs(value) < _EXACT_FLOATS:
            return int(value)
        case list():
            return list(map(_whole_numbers, value))
        case dict():
            return {key: _whole_numbers(item) for key, item in value.items()}
    return value


def problems_of(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return well_formed(f"{type(error).__name__}: {error}")
    found = error.errors(include_url=False)[:_MOST_PROBLEMS]
    return "; ".join(
        f"{clip('.'.join(map(str, each['loc'])), 100)}: {each['msg']}".removeprefix(": ") for each in found
    )
