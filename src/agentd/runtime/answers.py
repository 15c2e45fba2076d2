"""Turning what a person says about a request into its decision."""

from agentd.base.effects import AskPerson, Decision
from agentd.base.schemas import violations
from agentd.base.values import Json, as_text, parse_json
from agentd.runtime.access import Denied

_YES, _NO = ("y", "yes"), ("n", "no")


def decision(id: str, request: AskPerson, approve: bool | None, value: Json, reason: str, by: str) -> Decision:
    """Raises `Denied` unless it is a whole answer to the request."""
    if approve is False:
        return Decision("rejected", reason=reason, by=by)
    if value is not None:
        if request.tool is not None:
            raise Denied(f"the request {id} is an approval. Use approve or reject")
        return Decision("approved", _fitting(value, request.schema), by=by)
    if approve is None:
        raise Denied("give approve, as true or false, or a value")
    if needs_value(request.schema):
        raise Denied(f"the request {id} needs a value. Use `agentd runs answer {id} VALUE`")
    return Decision("approved", _bare_approval(request.schema), by=by)


def needs_value(schema: Json) -> bool:
    return bool(schema and violations(schema, _bare_approval(schema)))


def what_fits(schema: Json) -> str:
    """What a person is told of a question's schema."""
    how = "The answer must fit" if needs_value(schema) else "Approving is enough. An answer must fit"
    return f"{how} {as_text(schema)}"


def read_line(request: Json, line: str) -> dict[str, Json]:
    """A typed reply, as the arguments of `request.decide`.

    Where yes or no will do, a plain "no" must never pass as an answer and let the run go on.
    """
    bare = line.lower().rstrip(".!")
    is_yes, is_no = bare in _YES, bare in _NO
    if line and not request["tool"] and (needs_value(request["schema"]) or not (is_yes or is_no)):
        return {"id": request["id"], "value": line}
    if is_yes:
        return {"id": request["id"], "approve": True}
    word, _, reason = line.partition(" ")
    return {"id": request["id"], "approve": False, "reason": reason if word.lower().rstrip(".!,") in _NO else line}


def _bare_approval(schema: Json) -> Json:
    """The answer that approving gives: a form left as it is, or `true`."""
    return _with_defaults({}, schema) if schema and schema.get("type") == "object" else True


def _fields(schema: Json) -> dict[str, Json]:
    """A server's form may be malformed."""
    return fields if isinstance(fields := schema.get("properties"), dict) else {}


def _with_defaults(answer: Json, schema: Json) -> Json:
    """A form's fields that are left out take their defaults."""
    if not isinstance(answer, dict):
        return answer
    fields = _fields(schema).items()
    return {name: each["default"] for name, each in fields if isinstance(each, dict) and "default" in each} | answer


def _fitting(value: Json, schema: Json) -> Json:
    """Text is JSON if it reads as that. A form's only field need not be named."""
    try:
        readings = [parse_json(value), value] if isinstance(value, str) else [value]
    except ValueError:
        readings = [value]
    if not schema:
        return readings[0]
    if len(fields := list(_fields(schema))) == 1:
        readings += [{fields[0]: reading} for reading in readings]
    for reading in (_with_defaults(each, schema) for each in readings):
        if not violations(schema, reading):
            return reading
    raise Denied(f"the answer does not fit: {violations(schema, readings[0])}")
