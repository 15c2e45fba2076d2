"""CEL expressions, behind the one wrapper that knows the library's traps."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import accumulate
from typing import Any

from agentd.base.patterns import lazy_pattern
from agentd.base.redaction import first_marker
from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.workflow.narrowing import Path, narrowed, selection_of

_STRING = r"""(?s:'{3}.*?'{3}|"{3}.*?"{3})|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_USE = lazy_pattern(
    rf"""{_STRING}|//.*|\.\s*\w+"""  # Passed over: no variable is named there.
    rf"""|(?P<name>[A-Za-z_]\w*)(?:\s*\.\s*(?P<field>\w++)(?!\s*\()|\[["'](?P<key>[^"'\\]*)["']\])?"""
)
_SELECTOR = r"""\s*\.\s*(\w++)(?!\s*\()|\[(?:["']([^"'\\]*)["']|([0-9]{1,9}))\]"""
_READ = lazy_pattern(rf"{_STRING}|//.*|\.\s*\w+|(?P<has>has\s*\(\s*)?(?P<name>[A-Za-z_]\w*)(?P<path>(?:{_SELECTOR})*)")
_LIST_BUILDER = lazy_pattern(rf"{_STRING}|//.*|(?P<opening>\.\s*(?:map|filter)\s*\(\s*\w+\s*,)")
_APPENDING = lazy_pattern(
    r"(?:(?P<bare>vars\.\w+)|\(\s*has\((?P<guarded>vars\.\w+)\)\s*\?\s*(?P=guarded)\s*:\s*\[\]\s*\))"
    r"\s*\+\s*(?P<items>\[.*\])",
    re.DOTALL,
)
_BRACKET = lazy_pattern(rf"{_STRING}|//.*|[][]")
_TOLL = " ![0, 0, 0].all(_, true) ? dyn(null) :"
"""The library stops at 10,000 iterations, but `map` and `filter` copy their result for each item, which by then
has taken seconds and a gigabyte. It has no setting for that, so each of their items spends three iterations more.
"""
_ADVICE = {
    "Iteration budget exceeded": "For over 2,000 items, use a map, filter or reduce step",
    "(int64, double)": "Convert with double()",
    "(double, int64)": "Convert with double()",
}
_OUR_MARKERS = ContextVar("our markers", default=frozenset[str]())

Predicate = Callable[[Json], bool]
"""A function of one value, which an expression may call by name."""
_NO_PREDICATES: Mapping[str, Predicate] = {}


class DataError(Exception):
    """A template or expression does not fit the data that it was given."""


@contextmanager
def wary_of(markers: frozenset[str]) -> Iterator[None]:
    """Within it, data that holds one of these markers counts as altered."""
    token = _OUR_MARKERS.set(markers)
    try:
        yield
    finally:
        _OUR_MARKERS.reset(token)


def check_unaltered(value: Json, what: object) -> Json:
    """Returns a value that is about to be computed on. Raises `DataError` if redaction has altered it."""
    if marker := first_marker(value, _OUR_MARKERS.get()):
        raise DataError(
            f"{what} reads data in which a secret was replaced by {marker}, so its result could be wrong. "
            "Read only other fields, or if the secret is an ordinary word, change it"
        )
    return value


class Expression:
    """A CEL expression. `extra` names the variables that it sees beyond those of its step."""

    def __init__(self, source: str, extra: Iterable[str] = ()) -> None:
        self.source = source.strip()
        self.extra = frozenset(extra)
        self.uses: dict[str, set[str | None]] = {}
        """For each name in it, the fields that it reads. `None` stands for the whole value."""
        for use in _USE.finditer(self.source):
            if use["name"]:
                self.uses.setdefault(use["name"], set()).add(use["field"] or use["key"])
        self.paths: set[Path] = {
            (read["name"], *_selected(read)) for read in _READ.finditer(self.source) if read["name"]
        }
        """Each name in it, with the fields that it selects from there."""
        self._selection = selection_of(self.paths)
        self._operands = _operands(self.source)
        self._appending = _appending(self.source, self.extra)

    def check(self, names: Iterable[str], predicates: Iterable[str] = ()) -> None:
        """Raises `ValueError` unless it compiles with these variables and predicates."""
        _compile(self.source, frozenset(self.uses.keys() & {*names, *self.extra}), frozenset(predicates))

    def read_of(self, scope: Mapping[str, Json]) -> dict[str, Json]:
        """The part of the scope that it can read."""
        return {name: narrowed(scope[name], below) for name, below in self._selection.items() if name in scope}

    def evaluate(self, scope: Mapping[str, Json], predicates: Mapping[str, Predicate] = _NO_PREDICATES) -> Json:
        from cel_expr_python import cel

        if self._appending and isinstance(old := _reached(scope, self._appending[0]), list) and old:
            with suppress(DataError):  # The whole expression says better what is wrong.
                return old + self._appending[1].evaluate(scope, predicates)
        # A variable is converted whole, at a cost for each byte, so pass only what is named.
        data = self.read_of(scope)
        if _holds_nul(data):  # The library cuts a string there, so "admin\0x" would equal "admin".
            raise DataError(f"{self}: the data holds a NUL character")
        if _OUR_MARKERS.get():
            self._check_operands(data)
        try:
            functions = [
                cel.Function(name, [kind], False, each) for name, each in predicates.items() for kind in _json_types()
            ]
            program = _compile(self.source, frozenset(data), frozenset(predicates))
            result = program.eval(data=data, functions=functions or None)
            if result.type() != cel.Type.ERROR:  # An error is returned, and would read as a true string.
                return _as_json(result.plain_value())
            problem = str(result.plain_value())
        except (RuntimeError, ValueError, OverflowError) as error:
            problem = str(error)
        advice = next((f". {text}" for sign, text in _ADVICE.items() if sign in problem), "")
        raise DataError(f"{self}: {_tidy(problem)}{advice}")

    def holds(self, scope: Mapping[str, Json], predicates: Mapping[str, Predicate] = _NO_PREDICATES) -> bool:
        if not isinstance(result := self.evaluate(scope, predicates), bool):
            raise DataError(f"{self}: gave {clip(as_text(result), 60)!r}, and not true or false")
        return result

    def _check_operands(self, data: Mapping[str, Json]) -> None:
        for name, path in self._operands:
            if name in data:
                check_unaltered(_reached(data[name], path), self)

    def __str__(self) -> str:
        return f"`{clip(self.source, 120)}`"


@lru_cache(maxsize=4096)
def _compile(source: str, names: frozenset[str], predicates: frozenset[str]) -> Any:
    try:
        return _environment(names, predicates).compile(_LIST_BUILDER.sub(_with_toll, source))
    except RuntimeError as error:
        raise ValueError(f"is not valid CEL: {_tidy(str(error))}.") from None


def _with_toll(found: re.Match[str]) -> str:
    return found[0] + _TOLL if found["opening"] else found[0]


@lru_cache(maxsize=256)
def _environment(names: frozenset[str], predicates: frozenset[str]) -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_math, ext_strings

    extensions = [ext_strings.ExtStrings(), ext_math.ExtMath()]
    functions = [
        cel.FunctionDecl(name, [cel.Overload(f"{name}_{kind.name()}", cel.Type.BOOL, [kind]) for kind in _json_types()])
        for name in predicates
    ]
    return cel.NewEnv(variables=dict.fromkeys(names, cel.Type.DYN), extensions=extensions, functions=functions)


def _json_types() -> list[Any]:
    """A function needs an overload for each, since one that is declared for any type matches none."""
    from cel_expr_python import cel

    return [getattr(cel.Type, name) for name in ("STRING", "LIST", "MAP", "NULL", "INT", "DOUBLE", "BOOL")]


def _tidy(problem: str) -> str:
    line = problem.partition("\n")[0].replace(" (in container '')", "")
    return clip(re.sub(r"^[A-Z_]+: (ERROR: <input>:[-\d]+:[-\d]+: )?| \[[A-Z_]+\]$", "", line), 300)


def _appending(source: str, extra: frozenset[str]) -> tuple[tuple[str, ...], Expression] | None:
    """The two sides of `vars.NAME + [...]`. In a loop, converting all of that list each time would cost its square."""
    if not (found := _APPENDING.fullmatch(source)):
        return None
    depths = list(accumulate({"[": 1, "]": -1}.get(each, 0) for each in _BRACKET.findall(found["items"])))
    if 0 in depths[:-1] or depths[-1]:  # The last bracket does not close the first.
        return None
    return tuple((found["bare"] or found["guarded"]).split(".")), Expression(found["items"], extra)


def _selected(read: re.Match[str]) -> tuple[str, ...]:
    return tuple(map("".join, re.findall(_SELECTOR, read["path"])))


def _operands(source: str) -> set[tuple[str, tuple[str, ...]]]:
    """Each name that an expression computes on, with the fields that it selects from there.

    A lone path only moves data, and `has` reads no value. An expression that looks for a marker is ready for one.
    """
    if _READ.fullmatch(source) or "[redacted:" in source:
        return set()
    return {
        (read["name"], _selected(read))
        for read in _READ.finditer(source)
        if read["name"] and not (read["has"] and source.startswith(")", read.end()))
    }


def _reached(value: Json, path: tuple[str, ...]) -> Json:
    """What lies at the end of the path. Text stops it short, since that may have been JSON until it was redacted."""
    for field in path:
        if isinstance(value, Mapping):
            value = value.get(field)
        elif isinstance(value, list):
            value = value[int(field)] if field.isdecimal() and int(field) < len(value) else None
    return value


def _holds_nul(value: Json) -> bool:
    if isinstance(value, str):
        return "\0" in value
    if isinstance(value, dict):
        return any(map(_holds_nul, value)) or any(map(_holds_nul, value.values()))
    return isinstance(value, list) and any(map(_holds_nul, value))


def _as_json(value: object) -> Json:
    match value:
        case float() if not math.isfinite(value):
            raise ValueError(f"gave {value}, which JSON cannot hold")
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_as_json(item) for item in value]
        case dict():  # The library's own order differs between processes.
            items = {as_text(key): _as_json(item) for key, item in value.items()}
            if len(items) < len(value):
                raise ValueError("gave a map with two keys that are the same as text, which JSON cannot hold")
            return dict(sorted(items.items()))
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case timedelta():
            return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    raise ValueError("gave bytes or a type, which JSON cannot hold")
