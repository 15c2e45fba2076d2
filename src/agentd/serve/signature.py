"""A function's type hints and docstring, as schemas, and the checking of what goes in and comes out."""

import inspect
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
import msgspec
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from agentd.base.text import clip
from agentd.base.values import Json, parse_json
from agentd.serve.service import BadRequest, CallFailed

_AT_PARAM = re.compile(r"^[ \t]*@param[ \t]+(\w+)[ \t]*[-:]?[ \t]*(.*)\n?", re.MULTILINE)
_MOST_PROBLEMS = 5


class Unservable(Exception):
    """Why a function cannot be served, naming the parameter if one is at fault."""


class _Untitled(GenerateJsonSchema):
    """A title that repeats the name only costs a model tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def hint_of(function: Callable[..., Any], name: str) -> Any:
    """One hint, resolved alone so that an error can name it. `Any` if there is none."""
    function = inspect.unwrap(function)
    if name not in (hints := getattr(function, "__annotations__", {})):
        return Any
    holder: Any = SimpleNamespace(__annotations__={name: hints[name]})
    return get_type_hints(holder, getattr(function, "__globals__", {}), include_extras=True)[name]


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        """Raises `Unservable`."""
        self._parameters = list(inspect.signature(function).parameters.values())
        self.description, notes = _documentation(inspect.getdoc(function) or "")
        # Fields are numbered, since a parameter may be named as pydantic's own attributes are.
        fields: dict[str, Any] = {
            f"p{place}": _field(function, parameter, notes.get(parameter.name))
            for place, parameter in enumerate(self._parameters)
        }
        self._arguments = create_model("arguments", __config__=ConfigDict(extra="forbid"), **fields)
        with warnings.catch_warnings(action="ignore"):  # A default that is not JSON is only left out.
            self.input_schema = self._arguments.model_json_schema(schema_generator=_Untitled)
        del self.input_schema["title"]
        self._result, schema = _adapt(function, "return", "the return type")
        self.output_schema: dict[str, Json] | None = schema or None

    def bind(self, arguments: dict[str, Json]) -> tuple[list[Any], dict[str, Any]]:
        """Arguments are checked as sent. Only those that do not fit are read in another way."""
        try:
            checked = self._arguments.model_validate_json(msgspec.json.encode(arguments), strict=True)
        except ValidationError as first:
            misfits = {error["loc"][0] for error in first.errors() if error["loc"]}
            reread = {name: _reread(value) if name in misfits else value for name, value in arguments.items()}
            try:
                checked = self._arguments.model_validate_json(msgspec.json.encode(reread), strict=True)
            except ValidationError as error:
                raise BadRequest(f"bad arguments: {_problems(error)}") from None
        args, kwargs = [], {}
        for parameter, (_, value) in zip(self._parameters, checked, strict=True):
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
            elif parameter.name in arguments or isinstance(parameter.default, FieldInfo):
                kwargs[parameter.name] = value
        return args, kwargs

    def dump(self, value: object) -> Json:
        try:
            return self._result.dump_python(self._result.validate_python(value), mode="json", by_alias=True)
        except ValidationError as error:
            raise CallFailed(f"it ran, but its result does not fit its return type: {_problems(error)}") from None
        except ValueError as error:
            raise CallFailed(f"it ran, but its result is not JSON: {error}") from None


def as_json(value: object) -> Json:
    """Raises `ValueError`."""
    return parse_json(msgspec.json.encode(to_jsonable_python(value)))


def _field(function: Callable[..., Any], parameter: inspect.Parameter, note: str | None) -> tuple[Any, Any]:
    name = parameter.name
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise Unservable(f"parameter {name}: a schema needs each argument named, so it cannot take * or **.")
    _adapt(function, name, f"parameter {name}")
    described = Field(alias=name, description=note) if note else Field(alias=name)
    return Annotated[
        hint_of(function, name), described
    ], ... if parameter.default is parameter.empty else parameter.default


def _adapt(function: Callable[..., Any], name: str, label: str) -> tuple[TypeAdapter[Any], dict[str, Json]]:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(hint_of(function, name))
        mode: Any = "serialization" if name == "return" else "validation"
        return adapter, adapter.json_schema(mode=mode, schema_generator=_Untitled)
    except Exception as error:  # Evaluating a hint runs the user's code.
        cause = re.split(r"\. Set `|\n", str(error))[0].rstrip(".")
        raise Unservable(f"{label}: its hint cannot become a JSON Schema: {clip(cause, 200)}.") from None


def _documentation(docstring: str) -> tuple[str, dict[str, str]]:
    parsed = docstring_parser.parse(_AT_PARAM.sub("", docstring))
    notes = {each.arg_name: " ".join((each.description or "").split()) for each in parsed.params}
    return (parsed.description or "").strip(), notes | dict(_AT_PARAM.findall(docstring))


def _reread(value: Json) -> Json:
    """Models send an object as a string of JSON, and JavaScript's 3 may arrive as 3.0."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = parse_json(value)
    return _whole_numbers(value)


def _whole_numbers(value: Json) -> Json:
    match value:
        case float() if value.is_integer():
            return int(value)
        case list():
            return list(map(_whole_numbers, value))
        case dict():
            return {key: _whole_numbers(item) for key, item in value.items()}
    return value


def _problems(error: ValidationError) -> str:
    found = error.errors(include_url=False)[:_MOST_PROBLEMS]
    return "; ".join(
        f"{clip('.'.join(map(str, each['loc'])), 100)}: {each['msg']}".removeprefix(": ") for each in found
    )
