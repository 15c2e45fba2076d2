"""Templates in the fields of a step that hold plain data. None is left as it was typed.

Those in a schema, or in the meanings of a step's options, are filled in before each attempt. Any other is refused when
the definition is loaded.
"""

import re
from collections.abc import Iterator

from pydantic import BaseModel

from agentd.base.text import clip
from agentd.base.values import Json, as_text, check_depth
from agentd.workflow.context import StepFailed
from agentd.workflow.fields import checked_schema, is_template
from agentd.workflow.step import Step
from agentd.workflow.templates import Lookup, Scope, Template

Place = tuple[str | int, ...]

_SCHEMAS = "schema_", "output_schema"
_OPTIONS = "classes", "choices"
_READS_OUR_DATA = re.compile(r"^CEL:|\{\{\s*(?:inputs|steps|vars|run|config|item|index|payload|secret)\b")
"""Other braces may be meant for a tool, as in a mail's `{{name}}`."""


def filled_in(step: Step, scope: Scope) -> Step:
    """The step as this attempt sees it. Raises `DataError` or `StepFailed`."""
    filled: dict[str, Json] = {}
    for name, template in _templates(step):
        if any(isinstance(hole, Lookup) and hole.path[0] not in scope for hole in template.holes):
            continue  # No new definition loads with this, but a stored run may hold it as text.
        value = template.render(scope)
        if name in _OPTIONS:
            filled[name] = {option: as_text(meaning) for option, meaning in value.items()}
        else:
            filled[name] = _usable_schema(_key(step, name), value)
    return step.model_copy(update=filled) if filled else step


def data_templates(step: Step) -> Iterator[tuple[Place, Template]]:
    """Those that `filled_in` renders, each with its field."""
    return (((_key(step, name),), template) for name, template in _templates(step))


def unfilled_templates(section: BaseModel, at: Place = ()) -> Iterator[tuple[Place, str]]:
    """A problem for each template, in a workflow or a part of one, that would never be filled in."""
    for name in type(section).model_fields:
        value, place = getattr(section, name), (*at, _key(section, name))
        if isinstance(section, Step) and name in _SCHEMAS + _OPTIONS:
            try:
                yield from _unfilled(Template(value), place)
            except ValueError as error:
                yield place, str(error)
        elif name != "description":
            yield from _unfilled(value, place)


def _unfilled(value: object, at: Place, only_keys: bool = False) -> Iterator[tuple[Place, str]]:
    match value:
        case Template():
            yield from _unfilled(value.source, at, only_keys=True)
        case BaseModel():
            yield from unfilled_templates(value, at)
        case dict():
            for key, item in value.items():
                if isinstance(key, str) and _READS_OUR_DATA.search(key):
                    yield at, f"{clip(key, 60)!r} is a name or a key, which cannot be a template. Write it out."
                if not (key == "description" and isinstance(item, str)):
                    yield from _unfilled(item, (*at, key), only_keys)
        case list() | tuple():
            for item in value:
                yield from _unfilled(item, at, only_keys)
        case str() if not only_keys and _READS_OUR_DATA.search(value):
            yield at, f"takes no template, so {clip(value, 60)!r} would never be filled in. Write the value out."


def _templates(step: Step) -> Iterator[tuple[str, Template]]:
    """One that does not parse is passed over here, and `unfilled_templates` reports it."""
    for name in _SCHEMAS + _OPTIONS:
        if (source := vars(step).get(name)) and _holds_a_template(source):
            try:
                yield name, Template(source)
            except ValueError:
                continue


def _holds_a_template(value: Json) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_a_template, value.values() if isinstance(value, dict) else value))
    return is_template(value)


def _usable_schema(field: str, schema: Json) -> Json:
    try:
        check_depth(schema)
        return checked_schema(schema)
    except ValueError as error:
        raise StepFailed(f"its {field} cannot be used, once it is filled in: {error}") from None


def _key(section: BaseModel, name: str) -> str:
    """A field's name as a user writes it."""
    return type(section).model_fields[name].alias or name
