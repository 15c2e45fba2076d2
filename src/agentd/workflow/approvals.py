"""Getting a call past the gate when it needs a person's approval, alone or together with the rest of its turn."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar, assert_never

from msgspec.structs import replace

from agentd.base.effects import (
    Approvable,
    AskPerson,
    CallPeer,
    CallTool,
    HeldCall,
    ScreenCalls,
    Sealed,
    SendHttp,
    StartRun,
)
from agentd.base.events import Requested, Resolved
from agentd.base.outcomes import Correction, Decision, NeedsApproval, Outcome, ToolOutput
from agentd.base.values import Json, canonical
from agentd.workflow import people
from agentd.workflow.context import Context
from agentd.workflow.tasks import Change

A = TypeVar("A", bound=Approvable)

MOST_CALLS_TOGETHER = 20
_CORRECTED = (
    "[A person corrected this call before approving it. It was made with these values in place of yours:\n{}]\n"
)


class Proposal(NamedTuple):
    """A call as a person sees it."""

    question: str
    tool: str
    arguments: dict[str, Json]


def proposal_of(call: Approvable) -> Proposal:
    match call:
        case CallTool(server, tool, arguments):
            return Proposal(f"Allow {server}.{tool}?", f"{server}.{tool}", arguments)
        case CallPeer(peer):
            return Proposal(f"Delegate to {peer}?", "delegate", {"peer": peer, "objective": call.parts[0]["text"]})
        case StartRun(workflow, inputs):
            arguments = {"name": workflow} | ({"inputs": inputs} if inputs else {})
            return Proposal(f"Run the workflow {workflow}?", "workflow_run", arguments)
        case _:
            assert_never(call)


def proposal_of_request(request: SendHttp) -> Proposal:
    """Of an `http` step. Each secret shows as its reference."""

    def text(sealed: Sealed) -> str:
        return "".join(part if isinstance(part, str) else part.reference for part in sealed)

    query = {name: text(value) for name, value in request.query.items()}
    carried = {name: value for name, value in {"query": query, "body": request.body}.items() if value}
    return Proposal(f"Allow this {request.method} request?", "http", {"url": text(request.url), **carried})


def refusal_of(decision: Decision, reason: str) -> ToolOutput:
    """The outcome of a call that was held for this reason, and not approved."""
    why = people.why_not_granted(decision).removesuffix(".")
    text = f"The call needs approval and was not made: {why}."
    if reason and decision.verdict == "unanswerable":
        text += f" {reason}"
    return ToolOutput(text, error="unapproved")


def schema_of(held: HeldCall) -> Json:
    """What corrected arguments must fit, if that is known. A correction cannot choose another peer or workflow."""
    match held.call:
        case CallTool():
            return held.schema
        case CallPeer(peer):
            fields, required = {"peer": {"const": peer}, "objective": {"type": "string"}}, ["peer", "objective"]
        case StartRun(workflow):
            fields, required = {"name": {"const": workflow}, "inputs": {"type": "object"}}, ["name"]
        case _:
            assert_never(held.call)
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def approved(call: A, arguments: dict[str, Json] | None) -> A:
    """The call as a person approved it. Their corrected `arguments`, if any, fit `schema_of` it."""
    if arguments is None:
        return replace(call, approved=True)
    if isinstance(call, CallPeer):
        return replace(call, approved=True, parts=({"text": arguments["objective"]},))
    if isinstance(call, StartRun):
        return replace(call, approved=True, inputs=arguments.get("inputs", {}))
    return replace(call, approved=True, arguments=arguments)


class Approvals:
    """The approvals of one turn's calls, or of one step's call.

    One request is open at a time. It also shows the later calls that need approval, and those that the person decides
    with it are not asked about again. Each still gets its own request and decision in the journal.
    """

    def __init__(self, cx: Context, turn: Callable[[], Sequence[HeldCall]] = tuple) -> None:
        """`turn` gives the turn's calls, in order. It is not called unless one of them needs approval."""
        self._cx = cx
        self._turn = turn
        self._decided: dict[str, tuple[HeldCall, Decision]] = {}
        """Calls that were decided ahead of time, as they were shown, by name."""
        self._asked: set[str] = set()
        self._corrections: dict[str, tuple[Correction, ...]] = {}
        self._open_requests = 0
        self._request_closed = Change(cx.frame.scheduler)

    @cached_property
    def _calls(self) -> Sequence[HeldCall]:
        return self._turn()

    async def attempt(self, names: Iterator[str], call: A) -> tuple[A, Outcome]:
        """Attempts a call under its next `names`, asking a person if the gate says so. Gives the call as it was made.

        The outcome is never `NeedsApproval`. If the gate refuses a correction, the person is asked again.
        """
        first = next(names)
        name = first.partition("+")[0]
        if name in self._decided:  # The gate may no longer hold it, and a rejection or a correction must still stand.
            reasons: list[str | None] = await self._cx.inline(ScreenCalls((call,)), first)
            reason = reasons[0] or ""
        elif isinstance(outcome := await self._cx.attempt(first, call), NeedsApproval):
            reason = outcome.reason
        else:
            return call, outcome
        while True:
            schema = next((each.schema for each in self._calls if each.name == name), None)
            decision = await self._decide(next(names), HeldCall(name, call, schema, reason))
            if decision.verdict != "approved":
                return call, refusal_of(decision, reason)
            made = approved(call, decision.arguments)
            match outcome := await self._cx.attempt(next(names), made):
                case NeedsApproval():
                    reason = outcome.reason
                case ToolOutput(problem, error="refused") if decision.arguments is not None:
                    reason = f"The corrected call was refused, so this is the original again. {problem}"
                case _:
                    self._corrections[name] = decision.corrections
                    return made, outcome

    def told(self, name: str, output: ToolOutput) -> ToolOutput:
        """A call's output as the model gets it, which first says what a person changed."""
        if not (corrections := self._corrections.get(name)):
            return output
        values = "\n".join(f"{each.field}: {each.new or '(removed)'}" for each in corrections)
        return replace(output, text=_CORRECTED.format(values) + output.text)

    async def _decide(self, ask: str, held: HeldCall) -> Decision:
        cx = self._cx
        while self._open_requests and cx.is_new(ask) and held.name not in self._decided:  # Reads run side by side.
            await self._request_closed.wait()
        self._asked.add(held.name)
        if decision := self._take_decided(held):
            request = self._request([held])
            if cx.is_new(ask):
                key = cx.child(ask).node.key
                cx.record(Requested(key, request))
                cx.record(Resolved(key, decision))
            return await cx.perform(ask, request, Decision)
        self._open_requests += 1
        try:
            later = await self._later_calls(ask, held.name)
            decision = await cx.perform(ask, self._request([held, *later]), Decision)
        finally:
            self._open_requests -= 1
        self._decided |= {each.name: (each, decision.later[each.name]) for each in later if each.name in decision.later}
        self._request_closed.announce()
        return decision

    def _take_decided(self, held: HeldCall) -> Decision | None:
        """An approval given ahead of time does not stand if the call, or the reason to ask, is not what was shown."""
        if held.name not in self._decided:
            return None
        shown, decision = self._decided.pop(held.name)
        is_same_call = canonical(proposal_of(shown.call)) == canonical(proposal_of(held.call))
        stands = decision.verdict != "approved" or (is_same_call and held.reason in ("", shown.reason))
        return decision if stands else None

    async def _later_calls(self, ask: str, name: str) -> list[HeldCall]:
        """The undecided calls after this one in its turn that need approval too."""
        cx, screen = self._cx, f"{ask}+screen"
        names = [each.name for each in self._calls]
        after = self._calls[names.index(name) + 1 :] if name in names else ()
        settled = self._asked | self._decided.keys()
        later = [each for each in after if each.name not in settled][: MOST_CALLS_TOGETHER - 1]
        was_asked_alone = cx.is_new(screen) and not cx.is_new(ask)
        if not later or was_asked_alone:
            return []
        reasons = await cx.inline(ScreenCalls(tuple(each.call for each in later)), screen)
        return [replace(each, reason=why) for each, why in zip(later, reasons, strict=False) if why is not None]

    def _request(self, calls: list[HeldCall]) -> AskPerson:
        question, tool, arguments = proposal_of(calls[0].call)
        until = people.expiry(self._cx)
        return AskPerson(question, until, tool=tool, arguments=arguments, reason=calls[0].reason, calls=tuple(calls))
