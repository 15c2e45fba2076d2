"""Who may do what. Every A2A method, command and feed event is checked here."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

Role = Literal["operator", "user", "agent", "observer"]

OPERATOR = "operator"
"""The name that every operator has, unless a rule gives it another. So all its clients show the same chat."""

_OPERATORS: set[Role] = {"operator"}
_READERS: set[Role] = {"operator", "observer"}
_CALLERS: set[Role] = {"operator", "user", "agent"}
_ALL = _READERS | _CALLERS

ROLES: dict[str, set[Role]] = {
    **dict.fromkeys(("session", "feed", "task.get", "request.list", "conversation.list", "conversation.get"), _ALL),
    **dict.fromkeys(("message.send", "workflow.run", "workflow.cancel", "request.decide"), _CALLERS),
    **dict.fromkeys(("status", "run.list", "run.get", "run.view", "subagent.list"), _READERS),
    **dict.fromkeys(("workflow.signal", "subagent.send", "subagent.kill", "tool.approve", "pair"), _OPERATORS),
    **dict.fromkeys(("pause", "resume", "drain", "reload", "run.start_once", "run.progress"), _OPERATORS),
}


class Denied(Exception):
    """What was asked cannot be done. The message is for whoever asked."""


class Forbidden(Denied):
    """Not by this principal."""


class NotFound(Denied):
    """It does not exist, or is another's. Nobody is told which."""


class Overloaded(Denied):
    """Not now."""


class Stopping(Denied):
    """Not by this supervisor, which is draining."""


@dataclass(frozen=True)
class Principal:
    name: str
    """It owns the tasks and conversations of this name."""
    role: Role = "operator"
    grants: tuple[str, ...] = ()
    via: str = ""
    """What tells it apart from others of its name."""

    def __str__(self) -> str:
        return f"{self.name} ({self.via})" if self.via else self.name

    @property
    def sees_all(self) -> bool:
        return self.role in _READERS

    @property
    def workflows(self) -> tuple[str, ...]:
        """Globs over those that it may run."""
        return ("*",) if self.role == "operator" else self.grants if self.may("workflow.run") else ()

    def may(self, op: str) -> bool:
        return self.role in ROLES[op]

    def check(self, op: str) -> None:
        if not self.may(op):
            raise Forbidden(f"the role {self.role} may not use {op}")

    def sees(self, owner: str) -> bool:
        return self.sees_all or owner == self.name

    def may_run(self, workflow: str) -> bool:
        return any(fnmatchcase(workflow, glob) for glob in self.workflows)
