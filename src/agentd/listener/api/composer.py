"""The grammar of a line that is typed into a composer. Clients send the text, and only the listener reads it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from agentd.base.errors import suggest
from agentd.base.text import clip
from agentd.base.values import Json, as_text, parse_json
from agentd.runtime.access import Denied

_CODE = r"(?P<fence>`{3,10}+|~{3,10}+).*?(?:(?P=fence)|\Z)|``[^\n]{1,1000}?``|`[^`\n]*+`"
_VALUE = re.compile(rf"{_CODE}|(?<![\w$])(?P<escape>\\?)\$(?P<name>\w+)", re.DOTALL)
"""A `$name`, or else code, in which there are none."""
_PAIR = re.compile(r"""([^\s=]++)=(?:"((?:[^"\\]|\\.)*+)"|'([^']*)'|([^\s"']\S*|))(?:\s+|\Z)""", re.DOTALL)


class Say(NamedTuple):
    """A message for the open conversation."""

    text: str


class Address(NamedTuple):
    """A `#target`, which is a run, a task or a conversation, and any text for it."""

    target: str
    text: str


class Start(NamedTuple):
    """A `/workflow`, and its inputs."""

    workflow: str
    inputs: Json
    fields: dict[str, str]
    """The inputs that were typed bare, which are read by the workflow's schema."""


@dataclass(frozen=True)
class Grammar:
    """The reader of lines for one client, with the names that may follow its `/` and its `$`."""

    commands: list[str]
    """The client's own. It runs these itself, and they hide any workflows of the same names."""
    workflows: list[str]
    values: dict[str, str]
    is_pasted: bool = False
    """Some of the line was pasted, so its `$` words were not written for us."""

    def read(self, line: str) -> Say | Address | Start:
        """Raises `Denied` if the line means nothing."""
        line = line.rstrip()
        if self.is_pasted and line.startswith("/") and self._is_a_path_or_code(line):
            return Say(line)
        if line.startswith("//"):
            return Say(self._expanded(line[1:]))
        if match := re.fullmatch(r"#([^\s#]\S*)\s*(.*)", line, re.DOTALL):
            return Address(self._expanded(match[1]), self._expanded(match[2]))
        if match := re.fullmatch(r"/(\S*)\s*(.*)", line, re.DOTALL):
            return self._start(match[1], match[2])
        return Say(self._expanded(line))

    def _is_a_path_or_code(self, line: str) -> bool:
        word = line.split(maxsplit=1)[0][1:]
        return word not in self.workflows and ("/" in word or "\n" in line)

    def _start(self, name: str, text: str) -> Start:
        if name in self.commands:
            raise Denied(f"/{name} takes nothing after it")
        if name not in self.workflows:
            typed = f"/{name[:100]}"
            hint = suggest(typed, (f"/{each}" for each in (*self.commands, *self.workflows)))
            raise Denied(f"there is no {typed}. {hint} To send a slash, start with //")
        usage = f"Write /{name} key=value, with quotes around any spaces, or /{name} {{json}}"
        try:
            if text.startswith("{"):
                return Start(name, parse_json(self._expanded(text, _escaped_for_json)), {})
            return Start(name, *self._pairs(text))
        except ValueError as error:
            raise Denied(f"{error}. {usage}") from None

    def _pairs(self, text: str) -> tuple[dict[str, str], dict[str, str]]:
        """The values that are in quotes, and so are always text, and those that are bare."""
        quoted, fields, at = dict[str, str](), dict[str, str](), 0
        while at < len(text):
            if not (pair := _PAIR.match(text, at)):
                raise ValueError(f"{clip(text[at:], 40)!r} is not key=value")
            key, in_double_quotes, in_single_quotes, bare = pair.groups()
            if key in quoted or key in fields:
                raise Denied(f"{clip(key, 40)!r} is given twice")
            if bare:
                fields[key] = self._expanded(bare)
            else:
                quoted[key] = self._expanded(in_single_quotes or re.sub(r'\\(["\\])', r"\1", in_double_quotes or ""))
            at = pair.end()
        return quoted, fields

    def _expanded(self, text: str, escape: Callable[[str], str] = str) -> str:
        """An unknown `$word` stays as it was typed, and so does any in code. `\\$` stands for a dollar sign."""

        def replacement(match: re.Match[str]) -> str:
            if match["name"] not in self.values:
                return match[0]
            return match[0][1:] if match["escape"] else escape(self.values[match["name"]])

        return text if self.is_pasted else _VALUE.sub(replacement, text)


def _escaped_for_json(value: str) -> str:
    return as_text([value]).removeprefix('["').removesuffix('"]')
