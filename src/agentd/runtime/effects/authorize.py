"""The one decision on whether an effect may be carried out: its grant, its arguments, the budget, the operator's rules,
the origin of its destinations, and its approval.

It does no IO, reads no clock and changes nothing. So it can be asked again just before sending, and can be run over
the effects of a past run, to see what other settings would have made of them.
"""

from collections.abc import Mapping
from typing import Protocol, TypeVar

from agentd.base.addresses import Address
from agentd.base.authorized import Authorized
from agentd.base.destinations import destinations_of
from agentd.base.effects import (
    Approvable,
    AskModel,
    CallPeer,
    CallTool,
    Inline,
    ReadResource,
    SendHttp,
    ServerRequest,
    Work,
)
from agentd.base.outcomes import Deferred, Failure, NeedsApproval, ToolOutput
from agentd.base.provenance import STRANGER, Caller
from agentd.tools.call_policy import CallPolicy
from agentd.tools.destinations import line_to_allow, origins
from agentd.tools.policy import approves, needs_approval, resource_reader
from agentd.tools.rules import Ruling, names_tool, ruling_on
from agentd.workflow.approvals import proposal_of, proposal_of_request

E = TypeVar("E", bound=Work | Inline)

HeldBack = ToolOutput | NeedsApproval | Deferred | Failure
"""The outcome of an effect that may not be carried out, or not yet."""


class Budget(Protocol):
    """The instance's budget, of which `authorize` only reads."""

    def refusal(self, now: float, workflow: str, model: str) -> Deferred | Failure | None: ...


class _Proof(Authorized[E]):
    def __init__(self, effect: E, counters: tuple[str, ...]) -> None:
        self._effect = effect
        self._counters = counters

    @property
    def effect(self) -> E:
        return self._effect

    @property
    def counters(self) -> tuple[str, ...]:
        return self._counters


def authorize(
    effect: E,
    policy: CallPolicy,
    budget: Budget | None,
    now: float,
    caller: Caller = STRANGER,
    calls: Mapping[str, int] | None = None,
    workflow: str = "",
) -> Authorized[E] | HeldBack:
    """Gives the proof that sending demands, or else the outcome to record.

    `calls` has the count so far for each of `counters_of` the effect. The budget counts it for `workflow`.
    Approval comes last, so that nobody is asked about a call that would be refused anyway.
    """
    if isinstance(effect, ServerRequest) and (problem := _problem_with(effect, policy)):
        return ToolOutput(problem, error="refused")
    if isinstance(effect, AskModel) and budget and (over_budget := budget.refusal(now, workflow, effect.model)):
        return over_budget
    ruling = _ruling(effect, policy, caller, calls or {})
    if ruling.action == "deny":
        return ToolOutput(f"A rule refuses this call. {ruling.reason}", error="refused", by_rule=True)
    is_approved = isinstance(effect, Approvable) and effect.approved
    if ruling.action != "allow" and not is_approved and (held := _hold(effect, policy, caller, ruling)):
        return held
    return _Proof(effect, ruling.counters)


def counters_of(effect: Work | Inline, policy: CallPolicy) -> list[str]:
    """Those of the rules whose `max_calls` could apply to the effect."""
    if not (policy.rules and isinstance(effect, Approvable) and _is_ruled(effect)):
        return []
    name = proposal_of(effect).tool
    return [rule.counter for rule in policy.rules if rule.max_calls is not None and names_tool(rule, name)]


def names_an_address(effect: Work | Inline, policy: CallPolicy, caller: Caller) -> bool:
    """Whether judging the effect is likely to ask the caller where an address came from."""
    match effect:
        case CallTool(chosen=True) if policy.rules:
            return True
        case CallTool() if caller.taint and (effect.chosen or caller.has_model_text):
            return bool(destinations_of(effect.arguments))
        case SendHttp() | ReadResource():
            return bool(caller.taint) and caller.has_model_text
    return False


def _problem_with(request: ServerRequest, policy: CallPolicy) -> str | None:
    if problem := policy.grant_problem(request) or policy.secret_problem(request):
        return problem
    return policy.schema_problem(request) if isinstance(request, CallTool) else None


def _ruling(effect: Work | Inline, policy: CallPolicy, caller: Caller, calls: Mapping[str, int]) -> Ruling:
    if not (policy.rules and isinstance(effect, Approvable) and _is_ruled(effect)):
        return Ruling()
    _, name, arguments = proposal_of(effect)
    return ruling_on(name, arguments, policy.rules, policy.destinations, caller, calls)


def _is_ruled(call: Approvable) -> bool:
    """Rules are for what a model chose. To follow up a peer's task is no new choice."""
    return call.chosen and not (isinstance(call, CallPeer) and (call.op != "send" or call.task))


def _hold(effect: Work | Inline, policy: CallPolicy, caller: Caller, ruling: Ruling) -> HeldBack | None:
    """What becomes of an effect that no rule and no person has allowed."""
    reasons = [ruling.reason] if ruling.action == "ask" else []
    if unknown := _unknown_destinations(effect, policy, caller):
        reason = f"{origins(unknown, caller)} {line_to_allow(unknown)}"
        if not reasons and (policy.destinations.unknown == "deny" or isinstance(effect, ReadResource)):
            return ToolOutput(f"The call was not made. {reason}", error="refused", by_rule=True)
        reasons.append(reason)
    return NeedsApproval("\n".join(reasons)) if reasons or _is_listed_for_approval(effect, policy) else None


def _unknown_destinations(effect: Work | Inline, policy: CallPolicy, caller: Caller) -> list[Address]:
    match effect:
        case CallTool() if caller.taint:
            tool, arguments, is_chosen = policy.tool(effect), effect.arguments, effect.chosen
        case ReadResource(name, prompt=prompt) if caller.taint and prompt:
            tool, arguments, is_chosen = resource_reader(name), effect.arguments, False
        case ReadResource(name, str(uri)) if caller.taint and uri.lstrip().lower().startswith("http"):
            tool, arguments, is_chosen = resource_reader(name), {"uri": uri}, False
        case SendHttp() if caller.taint and caller.has_model_text:
            return policy.destinations.unknown_in_request(effect, proposal_of_request(effect).arguments, caller)
        case _:
            return []
    server = policy.servers[tool.server].server
    return policy.destinations.unknown_destinations(tool, server, arguments, is_chosen, caller)


def _is_listed_for_approval(effect: Work | Inline, policy: CallPolicy) -> bool:
    if isinstance(effect, CallTool):
        return effect.chosen and needs_approval(policy.tool(effect), policy.approve)
    return effect.approval_name is not None and approves(policy.approve, effect.approval_name)
