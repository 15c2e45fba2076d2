"""Making a decision of a `request.decide` command, with the person's corrections and the later calls of the turn.

It is all or nothing: if any part cannot be used, `Denied` says why, and the request stays open.
"""

from collections.abc import Callable

from msgspec.structs import replace

from agentd.base.effects import Approvable, AskPerson, HeldCall
from agentd.base.fields import corrections
from agentd.base.outcomes import Decision
from agentd.base.schemas import violations
from agentd.base.text import count
from agentd.base.values import Json
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.runs import answers
from agentd.runtime.runs.edits import edited
from agentd.runtime.runs.typed import properties_of, read_fields
from agentd.workflow.approvals import approved, proposal_of, schema_of

Objection = Callable[[Approvable], str | None]
"""Says why the gate would refuse a call, if it would."""

_SCHEMA_CPU_SECONDS = 1.0


def decision_for(request: AskPerson, given: ops.DecideRequest, by: str, objection: Objection) -> Decision:
    if given.fields is not None and given.value is not None:
        raise Denied("give either a value or fields")
    if text := given.text.strip():
        if given.approve is not None or given.value is not None or given.fields is not None or given.reason:
            raise Denied("text is a whole answer, so give nothing beside it")
        decision = answers.from_text(given.id, request, text)
    elif request.tool is not None and given.approve and (given.fields or given.value is not None):
        if not request.calls:
            raise Denied("this call cannot be corrected. Approve it as it is, or reject it")
        decision = _corrected(request.calls[0], given.value, given.fields, objection)
    else:
        decision = answers.from_arguments(given.id, request, given.approve, _value(request, given), given.reason)
    draft = answers.draft_of(request) if answers.kind_of(request) == "confirmation" else None
    if decision.verdict == "approved" and draft is not None:
        decision = replace(decision, corrections=corrections(draft, decision.value))
    later = _later_decisions(request, given, decision, objection)
    return replace(decision, by=by, later={name: replace(each, by=by) for name, each in later.items()})


def verdict_of(id: str, run: str, request: AskPerson, decision: Decision) -> ops.Verdict:
    later = [
        ops.LaterVerdict(number, proposal_of(held.call).tool, made.verdict, list(made.corrections))
        for number, held in enumerate(request.calls, 1)
        if (made := decision.later.get(held.name))
    ]
    return ops.Verdict(id, run, decision.verdict, list(decision.corrections), later)


def _value(request: AskPerson, given: ops.DecideRequest) -> Json:
    """The answer to a question. Fields that go with a yes correct its draft."""
    schema, draft = request.schema, answers.draft_of(request)
    if given.fields is None or (request.tool is not None and given.approve):
        return given.value
    takes_any_field = schema and (schema.get("additionalProperties") or (draft is None and not properties_of(schema)))
    if given.approve and not takes_any_field:
        return edited({} if draft is None else draft, given.fields, schema)
    return read_fields(given.fields, schema)


def _later_decisions(
    request: AskPerson, given: ops.DecideRequest, first: Decision, objection: Objection
) -> dict[str, Decision]:
    decisions = {}
    if given.all:
        alike = Decision(first.verdict, True if first.verdict == "approved" else None, first.reason)
        decisions = {held.name: alike for held in request.calls[1:]}
    if len({each.call for each in given.later}) < len(given.later):
        raise Denied("later decides one call twice")
    for each in given.later:
        if not 2 <= each.call <= len(request.calls):
            raise Denied(f"the request has no later call {each.call}. It has {count(len(request.calls), 'call')}")
        held = request.calls[each.call - 1]
        try:
            decisions[held.name] = _later_decision(held, each, objection)
        except Denied as denial:
            raise Denied(f"call {each.call}: {denial}") from None
    return decisions


def _later_decision(held: HeldCall, given: ops.DecideLater, objection: Objection) -> Decision:
    if not given.approve:
        return Decision("rejected", reason=given.reason)
    if given.fields is not None and given.value is not None:
        raise Denied("give either a value or fields")
    return _corrected(held, given.value, given.fields, objection)


def _corrected(held: HeldCall, value: Json, fields: dict[str, str] | None, objection: Objection) -> Decision:
    """The approval of a call with `value` as its arguments, or with these `fields` changed."""
    original, schema = proposal_of(held.call).arguments, schema_of(held)
    arguments = edited(original, fields or {}, schema) if value is None else value
    if not isinstance(arguments, dict):
        raise Denied("a call's corrected arguments must be a JSON object")
    if not (changes := corrections(original, arguments)):
        return Decision("approved", True)
    if schema and (wrong := violations(schema, arguments, _SCHEMA_CPU_SECONDS)):
        raise Denied(f"the correction does not fit the tool, so nothing is decided: {wrong}")
    if problem := objection(approved(held.call, arguments)):
        raise Denied(f"the corrected call would be refused, so nothing is decided. {problem}")
    return Decision("approved", True, arguments=arguments, corrections=changes)
