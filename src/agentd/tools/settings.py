"""The settings for MCP servers and for what agents may call."""

import re
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated, Literal, Self

from msgspec.structs import replace
from pydantic import AfterValidator, model_validator

from agentd.base.outcomes import Tool
from agentd.base.values import Json
from agentd.config.fields import FilePath, Many, Section, Timeout, Word, required, resolve_path, setting
from agentd.config.origin import Table, origin_of
from agentd.config.secrets import Arguments, Headers, NoSecret, Url, Variables
from agentd.process.sandbox.policy import Sandbox
from agentd.tools.oauth_settings import OAuth
from agentd.tools.sandbox_settings import SandboxSettings

Tag = Literal["untrusted_input", "sensitive", "egress"]

LOCAL = "local"
"""The name of the server whose tools are functions of the Python program that started the job."""
IN_THE_HOST = "<python>"
"""Stands as that server's `command`, since nothing is started for it."""


def _server_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,100}", name):
        raise ValueError(f"{name!r} is not a name for a server. Use letters, digits, - and _.")
    return name


class Annotations(Section):
    read_only: bool | None = setting(None, "The tool changes nothing.", alias="readOnlyHint")
    idempotent: bool | None = setting(None, "Calling it twice does no more than once.", alias="idempotentHint")
    destructive: bool | None = setting(None, "It may delete or overwrite.", alias="destructiveHint")


class Server(Section):
    name: Annotated[Word, AfterValidator(_server_name)] = required("The first part of its tools' names.")
    endpoint: Url | None = setting(None, "Its URL: `https://`, or `http://` on loopback.")
    headers: Headers = setting({}, "Sent with each request to `endpoint`.")
    oauth: OAuth | None = setting(None, "How to get tokens for `endpoint`, if a plain `agentd login` will not do.")
    command: Annotated[str, NoSecret] | None = setting(
        None, "A program that speaks MCP on stdio. With `endpoint` too, a driver: it is started, and then dialled."
    )
    args: Arguments = setting([], "The program's arguments. No shell reads them.")
    env: Variables = setting({}, "Added to [the few variables](mcp.md#programs) that the program inherits.")
    cwd: FilePath | None = setting(None, "The program's folder. By default, that of the file that declares it.")
    sandbox: SandboxSettings | None = setting(None, "[Confines](sandbox.md) the program, and all that it starts.")
    required: bool = setting(True, "Whether to stop, with exit 6, when it is down.")
    timeout: Timeout | None = setting(None, "In place of `mcp.default_timeout`.")
    protocol: Literal["auto", "legacy", "sse", "2026-07-28"] = setting(
        "auto", "`auto` tries 2026-07-28, the older handshake, and then HTTP+SSE. The others pin one."
    )
    allow: Many[str] = setting(["*"], "Globs over its tools' own names. It is as if it had no other tools.")
    deny: Many[str] = setting([], "Globs over the tools that it is taken not to have, even if allowed.")
    tags: dict[str, Many[Tag]] = setting({}, "Trifecta tags, by tool glob. An untagged tool is `untrusted_input`.")
    annotations: dict[str, Annotations] = setting({}, "Corrections to the server's own hints, by tool glob.")

    @property
    def has_key(self) -> bool:
        return "authorization" in map(str.lower, self.headers)

    @property
    def is_sandboxing_dev(self) -> bool:
        """Whether it is `agentd dev --sandbox`, which confines the processes that it starts."""
        return "dev" in self.args and "--sandbox" in self.args

    def lets_sandboxed_code_reach(self, loopback_port: int) -> bool:
        if self.sandbox:
            return self.sandbox.policy().reaches_loopback(loopback_port)
        if not self.is_sandboxing_dev:
            return False
        words = [word for argument in self.args for word in argument.split("=", 1)]
        listed = ",".join(hosts for flag, hosts in pairwise(words) if flag == "--network")
        try:
            return Sandbox(network=listed.replace(",", " ").split()).reaches_loopback(loopback_port)
        except ValueError:  # It will not start.
            return False

    def offers(self, tool: str) -> bool:
        is_allowed = any(fnmatchcase(tool, pattern) for pattern in self.allow)
        return is_allowed and not any(fnmatchcase(tool, pattern) for pattern in self.deny)

    def annotated(self, tool: Tool) -> Tool:
        """The tool, with the operator's corrections to its hints."""
        for pattern, annotations in self.annotations.items():
            if fnmatchcase(tool.name, pattern):
                tool = replace(tool, **annotations.model_dump(exclude_none=True))
        return tool

    @model_validator(mode="before")
    @classmethod
    def _locate_program(cls, data: Json) -> Json:
        """A program declared in a file runs beside it, and a path to one is relative to it."""
        if isinstance(data, Table) and isinstance(command := data.get("command"), str):
            folder = origin_of(command).folder
            if folder and "cwd" not in data:
                data.put("cwd", str(folder), data.origin)
            if "/" in command:
                data["command"] = str(resolve_path(command))
        return data

    @model_validator(mode="before")
    @classmethod
    def _read_bare_sandbox(cls, data: Json) -> Json:
        """`sandbox:` with nothing under it grants nothing. It must not pass for no sandbox."""
        if isinstance(data, Table) and data.get("sandbox", False) is None:
            data["sandbox"] = Table(data.origin)
        return data

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if not self.endpoint and not self.command:
            raise ValueError("needs an endpoint, a command or both.")
        if self.protocol == "sse" and not self.endpoint:
            raise ValueError("only a server with an endpoint speaks sse.")
        if self.oauth and self.has_key:
            raise ValueError("give oauth or an Authorization header, not both.")
        if self.endpoint and self.command:
            return self
        other, misplaced = (
            ("a command", ["args", "env", "cwd", "sandbox"]) if self.endpoint else ("an endpoint", ["headers", "oauth"])
        )
        if keys := [key for key in misplaced if getattr(self, key)]:
            raise ValueError(f"only a server with {other} takes {' and '.join(keys)}.")
        return self


class McpSettings(Section):
    servers: Many[Server] = setting([], "Where tools come from.")
    default_timeout: Timeout = setting("60s", "How long a tool call may go without an answer or progress.")
    connect_timeout: Timeout | None = setting(None, "How long to wait for a server: `5s`, or `60s` for a program.")


class ToolPolicy(Section):
    allow: Many[str] = setting(["*"], "Globs over `server.tool` (or `server__tool`) that may be called.")
    deny: Many[str] = setting([], "Globs that may not, even if allowed.")
    read_only: bool = setting(False, "Allow only tools that are marked read-only.")
