"""The page's form: the inputs that a request has, and the command that a submitted one stands for."""

from collections.abc import Mapping
from typing import NamedTuple

from agentd.base.fields import Field, fields_of
from agentd.base.values import Json, as_text
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.runs.edits import edited
from agentd.runtime.runs.typed import field_schema, properties_of
from agentd.runtime.runs.views import Request

MOST_INPUTS = 200
"""A call with more fields than this is shown whole, and cannot be corrected on the page."""

Submitted = Mapping[str, str]


class Input(NamedTuple):
    """A control of the form, for the `field` of that name. With `choices` it is a list to pick from."""

    id: str
    field: str
    label: str
    text: str
    choices: tuple[str, ...] = ()
    help: str = ""


def call_inputs(request: Request, number: int, arguments: Json) -> list[Input]:
    fields = fields_of(arguments)
    if not request.can_correct or len(fields) > MOST_INPUTS:
        return []
    return [Input(f"call{number}-{at}", each.name, each.name, _editable(each)) for at, each in enumerate(fields)]


def answer_inputs(request: Request) -> list[Input]:
    """Those of a question: its draft's fields, and any others that its schema names."""
    schema, draft = request.schema, request.draft
    fields = fields_of(draft) if draft is not None else []
    filled = {each.path[0] for each in fields if each.path}
    fields += [Field((key,), None) for key in properties_of(schema) if key not in filled]
    order: dict[str | int, int] = {key: at for at, key in enumerate(properties_of(schema))}
    fields.sort(key=lambda each: order.get(each.path[0], len(order)) if each.path else 0)
    if not fields and request.kind == "open":
        fields = [Field((), None)]
    return [_answer_input(at, each, schema) for at, each in enumerate(fields)] if len(fields) <= MOST_INPUTS else []


def command_for(request: Request, submitted: Submitted) -> ops.DecideRequest:
    """Raises `Denied`. Only the button that says so approves."""
    reason = _with_newlines(submitted.get("reason", "")).strip()
    match submitted.get("verdict"):
        case "reject":
            return ops.DecideRequest(request.id, approve=False, reason=reason, all=True)
        case "approve" if request.tool:
            return _approval(request, submitted, reason)
        case "approve":
            return ops.DecideRequest(request.id, approve=True, value=_answer(request, submitted))
    raise Denied("press one of the buttons")


def _approval(request: Request, submitted: Submitted, reason: str) -> ops.DecideRequest:
    """Of several calls, those that are not ticked are rejected."""
    calls = []
    for number, arguments in enumerate([request.arguments, *(each.arguments for each in request.later)], 1):
        if request.later and f"call{number}" not in submitted:
            calls.append(ops.DecideLater(number, approve=False, reason=reason))
        else:
            fields = _typed(call_inputs(request, number, arguments), submitted)
            calls.append(ops.DecideLater(number, approve=True, fields=fields))
    if not any(each.approve for each in calls):
        raise Denied("no call is ticked. Tick those to approve, or reject them all")
    first, *later = calls
    return ops.DecideRequest(request.id, first.approve, reason=first.reason, fields=first.fields, later=later)


def _answer(request: Request, submitted: Submitted) -> Json:
    """`None` takes the draft as it is."""
    typed = _typed(answer_inputs(request), submitted)
    if request.draft is not None:
        return edited(request.draft, typed, request.schema) if typed or request.kind == "open" else None
    if properties_of(request.schema):
        return edited({}, typed, request.schema)
    if request.kind == "open" and not "".join(typed.values()).strip():
        raise Denied("the answer is empty")
    return next(iter(typed.values()), None)


def _typed(inputs: list[Input], submitted: Submitted) -> dict[str, str]:
    """The text of each input that was changed. A browser alters line ends and NUL, which is no change."""
    typed = {}
    for each in inputs:
        text = _with_newlines(submitted.get(each.id, each.text))
        if text.replace("\0", "\ufffd") != _with_newlines(each.text).replace("\0", "\ufffd"):
            has_crlf = 0 < each.text.count("\r\n") == each.text.count("\n")
            typed[each.field] = text.replace("\n", "\r\n") if has_crlf else text
    return typed


def _answer_input(at: int, field: Field, schema: Json) -> Input:
    own = schema
    if field.path:
        own = field_schema(schema, str(field.path[0])) if len(field.path) == 1 else {}
    choices = [True, False] if own.get("type") == "boolean" else own.get("enum")
    return Input(
        id=f"answer-{at}",
        field=field.name,
        label=as_text(own.get("title") or (field.name if field.path else "Your answer")),
        text="" if field.value is None else _editable(field),
        choices=tuple(map(as_text, choices)) if isinstance(choices, list) else (),
        help=as_text(own.get("description", "")),
    )


def _editable(field: Field) -> str:
    return field.value if isinstance(field.value, str) else field.text


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
