"""Recording what a step was given, returned or raised, so that a resumed node sees the same."""

import hashlib
import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

import msgspec
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from agentd.base.values import Json, canonical
from agentd.serve.signature import as_json, hint_of


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__qualname__", None) or name_of(getattr(function, "func", type(function))))


def fingerprint(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Of a step's arguments. One that is not data, such as a client, counts only by its type."""
    return hashlib.sha256(canonical(_comparable([args, kwargs]))).hexdigest()[:16]


def _comparable(value: object) -> Json:
    match value:
        case list() | tuple():
            return list(map(_comparable, value))
        case dict():
            return {str(key): _comparable(item) for key, item in value.items()}
        case set() | frozenset():  # Their order differs between processes.
            return sorted(map(_comparable, value), key=canonical)
        case _ if hasattr(value, "__next__"):  # Looking would use it up.
            return type(value).__qualname__
    return to_jsonable_python(value, bytes_mode="hex", fallback=lambda other: type(other).__qualname__)


def dump_result(function: Callable[..., Any], value: object) -> Json:
    """Raises `ValueError` unless the value would come back equal."""
    adapter = _adapter(function)
    dumped = as_json(adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, warnings=False))
    if load_result(function, dumped) != value:
        raise ValueError(f"a {type(value).__qualname__} would not come back the same")
    return dumped


def load_result(function: Callable[..., Any], dumped: Json) -> Any:
    """Raises `ValueError`."""
    return _adapter(function).validate_json(msgspec.json.encode(dumped))


def _adapter(function: Callable[..., Any]) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(function if isinstance(function, type) else hint_of(function, "return"))
    except Exception:  # Then only plain JSON can be recorded.
        return TypeAdapter(Any)


def dump_error(error: Exception) -> Json:
    kind = type(error)
    try:
        args = as_json(error.args)
    except ValueError:
        args = [str(error)]
    return {"module": kind.__module__, "name": kind.__qualname__, "args": args}


def load_error(dumped: Json) -> Exception:
    """The same type with the same `args`, so that the same `except` catches it. Other attributes are lost."""
    kind: Any = reduce(
        lambda scope, name: getattr(scope, name, None), dumped["name"].split("."), sys.modules.get(dumped["module"])
    )
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        kind = RuntimeError
    try:
        error: Exception = kind(*dumped["args"])
    except Exception:
        error = Exception.__new__(kind)
    error.args = tuple(dumped["args"])
    return error
