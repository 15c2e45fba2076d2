"""Principals, their roles, and the errors that tell them no. Each command declares the roles that may use it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from agentd.base.provenance import TRUSTED, Provenance

Role = Literal["operator", "user", "agent", "observer", "approver"]

OPERATOR = "operator"
"""The name that every operator has, unless a rule gives it another. So all its clients show the same chat."""

Roles = frozenset[Role]
OPERATORS: Roles = frozenset({"operator"})
READERS: Roles = frozenset({"operator", "observer"})
CALLERS: Roles = frozenset({"operator", "user", "agent"})
DECIDERS: Roles = CALLERS | {"approver"}
APPROVERS: Roles = frozenset({"operator", "approver"})
TASK_READERS = READERS | CALLERS
EVERYONE = TASK_READERS | DECIDERS


class Denied(Exception):
    """What was asked cannot be done. The message is for whoever asked."""


class Unreachable(Denied):
    """The instance gave no answer. The message says if it may have acted all the same."""


class Forbidden(Denied):
    """The principal's role or grants do not allow it."""


class NotFound(Denied):
    """It does not exist, or is another's. Nobody is told which."""


class Conflict(Denied):
    """It repeats the id of an earlier request, or its signature, and is not the same request."""


class Overloaded(Denied):
    """There is no room for it now, so the caller may try again."""


class Stopping(Denied):
    """The supervisor is draining, and takes on nothing new."""


@dataclass(frozen=True)
class Principal:
    """Whoever is asking: a person or a program, with a role."""

    name: str
    """It owns the tasks and conversations of this name."""
    role: Role = "operator"
    grants: tuple[str, ...] = ()
    via: str = ""
    """What tells it apart from others of its name."""
    is_paired: bool = False
    """Whether it signed in with a code, and so for a limited time."""

    def __str__(self) -> str:
        return f"{self.name} ({self.via})" if self.via else self.name

    @property
    def provenance(self) -> Provenance | None:
        """Of its words. A person's are trusted, and another agent's are a stranger's."""
        return None if self.role == "agent" else TRUSTED

    @property
    def sees_all(self) -> bool:
        return self.role in READERS

    @property
    def workflows(self) -> tuple[str, ...]:
        """Globs over the workflows that it may run."""
        if self.role == "operator":
            return ("*",)
        return self.grants if self.role in CALLERS else ()

    def check(self, op: str, roles: Roles) -> None:
        if self.role not in roles:
            raise Forbidden(f"the role {self.role} may not use {op}")

    def sees(self, owner: str) -> bool:
        return self.sees_all or (owner == self.name and self.role in CALLERS)

    def sees_requests_of(self, owner: str) -> bool:
        return self.role in APPROVERS or self.sees(owner)

    def may_run(self, workflow: str) -> bool:
        return any(fnmatchcase(workflow, glob) for glob in self.workflows)
