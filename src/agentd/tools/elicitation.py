"""A server's questions for a person, in both eras of the protocol."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import mcp_types as types

from agentd.base.outcomes import Decision, NeedsInput, Question
from agentd.base.values import check_depth
from agentd.tools.errors import Rejected
from agentd.tools.pausing import Pausable

Asker = Callable[[Question], Awaitable[Decision]]


@dataclass(eq=False)
class _OpenCall:
    ask: Asker
    limit: Pausable
    questions: int = 0


_CALLER: ContextVar[_OpenCall | None] = ContextVar("caller", default=None)


class OpenCalls:
    """An older server asks in the middle of a call, and holds the call open until it is answered."""

    def __init__(self) -> None:
        self._calls: list[_OpenCall] = []

    @contextmanager
    def during(self, ask: Asker, limit: Pausable) -> Iterator[None]:
        self._calls.append(call := _OpenCall(ask, limit))
        token = _CALLER.set(call)
        try:
            yield
        finally:
            _CALLER.reset(token)
            self._calls.remove(call)

    async def elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        # Over HTTP a question comes on its call's own stream. On stdio nothing says which call it is for.
        caller = _CALLER.get()
        suspects = [caller] if caller and caller in self._calls else self._calls[::-1]
        with ExitStack() as pauses:
            for call in suspects:
                pauses.enter_context(call.limit.paused())
            while suspects := [call for call in suspects if call in self._calls]:
                host = min(suspects, key=lambda call: call.questions)
                host.questions += 1
                decision = await host.ask(_question(params))
                host.questions -= 1
                if decision.verdict != "expired" or host in self._calls:  # Or else it was another call's question.
                    return _result(decision)
        return types.ElicitResult(action="cancel")


def needs_input(result: types.InputRequiredResult) -> NeedsInput:
    requests = result.input_requests or {}
    questions = {key: _question(each.params) for key, each in requests.items() if isinstance(each, types.ElicitRequest)}
    if len(questions) < len(requests):
        raise Rejected("the server asked for sampling or roots, which agentd does not offer")
    return NeedsInput(questions, result.request_state)


def responses(answers: Mapping[str, Decision]) -> types.InputResponses | None:
    return {key: _result(decision) for key, decision in answers.items()} or None


def _question(params: types.ElicitRequestParams) -> Question:
    if isinstance(params, types.ElicitRequestURLParams):
        return Question(f"{params.message} {params.url}")
    check_depth(params.requested_schema)
    return Question(params.message, params.requested_schema)


def _result(decision: Decision) -> types.ElicitResult:
    if decision.verdict == "approved":
        return types.ElicitResult(action="accept", content=decision.value if isinstance(decision.value, dict) else None)
    return types.ElicitResult(action="decline" if decision.verdict == "rejected" else "cancel")
