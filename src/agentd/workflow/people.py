"""Durable requests for a person: approvals and questions, each decided once."""

import hashlib

from agentd.base.effects import AskPerson
from agentd.base.outcomes import Decision
from agentd.base.values import Json
from agentd.workflow.context import Context

ANY_ANSWER: Json = {"$comment": "Any answer will do."}
"""The schema of an open question that takes whatever the person says. With no schema, it would be a confirmation."""


def request_id(run_id: str, key: str, request: AskPerson) -> str:
    """An id stands for one request as it was shown, so an answer never decides another that took its place."""
    retried = f"#{request.reopenings}" if request.reopenings else ""
    return hashlib.sha256(f"{run_id}/{key}{retried}{request.digest}".encode()).hexdigest()[:12]


async def ask(cx: Context, name: str, question: str, schema: Json = ANY_ANSWER) -> Decision:
    return await cx.perform(name, AskPerson(question, expiry(cx), schema), Decision)


async def approve(cx: Context, name: str, question: str, tool: str, arguments: Json, reason: str = "") -> Decision:
    request = AskPerson(question, expiry(cx), tool=tool, arguments=arguments, reason=reason)
    return await cx.perform(name, request, Decision)


def why_not_granted(decision: Decision) -> str:
    """Why a request was not granted, as a phrase."""
    if decision.verdict == "rejected":
        return "a person rejected it" + (f": {decision.reason}" if decision.reason else "")
    return "nobody answered in time" if decision.verdict == "expired" else "nobody can answer here"


def expiry(cx: Context) -> float:
    return cx.now + cx.run.config.approval_timeout
