"""The instruction setting: text, stdin, a file, or a URI."""

import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, BinaryIO

from agentd.base.urls import check_url
from agentd.base.values import Json
from agentd.config.fields import parsed, resolve_path, text_of
from agentd.config.files import read_file, read_stream
from agentd.config.secrets import mentions_secret

_URI = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://\S*")
_PATH = re.compile(r"(\.{0,2}/|~)\S*|(?=.*/)[!-~]+|\S*\.(md|markdown|txt|text|rst|prompt)", re.IGNORECASE)


@dataclass(frozen=True)
class Instruction:
    """Its `text`, or the `uri` to read that from once the servers are connected."""

    text: str = ""
    uri: str = ""


def _read(value: Json, _: object) -> Instruction:
    match value:
        case {"text": str(text), **others} if not others:
            return _text(text, "the instruction")
        case {"file": file, **others} if not others:
            return _file(resolve_path(file))
        case dict():
            raise ValueError("must be text, {text: ...} or {file: ...}.")
    if text_of(value) == "-":
        return _text(_read_once(sys.stdin.buffer), "stdin")
    if mentions_secret(value):
        raise ValueError("cannot hold a secret, which the model would see.")
    if uri := _URI.fullmatch(value):
        if uri[1].lower() == "oci":
            raise ValueError("oci:// instructions are not supported.")
        if uri[1].lower() in ("http", "https"):
            check_url(value)
        return Instruction(uri=str(value))
    if _PATH.fullmatch(value) or _is_file(value):
        return _file(resolve_path(value))
    return _text(value, "the instruction")


@cache
def _read_once(stdin: BinaryIO) -> str:
    """Bad settings are validated more than once, and a terminal would wait for the text each time."""
    return read_stream(stdin, "stdin")


def _is_file(value: str) -> bool:
    try:
        return resolve_path(value).is_file()
    except (OSError, ValueError):  # Too long for a path, say.
        return False


def _file(path: Path) -> Instruction:
    return _text(read_file(path), str(path))


def _text(text: str, source: str) -> Instruction:
    if not text.strip():
        raise ValueError(f"{source} is empty.")
    return Instruction(text.strip())


InstructionField = Annotated[Instruction, *parsed(_read, "text", "string", "object")]
