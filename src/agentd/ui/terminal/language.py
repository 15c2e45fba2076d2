"""What the composer's four prefixes mean: how a line is read, and how a word is completed."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from agentd.base.errors import suggest
from agentd.base.values import Json, parse_json
from agentd.ui.terminal.look import dotted, tokens

COMMANDS = {
    "new": ("Start another conversation", "message.send"),
    "cancel": ("Cancel what is under way in this conversation", "workflow.cancel"),
    "status": ("Show how the agent is doing", "status"),
    "pause": ("Hold back triggers and queued runs", "pause"),
    "resume": ("Let them go on", "resume"),
    "reload": ("Read the settings again", "reload"),
    "pair": ("Show a code that signs another client in", "pair"),
    "help": ("Show the prefixes and the keys", "session"),
    "quit": ("Leave this client", "session"),
}
"""What each does, and the `op` that a role needs for it."""

_VALUE = re.compile(r"(?<![\w$])\$(\w+)")


class Mistake(Exception):
    """The line cannot be sent as it is."""


class Say(NamedTuple):
    text: str
    target: str = ""


class Command(NamedTuple):
    name: str


class Start(NamedTuple):
    workflow: str
    inputs: Json


class Completion(NamedTuple):
    word: str
    about: str


@dataclass(frozen=True)
class Vocabulary:
    session: Json
    conversation: str
    tasks: list[Json]
    """Oldest first."""
    conversations: list[Json]

    @property
    def commands(self) -> dict[str, str]:
        return {name: about for name, (about, op) in COMMANDS.items() if op in self.session["may"]}

    @property
    def workflows(self) -> dict[str, Json]:
        return {each["name"]: each for each in self.session["workflows"] if each["name"] not in COMMANDS}

    @property
    def values(self) -> dict[str, str]:
        return {
            "model": self.session["model"] or "",
            "tokens": str(sum(map(tokens, self.tasks))),
            **{name: self.session[name] for name in ("agent", "version", "principal")},
            "conversation": self.conversation,
            "task": self.tasks[-1]["id"] if self.tasks else "",
        }

    def read(self, line: str) -> Say | Command | Start:
        """Raises `Mistake`."""
        values = self.values
        line = _VALUE.sub(lambda match: values.get(match[1], match[0]), line.strip())
        if line.startswith("//"):
            return Say(line[1:])
        if match := re.fullmatch(r"#([^\s#]\S*)\s*(.*)", line, re.DOTALL):
            return Say(match[2], match[1])
        if not (match := re.fullmatch(r"/(\S*)\s*(.*)", line, re.DOTALL)):
            return Say(line)
        name, rest = match.groups()
        if name in self.workflows:
            return Start(name, _inputs(rest, self.workflows[name]))
        if name not in COMMANDS:
            hint = suggest(f"/{name}", (f"/{each}" for each in self.commands | self.workflows))
            raise Mistake(f"There is no /{name[:100]}. {hint} To send a slash, start with //.")
        if name not in self.commands:
            raise Mistake(f"The role {self.session['role']} may not use /{name}.")
        if rest:
            raise Mistake(f"/{name} takes nothing after it.")
        return Command(name)

    def complete(self, before: str) -> tuple[str, list[Completion]]:
        """The word that ends this text, and what it could become. Those that start with it come first."""
        match = re.search(r"\A[/#]\S*\Z|(?<![\w@$])[@$][\w-]*\Z", before)
        word = match[0] if match else ""
        offered = list(self._offered(word[:1]))
        starting = [each for each in offered if each.word.lower().startswith(word.lower())]
        titled = [each for each in offered if word[0] == "#" and word[1:].lower() in each.about.lower()]
        return word, list(dict.fromkeys(sorted(starting, key=lambda each: each.word != word) + titled))

    def _offered(self, prefix: str) -> Iterator[Completion]:
        match prefix:
            case "/":
                yield from (Completion(f"/{name}", about) for name, about in self.commands.items())
                yield from (Completion(f"/{name}", usage(each)) for name, each in self.workflows.items())
            case "@":
                yield from (Completion(f"@{each['name']}", each["description"]) for each in self.session["skills"])
            case "$":
                yield from (Completion(f"${name}", value or "(nothing yet)") for name, value in self.values.items())
            case "#":
                for task in reversed(self.tasks[-20:]):
                    yield Completion(f"#{task['id']}", dotted("task", task["status"], task["text"][:200]))
                for each in self.conversations:
                    yield Completion(f"#{each['id']}", dotted("conversation", each["title"]))


def usage(workflow: Json) -> str:
    return dotted(workflow["description"] or "Run this workflow", " ".join(f"{name}=…" for name in _fields(workflow)))


def _fields(workflow: Json) -> dict[str, Json]:
    return dict(workflow["schema"].get("properties") or {}) if isinstance(workflow["schema"], dict) else {}


def _inputs(text: str, workflow: Json) -> Json:
    """A value is JSON if it reads as that, unless its field is a string."""
    form = f"Write /{workflow['name']} key=value ..., or /{workflow['name']} {{json}}."
    try:
        if text.startswith("{"):
            return parse_json(text)
        pairs = [word.partition("=") for word in shlex.split(text)]
    except ValueError as error:
        raise Mistake(f"The inputs cannot be read: {error}. {form}") from None
    inputs: Json = {}
    for key, equals, value in pairs:
        if not (key and equals):
            raise Mistake(f"{key + equals + value!r} is not key=value. {form}")
        inputs[key], field = value, _fields(workflow).get(key)
        if not (isinstance(field, dict) and field.get("type") == "string"):
            with suppress(ValueError):
                inputs[key] = parse_json(value)
    return inputs
