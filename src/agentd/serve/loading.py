"""Imports a user's module, and finds what it has marked to be served."""

import inspect
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from agentd.base.errors import ConfigError
from agentd.serve.declare import MARK, Marks, Resource
from agentd.serve.service import Offer
from agentd.serve.signature import Signature, Unservable, underlying


@dataclass(frozen=True)
class Function:
    """A served function: what callers see of it, its signature and its code."""

    offer: Offer
    signature: Signature
    code: Callable[..., Any]


@dataclass(frozen=True)
class Module:
    """All that a module serves: its functions by name, and its resources by URI."""

    functions: dict[str, Function]
    resources: dict[str, Resource[Any]]


def load_module(path: Path) -> Module:
    """Imports the file, and collects what it serves. Raises `ConfigError`, with every problem that it finds."""
    functions: dict[str, Function] = {}
    resources: dict[str, Resource[Any]] = {}
    problems = []
    distinct = {id(each): each for each in vars(_import(path)).values()}  # A function may have two names.
    for value in distinct.values():
        try:
            if isinstance(value, Resource):
                _add_resource(resources, value)
            elif isinstance(marks := inspect.getattr_static(value, MARK, None), Marks):
                add_function(functions, value, marks)
        except Unservable as error:
            problems.append(f"{_place(value, path)}: {error}")
    if not (problems or functions or resources):
        problems.append(f"{path}: nothing to serve. Mark a function with @tool, @node or @resource, from agentd.")
    if problems:
        raise ConfigError(*problems)
    return Module(functions, resources)


def _import(path: Path) -> ModuleType:
    if not path.is_file():
        raise ConfigError(f"{path}: no such file.")
    name = _module_name(path)
    spec = spec_from_file_location(name, path.absolute())
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = module_from_spec(spec)
    sys.path.append(str(path.absolute().parent))  # Last, so that a neighbour named `mcp.py` hides nothing of ours.
    try:
        spec.loader.exec_module(module)
    except SyntaxError as error:
        raise syntax_problem(error, _shown(error.filename, path)) from None
    except (Exception, SystemExit) as error:
        if str(error) == "source code string cannot contain null bytes":  # A `SyntaxError` from Python 3.11.4 on.
            raise syntax_problem(SyntaxError(str(error)), str(path)) from None
        folder = str(path.absolute().parent)
        frames = [each for each in traceback.extract_tb(error.__traceback__) if _is_local(each.filename, folder)]
        place = f"{_shown(frames[-1].filename, path)}:{frames[-1].lineno}" if frames else str(path)
        inside = f" in {frames[-1].name}" if frames and frames[-1].name != "<module>" else ""
        advice = f". Install it for {sys.executable}." if isinstance(error, ModuleNotFoundError) else ""
        raise ConfigError(f"{place}: cannot be imported: {type(error).__name__}{inside}: {error}{advice}") from None
    return module


def syntax_problem(error: SyntaxError, file: str) -> ConfigError:
    place = f"{file}:{error.lineno}" if error.lineno else file
    advice = ". Save it as UTF-8." if re.search("null bytes|codec|encoding", error.msg) else ""
    return ConfigError(f"{place}: SyntaxError: {error.msg}{advice}")


def _module_name(path: Path) -> str:
    """The name to import a file under: its stem, unless that hides a module, as a `github.py` would hide `github`."""
    if "." not in path.stem and path.stem not in sys.modules:
        other = find_spec(path.stem)
        if other is None or other.origin == str(path.absolute()):
            return path.stem
    return f"_served_{path.stem.replace('.', '_')}"


def _is_local(file: str, folder: str) -> bool:
    return file.startswith(folder) and "site-packages" not in file.removeprefix(folder) and file != __file__


def add_function(functions: dict[str, Function], code: Callable[..., Any], marks: Marks) -> None:
    name = marks.name or str(getattr(code, "__name__", None) or getattr(underlying(code), "__name__", ""))
    if not re.fullmatch(r"\w[\w.-]{0,127}", name):
        raise Unservable(f"{name!r} is not a name. Use up to 128 letters, digits, _, - and dots.")
    if name in functions:
        raise Unservable(f"another function is already served as {name!r}.")
    if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
        raise Unservable("a generator cannot be served. Return a list.")
    if not isinstance(marks.description, str | None):
        raise Unservable("its description must be text.")
    signature = Signature(code)
    description = inspect.cleandoc(marks.description) if marks.description else signature.description
    offer = Offer(name, description, signature.input_schema, signature.output_schema, marks)
    functions[name] = Function(offer, signature, code)


def _add_resource(resources: dict[str, Resource[Any]], resource: Resource[Any]) -> None:
    if resource.uri in resources:
        raise Unservable(f"another function already publishes {resource.uri}.")
    if not isinstance(resource.description, str | None):
        raise Unservable("its description must be text.")
    for parameter in inspect.signature(resource.__wrapped__).parameters.values():
        if parameter.default is parameter.empty:
            raise Unservable(f"parameter {parameter.name}: a resource is read with no arguments.")
    resources[resource.uri] = resource


def _place(value: Any, path: Path) -> str:
    function = underlying(value)
    code = getattr(function, "__code__", None)
    where = f"{_shown(code.co_filename, path)}:{code.co_firstlineno}" if code else str(path)
    return f"{where}: {getattr(function, '__name__', function)}"


def _shown(file: str | None, path: Path) -> str:
    return str(path) if file in (None, str(path.absolute())) else str(file)
