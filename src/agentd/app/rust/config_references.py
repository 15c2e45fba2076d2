"""Filling in `{{config.NAME}}` as the settings are read, wherever no template would fill it in later."""

import copy
import re
from collections.abc import Iterator
from typing import Annotated, Any, get_args, get_origin

from agentd.app.rust.rules import items_of, steps_of
from agentd.base.errors import suggest
from agentd.base.patterns import lazy_pattern
from agentd.base.values import Json, as_text
from agentd.config.fields import Section
from agentd.config.origin import Table, Text, origin_of, plain
from agentd.config.warnings import warn
from agentd.workflow.definition import Workflow
from agentd.workflow.step import Graph, Step, all_kinds
from agentd.workflow.templates import Template

_REFERENCE = lazy_pattern(r"\{\{\s*config((?:\.[\w-]+)+)\s*\}\}")
_FILLED_LATER = {Template, Any, Graph, Step}
_PROSE = "agent.instruction", "agent.prompt"
"""It may speak of templates, so a name that `vars` lacks stays as it is."""


def fill_settings(raw: Table) -> list[str]:
    """Returns the problems."""
    filler = _Filler(raw)
    for key in [key for key in raw if key not in ("vars", "workflows")]:
        raw[key] = filler.filled(raw[key], key)
    for place, entry in items_of(raw.get("workflows")):
        for key in entry.keys() & {"file", "dir", "glob"}:
            entry[key] = filler.filled(entry[key], f"workflows{place}.{key}")
    return filler.problems


def fill_workflows(raw: Table) -> list[str]:
    """Returns the problems. A field that takes a template is left alone, since it quotes what it fills in."""
    filler = _Filler(raw)
    for place, workflow in items_of(raw.get("workflows")):
        if _has_a_reference(workflow):
            filler.fill_fields(workflow, Workflow, f"workflows{place}")
            kinds = all_kinds()
            for path, step in steps_of(workflow):
                if kind := kinds.get(str(step.get("kind"))):
                    filler.fill_fields(step, kind, f"workflows{place}.{path}")
    return filler.problems


class _Filler:
    """Fills in references from one set of `vars`, and notes each that names nothing."""

    def __init__(self, raw: Table) -> None:
        self.problems: list[str] = []
        self._vars = raw.get("vars")

    def fill_fields(self, table: Table, model: type[Section], path: str) -> None:
        for name, field in model.model_fields.items():
            key, types = field.alias or name, set(_types_in(field.annotation))
            if key not in table or key == "description" or types & _FILLED_LATER:
                continue
            section = next((each for each in types if isinstance(each, type) and issubclass(each, Section)), None)
            if section and isinstance(table[key], Table):
                self.fill_fields(table[key], section, f"{path}.{key}")
            else:
                table[key] = self.filled(table[key], f"{path}.{key}")

    def filled(self, value: Json, path: str) -> Json:
        if isinstance(value, dict) and path != "agent.verify":
            for key, item in value.items():
                value[key] = self.filled(item, f"{path}.{key}")
        elif isinstance(value, list):
            return [self.filled(item, f"{path}[{number}]") for number, item in enumerate(value)]
        elif isinstance(value, str) and _REFERENCE.search(value):
            return self._text(value, path)
        return value

    def _text(self, text: str, path: str) -> Json:
        """A reference that is all of the text keeps its value's type."""
        if (whole := _REFERENCE.fullmatch(text)) and not isinstance(value := self._value(whole, text, path), str):
            return copy.deepcopy(value)
        return Text(_REFERENCE.sub(lambda match: as_text(plain(self._value(match, text, path))), text), origin_of(text))

    def _value(self, reference: re.Match[str], text: str, path: str) -> Json:
        value = self._vars
        for name in reference[1].split(".")[1:]:
            if not (isinstance(value, dict) and name in value):
                hint = suggest(name, value if isinstance(value, dict) else ())
                problem = origin_of(text).problem(f"{path}: {reference[0]}: vars has no {name!r}. {hint}".strip())
                if not path.startswith(_PROSE):
                    self.problems.append(problem)
                elif self._vars:
                    warn(problem)
                return reference[0]
            value = value[name]
        return value


def _has_a_reference(value: Json) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_a_reference, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_REFERENCE.search(value))


def _types_in(annotation: object) -> Iterator[object]:
    """The types that an annotation is made of."""
    arguments = get_args(annotation)
    if not arguments:
        yield annotation
    for argument in arguments[:1] if get_origin(annotation) is Annotated else arguments:
        yield from _types_in(argument)
