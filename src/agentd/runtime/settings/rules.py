"""`agent.rules`: the operator's conditions on a model's calls."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from agentd.base.values import Json, digest_of
from agentd.config.fields import CountFromZero, Many, Section, required, setting
from agentd.tools.rules import Action
from agentd.workflow.cel import DataError, Expression
from agentd.workflow.fields import expression

_CONTROL_TOOLS = "workflow_run", "delegate"


def _compiles(condition: Expression) -> Expression:
    condition.check(("args", "tainted"), predicates=("has_unknown_address",))
    return condition


class Rule(Section):
    """A rule on a model's calls."""

    tool: Many[str] = required("Globs over `server.tool`, `workflow_run` and `delegate`.", min_length=1)
    when: Annotated[Expression, *expression(), AfterValidator(_compiles)] | None = setting(
        None, "Which of those calls. It sees `args`, `tainted` and `has_unknown_address(text)`. If it fails, it denies."
    )
    then: Action | None = setting(None, "What to do. `allow` skips `agent.approve` and the destination check.")
    reason: str = setting("", "Shown to the person who is asked, or to the model that is refused.")
    max_calls: CountFromZero | None = setting(
        None, "Denies the calls after this many in a run. With no `then`, the others go on to the next rule."
    )

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.then is None and self.max_calls is None:
            raise ValueError("needs then, max_calls or both.")
        if self.then == "deny" and self.max_calls is not None:
            raise ValueError("max_calls would do nothing beside then: deny. By itself, it denies the calls past it.")
        return self

    @cached_property
    def counter(self) -> str:
        """It stays the same if a reload moves the rule, or changes its limit."""
        return digest_of([self.tool, self.when and self.when.source], 12)

    @property
    def server_globs(self) -> list[str]:
        return [glob for glob in self.tool if glob not in _CONTROL_TOOLS]

    def applies(self, arguments: Json, tainted: bool, has_unknown_address: Callable[[Json], bool]) -> bool:
        scope, predicates = {"args": arguments, "tainted": tainted}, {"has_unknown_address": has_unknown_address}
        try:
            return self.when is None or self.when.holds(scope, predicates)
        except DataError as error:
            raise ValueError(str(error)) from None
