"""Serialisation of a step's arguments, result and exception, so that a resumed node sees the same ones."""

import dataclasses
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from threading import Lock
from typing import Any

import msgspec
from cachetools import LRUCache, cached
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from agentd.base.text import well_formed
from agentd.base.values import Json, canonical, digest_of, parse_json
from agentd.serve.signature import as_json, resolve_hint


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__qualname__", None) or name_of(getattr(function, "func", type(function))))


def fingerprint(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """A hash of a step's arguments. One that is not data, such as a client, counts only by its type."""
    given = {str(name): _argument(value) for name, value in (*enumerate(args), *kwargs.items())}
    return digest_of(given, 16)


def _argument(value: object) -> Json:
    try:
        return canonical(_comparable(value)).decode()
    except (ValueError, RecursionError):  # It holds itself, or text that is not Unicode.
        return type(value).__qualname__


def _comparable(value: object) -> Json:
    match value:
        case list() | tuple():
            return list(map(_comparable, value))
        case dict():
            return {str(key): _comparable(item) for key, item in value.items()}
        case set() | frozenset():  # Their order differs between processes.
            return sorted(map(_comparable, value), key=canonical)
        case BaseModel():
            return _comparable(dict(value))
        case _ if dataclasses.is_dataclass(type(value)):
            compared = (field.name for field in dataclasses.fields(value) if field.compare)  # type: ignore[arg-type]
            return {name: _comparable(getattr(value, name, None)) for name in compared}
        case _ if hasattr(value, "__next__"):  # Looking would use it up.
            return type(value).__qualname__
    return to_jsonable_python(value, bytes_mode="hex", fallback=lambda other: type(other).__qualname__)


def dump_result(function: Callable[..., Any], value: object) -> Json:
    """A step's result as JSON. Raises `ValueError` unless it would be read back equal."""
    adapter = _adapter(function)
    dumped = as_json(adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, warnings=False))
    if load_result(function, dumped) != value:
        raise ValueError(f"a {type(value).__qualname__} would not come back the same")
    return dumped


def load_result(function: Callable[..., Any], dumped: Json) -> Any:
    """A recorded result, as the function's return type. Raises `ValueError` if it does not fit."""
    return _adapter(function).validate_json(msgspec.json.encode(dumped))


def _adapter(function: Callable[..., Any]) -> TypeAdapter[Any]:
    try:
        if isinstance(function, type):
            return _adapter_of(function)
        return _adapter_of(resolve_hint(function, inspect.signature(function).return_annotation))
    except Exception:  # Then only plain JSON can be recorded.
        return _adapter_of(Any)


@cached(LRUCache(256), key=id, lock=Lock())  # A hint may not be hashable. Its adapter keeps it, and so its id, alive.
def _adapter_of(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)


def dump_error(error: Exception) -> Json:
    """An exception as JSON: its classes, most specific first, and whichever `args` and attributes are plain JSON."""
    args = list(_builtin_base(type(error)).__reduce__(error)[1])  # Unlike `args`, this holds an OSError's file.
    if not _is_plain(args) or (str(error) and not args):
        args = [well_formed(str(error))]
    return {
        "types": [[kind.__module__, kind.__qualname__] for kind in type(error).__mro__],
        "args": as_json(args),
        "attributes": {name: as_json(value) for name, value in vars(error).items() if _is_plain(value)},
    }


def load_error(dumped: Json) -> Exception:
    """Rebuilds a recorded exception, as the most specific of its classes that can be made.

    The class's own `__init__` is not called, since it may take any arguments.
    """
    for module, name in dumped["types"]:
        with suppress(KeyError, AttributeError, TypeError):
            kind: Any = reduce(getattr, name.split("."), sys.modules[module])
            base = _builtin_base(kind)
            error: Exception = base.__new__(kind, *dumped["args"])
            base.__init__(error, *dumped["args"])
            vars(error).update(as_json(dumped["attributes"]))
            return error
    raise AssertionError("every error is an Exception")


def _builtin_base(kind: type) -> Any:
    return next(each for each in kind.__mro__ if each.__module__ == "builtins")


def _is_plain(value: object) -> bool:
    try:
        return bool(parse_json(msgspec.json.encode(value)) == value)
    except (TypeError, ValueError, RecursionError):
        return False
