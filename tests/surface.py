"""The surface, with a line for each thing that a user's program could rely on. Run it to rewrite `surface.txt`."""

import ast
import inspect
import re
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import get_args
from unittest.mock import MagicMock

import click

import agentd
import agentd.testing
from agentd.app.api import Options
from agentd.app.schema import settings_schema
from agentd.base.events import Event
from agentd.base.status import EXIT_CODES
from agentd.base.values import as_text
from agentd.cli.subcommands import SUBCOMMANDS
from agentd.dev.tools import _tools as dev_tools
from agentd.runtime.control.ops import ON_LISTENER
from agentd.stack.tools import stack_tools
from agentd.telemetry.log import LEVELS
from agentd.workflow.agent.control import CONTROL_TOOLS
from agentd.workflow.agent.specs import FINISH
from agentd.workflow.step import all_kinds
from tests.answers import answers

SNAPSHOT = Path(__file__).with_name("surface.txt")
RULE = (
    "Whatever the released manual shows goes only if users gain, with its upgrade step in CHANGELOG.md. "
    "A `record` goes only with a migration. Anything else may go."
)
SOURCE = Path(agentd.__file__).parent
_LOGGING = rf"log.*\.({'|'.join(LEVELS)}|emit|always)$|\._warn_once$"


def commands():
    """Each command, by the words that call it."""

    def below(words, command):
        yield words, command
        for name, each in getattr(command, "commands", {}).items():
            yield from below([*words, name], each)

    for module in ("job", *SUBCOMMANDS):
        yield from below([module] * (module != "job"), import_module(f"agentd.cli.{module}").command)


@cache
def events():
    """Each event that the source logs by name, with the fields that it names there."""
    found = {}
    for path in SOURCE.rglob("*.py"):
        if not re.search("log|_warn_once", source := path.read_text("utf-8")):
            continue
        for call in ast.walk(ast.parse(source)):
            if isinstance(call, ast.Call) and re.search(_LOGGING, ast.unparse(call.func)):
                name = call.args[call.func.attr in ("emit", "always") :][:1]
                if name and isinstance(name[0], ast.Constant) and " " not in name[0].value:
                    found.setdefault(name[0].value, set()).update(filter(None, (each.arg for each in call.keywords)))
    return found


def command_lines():
    for words, command in commands():
        yield (name := " ".join(["command agentd", *words]))
        for each in command.params:
            if isinstance(each, click.Argument):
                yield f"{name} {each.human_readable_name}"
            else:  # A flag with a dot is a setting's.
                yield from (f"{name} {flag}" for flag in each.opts if "." not in flag)


def keys(path, schema, definitions):
    """Each key below `path`, with its default and its choices. Steps nest without end, and are listed by kind."""
    if reference := schema.get("$ref", "").rpartition("/")[2]:
        if reference not in ("Workflow", "Step"):
            yield from keys(path, definitions[reference], definitions)
        return
    for form in schema.get("anyOf", ()):
        yield from keys(path, form, definitions)
    for choice in schema.get("enum", ()):
        yield f"{path} takes {choice}"
    for name, field in schema.get("properties", {}).items():
        default = f" = {as_text(field['default'])}" if field.get("default") not in (None, "", [], {}) else ""
        yield f"{path}.{name}{' (required)' * (name in schema.get('required', ()))}{default}"
        yield from keys(f"{path}.{name}", field, definitions)
    for mark, inner in (("[]", schema.get("items")), (".*", schema.get("additionalProperties"))):
        if isinstance(inner, dict):
            yield from keys(path + mark, inner, definitions)


def setting_lines():
    definitions = (schema := settings_schema())["$defs"]
    yield from (line.replace(" .", " ", 1) for line in keys("setting ", schema, definitions))
    yield from keys("workflow", definitions["Definition"], definitions)
    yield from (common := list(keys("step *", definitions["Noop"], definitions)))
    for name, kind in all_kinds().items():
        own = definitions.get(kind.__name__) or definitions[f"{kind.__module__}.{kind.__name__}".replace(".", "__")]
        yield f"step {name}"
        for line in keys("step *", own, definitions):
            if line not in common:
                yield line.replace("*", f"{name} ", 1).replace(" .", " ", 1)


def tool_lines():
    toolbox = MagicMock()  # It holds something for every tool to describe.
    toolbox.control_tools = CONTROL_TOOLS
    control = [FINISH, *(tool.describe(toolbox) for tool in CONTROL_TOOLS.values())]
    for spec in control:
        yield from keys(f"control tool {spec.name}", spec.schema, {})
    for server, tools in (("dev", dev_tools(MagicMock(), MagicMock())), ("stack", stack_tools(MagicMock()))):
        for tool in tools:
            yield f"{server} tool {tool.name}"
            yield from keys(f"{server} tool {tool.name}", tool.input_schema, {})


def signature_lines(name, function, skip=0):
    """A line for each parameter, so that one more takes no line away."""
    yield name
    for place, each in enumerate(list(inspect.signature(function).parameters.values())[skip:], 1):
        position = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" {place}"
        yield f"{name} parameter{position} {each.replace(annotation=each.empty)}"


def python_lines():
    yield from (f"python agentd.run option {name}" for name in Options.__annotations__)
    for module in (agentd, agentd.testing):
        for name in module.__all__:
            value = getattr(module, name)
            line = f"python {module.__name__}.{name}"
            yield from signature_lines(line, value) if inspect.isfunction(value) else [line]
            if inspect.isclass(value):
                members = {*vars(value), *inspect.get_annotations(value)}
                yield from (f"python {module.__name__}.{name}.{each}" for each in members if each[0] != "_")


def wire_lines():
    for op, command in ON_LISTENER.items():
        yield from signature_lines(f"op {op}", command)
    for event in get_args(Event):
        yield from (f"record {event.__struct_config__.tag} {field}" for field in event.__struct_encode_fields__)
    for name, fields in events().items():
        yield from (f"event {name} {field}".strip() for field in ("", *fields))
    yield from (f"exit {status} = {code}" for status, code in EXIT_CODES.items())


def answer_lines():
    with tempfile.TemporaryDirectory() as folder:
        return answers(Path(folder))


def surface():
    parts = command_lines, setting_lines, tool_lines, python_lines, wire_lines, answer_lines
    return sorted({line for part in parts for line in part()})


if __name__ == "__main__":
    before, now = set(SNAPSHOT.read_text("utf-8").splitlines()), surface()
    SNAPSHOT.write_text("".join(f"{line}\n" for line in now), encoding="utf-8")
    if gone := sorted(before - set(now)):
        print(f"These lines are gone. {RULE}", *gone, sep="\n  ")
