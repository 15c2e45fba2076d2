"""The commands that sign a client in, and tell it what it may use."""

from msgspec import Struct, field

from agentd.base import attachments
from agentd.base.values import Json
from agentd.runtime.access import (
    EVERYONE,
    OPERATORS,
    Role,
)
from agentd.runtime.control.ops.command import Change, Query
from agentd.runtime.runs.request_views import Input


class WorkflowInfo(Struct):
    name: str
    description: str
    schema: Json
    inputs: list[Input] = []


class SkillInfo(Struct):
    name: str
    description: str


class FileLimits(Struct):
    """What one message may have attached. Sizes are in bytes."""

    files: int = attachments.MOST_FILES
    total: int = attachments.LARGEST_TOTAL
    image: int = attachments.LARGEST_IMAGE


class SessionInfo(Struct):
    principal: str
    role: Role
    may: list[str]
    agent: str
    version: str
    model: str | None
    converses: bool
    web: bool
    debug: bool
    pairing: bool
    workflows: list[WorkflowInfo]
    skills: list[SkillInfo]
    attachments: FileLimits = field(default_factory=FileLimits)


class GetSession(Query[SessionInfo]):
    """Show who the client is signed in as, and what it may use."""

    op = "session"
    roles = EVERYONE


def composer_values(session: SessionInfo, conversation: str, task: str, tokens: int) -> dict[str, str]:
    """What each `$name` stands for. The listener puts them into a line, and the terminal shows them as it completes."""
    return {
        "model": session.model or "",
        "tokens": str(tokens),
        "agent": session.agent,
        "version": session.version,
        "principal": session.principal,
        "conversation": conversation,
        "task": task,
    }


class PairingCode(Struct):
    code: str
    expires: str
    role: Role


class Pair(Change[PairingCode]):
    """Make a code that signs another client in."""

    op = "pair"
    roles = OPERATORS


class SignedIn(Struct):
    """What `POST /pair` gives for a code."""

    token: str
    role: Role
    expires: str


ListenerSessionCommand = GetSession | Pair
