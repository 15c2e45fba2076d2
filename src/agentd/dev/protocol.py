"""The protocol of the dev daemon's socket: one JSON object a line, and one request on a connection.

The daemon opens with a `Greeting`. The client sends a `Request`, and is sent any number of `{"event": ...}`, then
`{"result": ...}` or `{"error": ...}`. The greeting and the request `{"op": "stop"}` are the same in every version.
"""

import json
import os
from pathlib import Path

import msgspec

from agentd.base.text import well_formed
from agentd.base.values import Json
from agentd.process.sandbox.policy import Sandbox

PROTOCOL = 1
MAX_REQUEST = 10 * 2**20


class Refusal(Exception):
    """A request that cannot be met. The message says what to try next."""


class Greeting(msgspec.Struct, frozen=True):
    """The daemon's first message on a connection: its protocol and its version of agentd."""

    protocol: int
    version: str


class Caller(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The client behind a request: its directory, its environment, and what it is confined to.

    The daemon's own directory and environment are never used in place of these.
    """

    cwd: str
    env: dict[str, str]
    allow: tuple[str, ...] | None = None
    root: str | None = None
    sandbox: Sandbox | None = None

    @classmethod
    def here(
        cls, allow: tuple[str, ...] | None = None, root: Path | None = None, sandbox: Sandbox | None = None
    ) -> "Caller":
        try:
            return cls(str(Path.cwd()), dict(os.environ), allow, str(root.resolve()) if root else None, sandbox)
        except FileNotFoundError:
            raise Refusal("The current directory has been deleted. Change to another.") from None

    @property
    def is_confined(self) -> bool:
        return self.allow is not None or self.root is not None or self.sandbox is not None

    @property
    def home(self) -> str:
        """The directory that the client works in: its `cwd`, or its `root` if `cwd` is outside that."""
        return self.root if self.root and not Path(self.cwd).is_relative_to(self.root) else self.cwd

    def folder(self, path: str | None) -> Path:
        """The directory that a tool's `path` names, with its links followed."""
        try:
            folder = Path(self.home, path or "").resolve()
            if not self.may_reach(str(folder)):
                raise Refusal(f"{path} is outside {self.root}, to which this server is confined. Work inside it.")
            if folder.is_dir():
                return folder
        except (OSError, ValueError, RuntimeError):  # Too long, with a NUL, or a loop of links.
            pass
        raise Refusal(f"{path or self.home!r} is not a directory. Give one that exists, relative to {self.home}.")

    def may_reach(self, folder: str) -> bool:
        return self.root is None or Path(folder).is_relative_to(self.root)

    def may_run(self, program: str) -> bool:
        return self.allow is None or program in self.allow


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A client's request: the operation to carry out, its arguments, and who asks."""

    protocol: int
    op: str
    arguments: dict[str, Json]
    caller: Caller


def encode(message: object) -> bytes:
    """A message as one line of JSON.

    It does not use msgspec's encoder, which cannot carry a path or a variable that is not UTF-8.
    """
    return json.dumps(message, default=_fields, separators=(",", ":")).encode() + b"\n"


def presentable(value: Json) -> Json:
    """The value with all its text fit to be sent as UTF-8."""
    match value:
        case str():
            return well_formed(value)
        case dict():
            return {well_formed(key): presentable(each) for key, each in value.items()}
        case list() | tuple():
            return list(map(presentable, value))
    return value


def _fields(value: msgspec.Struct) -> dict[str, object]:
    fields = dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
    if isinstance(value, Caller) and value.sandbox is None:  # An older daemon refuses it, and need do so only if set.
        del fields["sandbox"]
    return fields
