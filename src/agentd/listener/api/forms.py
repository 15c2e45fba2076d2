"""Forms: the inputs that a request or a workflow has, and what a filled-in form stands for.

The approval page and both clients draw these inputs, and send back text. Only this module reads it.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from agentd.base.errors import suggest
from agentd.base.fields import Field, fields_of
from agentd.base.outcomes import Correction
from agentd.base.text import clip
from agentd.base.values import Json, as_text, parse_json
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.runs.edits import edited
from agentd.runtime.runs.request_views import Input
from agentd.runtime.runs.typed import field_schema, properties_of, read_value
from agentd.runtime.runs.views import Request
from agentd.workflow.definition import Workflow

MOST_INPUTS = 200
"""A call with more fields than this is shown whole, and cannot be corrected in a form."""

_OPEN_ENDED = {"patternProperties", "allOf", "anyOf", "oneOf", "if", "$ref"}
"""With any of these, a schema may know of more names than those of its `properties`."""

Form = Mapping[str, str]
"""The text of each input, by its id. One that is left out is as it began."""


def inputs_by_part(request: Request) -> list[list[Input]]:
    """Those of each call, or of the question."""
    if not request.tool:
        return [_answer_inputs(request)]
    calls = [request.arguments, *(each.arguments for each in request.later)]
    return [_call_inputs(number, each) if request.can_correct else [] for number, each in enumerate(calls, 1)]


def workflow_inputs(schema: Json) -> list[Input]:
    """One for each input that the schema names. Its id is its name."""
    fields = {name: Field((name,), each.get("default")) for name, each in properties_of(schema).items()}
    return [replace(_input(name, field, schema), field=name) for name, field in fields.items()]


def workflow_fields(schema: Json, form: Form) -> dict[str, str]:
    """The text of each input that was filled in or changed. Raises `Denied`."""
    inputs = workflow_inputs(schema)
    _check(inputs, form)
    return _typed(inputs, form)


def check_input_names(workflow: Workflow, names: Iterable[str]) -> None:
    """Raises `Denied` for a name that the workflow's schema does not have, which a person most likely misspelt."""
    schema, known = workflow.inputs.schema_, properties_of(workflow.inputs.schema_)
    takes_others = not (schema and known) or schema.get("additionalProperties") or _OPEN_ENDED & schema.keys()
    is_mapped = workflow.manual_start and dict(workflow.starts())[workflow.manual_start].inputs is not None
    if not (takes_others or is_mapped) and (unknown := next((each for each in names if each not in known), None)):
        raise Denied(f"/{workflow.name} has no input {clip(unknown, 100)!r}. {suggest(unknown, known)}".strip())


def decision_of(request: Request, given: ops.SubmitRequest) -> ops.DecideRequest:
    """Raises `Denied`."""
    reason = _with_newlines(given.reason).strip()
    if not given.approve:
        return ops.DecideRequest(request.id, approve=False, reason=reason, all=not given.alone)
    parts = inputs_by_part(request)
    _check([each for inputs in parts for each in inputs], given.form)
    if not request.tool:
        return ops.DecideRequest(request.id, approve=True, value=_answer(request, _typed(parts[0], given.form)))
    if strays := [number for number in given.rejected if not 1 <= number <= len(parts)]:
        raise Denied(f"the request has no call {strays[0]}")
    calls = [
        ops.DecideLater(number, approve=False, reason=reason)
        if number in given.rejected
        else ops.DecideLater(number, approve=True, fields=_typed(inputs, given.form))
        for number, inputs in enumerate(parts[:1] if given.alone else parts, 1)
    ]
    if not any(each.approve for each in calls):
        raise Denied("no call is ticked. Tick those to approve, or reject them all")
    first, *later = calls
    return ops.DecideRequest(request.id, first.approve, reason=first.reason, fields=first.fields, later=later)


def corrections_in(inputs: list[Input], form: Form) -> list[Correction]:
    """How the text of these inputs was changed. It is not yet checked."""
    changed = ((each, _changed_text(each, form)) for each in inputs)
    return [Correction(each.field, each.text, text) for each, text in changed if text is not None]


def _call_inputs(number: int, arguments: Json) -> list[Input]:
    fields = fields_of(arguments)
    if len(fields) > MOST_INPUTS:
        return []
    return [_input(f"call{number}-{at}", each, None) for at, each in enumerate(fields)]


def _answer_inputs(request: Request) -> list[Input]:
    """Its draft's fields, and any others that its schema names."""
    schema, draft = request.schema, request.draft
    fields = fields_of(draft) if draft is not None else []
    filled = {each.path[0] for each in fields if each.path}
    fields += [Field((key,), None) for key in properties_of(schema) if key not in filled]
    order: dict[str | int, int] = {key: at for at, key in enumerate(properties_of(schema))}
    fields.sort(key=lambda each: order.get(each.path[0], len(order)) if each.path else 0)
    if not fields and request.kind == "open":
        return [_open_input(schema)]
    return (
        [_input(f"answer-{at}", each, schema) for at, each in enumerate(fields)] if len(fields) <= MOST_INPUTS else []
    )


def _open_input(schema: Json) -> Input:
    made = _input("answer-0", Field((), None), schema)
    return replace(made, label=as_text(schema.get("title") or "Your answer"), required=True)


def _input(id: str, field: Field, schema: Json) -> Input:
    """`schema` is that of the whole value. A field that starts with a value is not marked as required."""
    own, is_required = (schema or {}) if not field.path else {}, False
    if len(field.path) == 1 and schema:
        own, required = field_schema(schema, str(field.path[0])), schema.get("required")
        is_required = isinstance(required, list) and field.path[0] in required and field.value is None
    label, about = as_text(own.get("title") or field.name), as_text(own.get("description", ""))
    text = "" if field.value is None else field.value if isinstance(field.value, str) else field.text
    made = Input(id, field.name, label, text, help=about, required=is_required)
    if choices := _choices(own):
        return replace(made, control="choice", choices=choices)
    if (items := _item_schema(field.value, own)) is not None:
        lines = "\n".join(map(as_text, field.value or ()))
        return replace(made, text=lines, control="list", choices=_choices(items), items=items)
    is_json = isinstance(field.value, dict | list) or own.get("type") in ("object", "array")
    return replace(made, control="json") if is_json else made


def _choices(schema: Json) -> tuple[str, ...]:
    choices = [True, False] if schema.get("type") == "boolean" else schema.get("enum")
    return tuple(map(as_text, choices)) if isinstance(choices, list) else ()


def _item_schema(value: Json, schema: Json) -> Json:
    """That of a list's items, if one on each line gives the same list back. Otherwise `None`."""
    if not (isinstance(value, list) or (value is None and schema.get("type") == "array")):
        return None
    items = schema.get("items")
    if not (items and isinstance(items, dict)):
        is_numbers = bool(value) and all(type(each) in (int, float) for each in value or ())
        items = {"type": "number" if is_numbers else "string"}
    if items.get("type") in ("object", "array") or "$ref" in items:
        return None
    return items if _read_list("\n".join(map(as_text, value or ())), items) == (value or []) else None


def _read_list(text: str, items: Json) -> list[Json]:
    """A list in JSON is taken too, since that is the only way to give an item with several lines."""
    with suppress(ValueError):
        if text.lstrip().startswith("[") and isinstance(whole := parse_json(text), list):
            return whole
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    return list(lines) if items.get("type") == "string" else [read_value(line, items) for line in lines]


def _check(inputs: list[Input], form: Form) -> None:
    known = {each.id for each in inputs}
    if unknown := next((id for id in form if id not in known), None):
        raise Denied(f"the form has no input {clip(unknown, 100)!r}. {suggest(unknown, known)}".strip())
    if missing := [each.label for each in inputs if each.required and not form.get(each.id, "").strip()]:
        raise Denied(f"fill in what is required: {clip(', '.join(missing), 300)}")


def _answer(request: Request, typed: dict[str, str]) -> Json:
    """`None` takes the draft as it is."""
    if request.draft is not None:
        return edited(request.draft, typed, request.schema) if typed or request.kind == "open" else None
    if properties_of(request.schema):
        return edited({}, typed, request.schema)
    return next(iter(typed.values()), None)


def _typed(inputs: list[Input], form: Form) -> dict[str, str]:
    """The text of each field that was changed, with a list as JSON."""
    typed = {}
    for each in inputs:
        if (text := _changed_text(each, form)) is not None:
            typed[each.field] = as_text(_read_list(text, each.items)) if each.control == "list" else text
    return typed


def _changed_text(each: Input, form: Form) -> str | None:
    """A browser alters line ends and NUL, which is no change."""
    text = _with_newlines(form.get(each.id, each.text))
    if text.replace("\0", "\ufffd") == _with_newlines(each.text).replace("\0", "\ufffd"):
        return None
    has_crlf = 0 < each.text.count("\r\n") == each.text.count("\n")
    return text.replace("\n", "\r\n") if has_crlf else text


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
