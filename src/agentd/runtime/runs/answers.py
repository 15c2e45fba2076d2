"""Turning what a person says about a request into its decision. Every way of answering ends here.

A request is of one of three kinds. An approval of a tool call and a confirmation let something go ahead, so only a
clear yes grants them. An open question asks for a value, and whatever fits its schema is the answer, even "no".
"""

import re

from agentd.base.effects import AskPerson
from agentd.base.outcomes import Decision
from agentd.base.schemas import violations
from agentd.base.values import Json, as_text, parse_json
from agentd.runtime.access import Denied
from agentd.runtime.runs.typed import allows_text, field_schema, properties_of, read_value, refusal_in, yes_or_no
from agentd.runtime.runs.views import RequestKind

_YES_WITH_VALUE = re.compile(r"(?:yes|y)=(.+)", re.IGNORECASE | re.DOTALL)
_YES_OR_NO = "Answer yes, or no and a reason."
_ANNOTATIONS = {"$comment", "title", "description"}


def kind_of(request: AskPerson) -> RequestKind:
    """A question is a confirmation if it needs no value: it has no schema, or defaults for all that is required."""
    if request.tool is not None:
        return "approval"
    if not (schema := request.schema):
        return "confirmation"
    if _is_form(schema):
        required, defaults = schema.get("required"), _defaults(schema)
        lacks_a_value = isinstance(required, list) and any(str(name) not in defaults for name in required)
        return "open" if lacks_a_value else "confirmation"
    return "confirmation" if _has_default(schema) else "open"


def draft_of(request: AskPerson) -> Json:
    """What a question's answer starts from, which is its schema's defaults. `None` if it has none."""
    value = _value_of_yes(request.schema)
    return None if value is True or value == {} else value


def hint_for(request: AskPerson) -> str:
    """Tells a person who types the answer what to type."""
    schema = request.schema
    if kind_of(request) != "open":
        if not schema or (_is_form(schema) and schema.get("properties") == {}):
            return _YES_OR_NO
        otherwise = f"To give another value, answer yes=VALUE. It must fit {as_text(_without_default(schema))}"
        return f"{_YES_OR_NO} Yes gives: {as_text(_value_of_yes(schema))}\n{otherwise}"
    constraints = {key: value for key, value in schema.items() if key not in _ANNOTATIONS}
    if constraints in ({}, {"type": "string"}):
        return f"Answer in your own words. {schema.get('description', '')}".strip()
    if schema.get("type") == "boolean":
        return "Answer yes or no."
    return f"The answer must fit {as_text(schema)}"


def from_text(id: str, request: AskPerson, text: str) -> Decision:
    """The decision that typed words make. If they make none it raises `Denied`, and the request stays open."""
    kind = kind_of(request)
    if kind == "open":
        return Decision("approved", _fitting(text, request.schema))
    text = text.strip()
    if (reason := refusal_in(text)) is not None:
        return Decision("rejected", reason=reason)
    if _is_a_value(text, request.schema):
        return Decision("approved", _fitting(text, request.schema))
    if yes_or_no(text):
        return _plain_approval(id, request)
    if kind == "approval":  # The model reads the reason, and can ask again.
        return Decision("rejected", reason=text)
    if given := _YES_WITH_VALUE.fullmatch(text):
        return Decision("approved", _fitting(given[1].strip(), request.schema))
    raise _neither_yes_nor_no()


def from_arguments(id: str, request: AskPerson, approve: bool | None, value: Json = None, reason: str = "") -> Decision:
    """The decision that a button or a program makes. Raises `Denied` unless it is a whole answer to the request."""
    if approve is False:
        return Decision("rejected", reason=reason)
    if value is None:
        if approve is None:
            raise Denied("give approve, as true or false, or a value")
        return _plain_approval(id, request)
    kind = kind_of(request)
    if kind == "approval":
        raise Denied(f"the request {id} is an approval. Use approve or reject")
    if kind == "confirmation" and not approve:  # A value alone says no more than the same words would.
        return from_text(id, request, as_text(value))
    if not request.schema and refusal_in(as_text(value)) is not None:
        raise Denied("it approves, but its value refuses, so nothing is decided")
    return Decision("approved", _fitting(value, request.schema))


def _plain_approval(id: str, request: AskPerson) -> Decision:
    value = _value_of_yes(request.schema)
    if request.schema and (wrong := violations(request.schema, value)):
        why = "" if kind_of(request) == "open" else f", since its defaults do not fit: {wrong}"
        raise Denied(f"the request {id} needs a value{why}. Use `agentd runs answer {id} VALUE`")
    return Decision("approved", value)


def _neither_yes_nor_no() -> Denied:
    return Denied("that is neither yes nor no, so nothing is decided. To approve and give a value, answer yes=VALUE")


def _is_a_value(text: str, schema: Json) -> bool:
    """Whether the text can only be meant as a confirmation's value. Free words never are: they may be a refusal."""
    if not schema:
        return False
    try:
        value = parse_json(text)
    except ValueError:
        value = text
    if _is_form(schema):
        if isinstance(value, dict):
            return "properties" not in schema or value.keys() <= properties_of(schema).keys()
        if (name := _only_field(schema)) is None:
            return False
        schema = field_schema(schema, name)
    if isinstance(choices := schema.get("enum"), list):
        return text in map(as_text, choices)
    return not (allows_text(schema) or isinstance(value, str))


def _fitting(answer: Json, schema: Json) -> Json:
    """The answer as the schema wants it. Raises `Denied` if it does not fit."""
    if not schema:
        return answer
    if _is_form(schema):
        answer = _filled_form(answer, schema)
    elif isinstance(answer, str):
        answer = read_value(answer, schema)
    if wrong := violations({"type": "object"} | schema if _is_form(schema) else schema, answer):
        raise Denied(f"the answer does not fit: {wrong}")
    return answer


def _filled_form(answer: Json, schema: Json) -> Json:
    """A form's only field need not be named, and the fields that are left out take their defaults."""
    whole = read_value(answer, {"type": "object"}) if isinstance(answer, str) else answer
    form = _defaults(schema) | whole if isinstance(whole, dict) else whole
    name = _only_field(schema)
    if name is None or (isinstance(form, dict) and (name in whole or not violations(schema, form))):
        return form
    return {name: read_value(answer, field_schema(schema, name)) if isinstance(answer, str) else answer}


def _value_of_yes(schema: Json) -> Json:
    if schema and _is_form(schema):
        return _defaults(schema)
    return schema["default"] if schema and _has_default(schema) else True


def _has_default(schema: Json) -> bool:
    """A boolean's default is passed over, since a yes to it must mean `true`."""
    return "default" in schema and not isinstance(schema["default"], bool)


def _without_default(schema: Json) -> Json:
    return {key: value for key, value in schema.items() if key != "default"}


def _is_form(schema: Json) -> bool:
    return bool(schema.get("type") == "object" or ("type" not in schema and "properties" in schema))


def _only_field(schema: Json) -> str | None:
    names = list(properties_of(schema))
    return names[0] if len(names) == 1 else None


def _defaults(schema: Json) -> dict[str, Json]:
    own = schema["default"] if isinstance(schema.get("default"), dict) else {}
    return {name: field["default"] for name, field in properties_of(schema).items() if "default" in field} | own
