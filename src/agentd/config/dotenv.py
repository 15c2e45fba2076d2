"""Dotenv files, with their variables expanded. A bad line is an error, and no error quotes a value."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from dotenv.parser import parse_stream

from agentd.base.errors import ConfigError
from agentd.config.files import CURLY, MAX_FILE, folder_of, read_file
from agentd.config.origin import Origin, Text

_NONE: Mapping[str, str] = MappingProxyType({})
_KEEP = "put the value in single quotes to keep it as typed."
_REFERENCE = re.compile(
    r"""
    (?P<escaped> \\\$ )
    | \$\{ (?P<name>[A-Za-z_][\w.]*+) (?: (?P<operator>:?[-+?]) (?P<word>(?:[^{}]|\{[^{}]*+\})*+) )? \}
    | (?P<unreadable> \$\{[A-Za-z_] )
    | \$ (?P<bare>[A-Z][A-Z0-9_]++) (?!\w)
    """,
    re.VERBOSE,
)


def read_dotenv(
    path: Path, *, defaults: Mapping[str, str] = _NONE, overrides: Mapping[str, str] = _NONE
) -> dict[str, Text]:
    """The variables that the file sets, less those in `overrides`.

    `${NAME}` is looked up in `overrides`, then in the lines above it, and then in `defaults`.
    """
    variables: dict[str, Text] = {}
    known = {**defaults, **overrides}
    problems = []
    room = MAX_FILE
    for key, value, (source, line), error in parse_stream(io.StringIO(read_file(path))):
        blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
        origin = Origin(str(path), line + blank_lines, folder_of(path))
        if key is None and not error:
            continue
        if key is None or value is None or not re.fullmatch(r"[\w.-]+", key):
            problems.append(origin.problem("is not NAME=VALUE. Check its name, its = and its quotes."))
        elif value.startswith(CURLY):
            problems.append(origin.problem(f"{key} has curly quotes. Use straight ones."))
        elif key not in overrides:
            is_single_quoted = source.partition("=")[2].lstrip().startswith("'")
            try:
                if not is_single_quoted:
                    value = _expand(value, known, room)
                os.fsencode(key + value)  # As it will be, to go into an environment.
            except UnicodeEncodeError:
                problems.append(origin.problem(f"{key} has a character that the locale lacks. Set PYTHONUTF8=1."))
            except ValueError as failure:
                problems.append(origin.problem(f"{key} {failure}"))
            known[key] = variables[key] = Text(value, origin)
            room -= len(value)
    if problems:
        raise ConfigError(*problems)
    return variables


def _expand(text: str, known: Mapping[str, str], room: int) -> str:
    """Raises `ValueError`, also as soon as more than `room` characters have been filled in."""

    def fill(match: re.Match[str]) -> str:
        nonlocal room
        if match["bare"] and match["bare"] not in known:  # It is more likely a part of a password.
            return match[0]
        if match["escaped"]:
            return "$"
        if match["unreadable"]:
            raise ValueError(f"has a ${{ that is not ${{NAME}} or ${{NAME:-default}}. Correct it, or {_KEEP}")
        value = _value_of(match, known, room)
        room -= len(value)
        if room < 0:
            raise ValueError("takes the file over the limit of 10 MiB, once it is expanded.")
        return value

    return _REFERENCE.sub(fill, text)


def _value_of(reference: re.Match[str], known: Mapping[str, str], room: int) -> str:
    """The operators mean what they do in a shell: `-` gives a default, `+` a replacement, and `?` an error."""
    name, operator = reference["name"] or reference["bare"], reference["operator"] or ""
    is_set = bool(known.get(name)) if operator.startswith(":") else name in known
    if operator.endswith("+"):
        return _expand(reference["word"], known, room) if is_set else ""
    if is_set:
        return known[name]
    if operator.endswith("-"):
        return _expand(reference["word"], known, room)
    raise ValueError(f"needs {name}, which is not set. Set it, give a default as in ${{{name}:-default}}, or {_KEEP}")
