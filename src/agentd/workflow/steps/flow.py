"""Steps that choose a way, or end it."""

from functools import cached_property
from typing import Literal

from agentd.base.events import Noted
from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.config.fields import Word, required, setting
from agentd.workflow.cel import check_unaltered
from agentd.workflow.computing import DataStep
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, Condition, TextTemplate
from agentd.workflow.step import step_kind
from agentd.workflow.templates import Scope

REASON = "+reason"
"""Follows the key of a `finish`, to note its reason."""
_LONGEST_REASON = 2000


@step_kind("switch")
class Switch(DataStep):
    """Takes one branch and prunes the others. Outputs the value of `on`.

    A step whose parents are all pruned is pruned too. With no match and no `default`, the switch fails.
    """

    on: AnyTemplate = required("The value to match.")
    cases: dict[str, Word] = required("The step to take, by value.")
    default: Word | None = setting(None, "The step to take otherwise.")

    def compute(self, scope: Scope) -> Json:
        if self.choose(value := check_unaltered(self.on.render(scope), "on")) is None:
            raise StepFailed(f"no case matches {clip(as_text(value), 100)!r}, and there is no default")
        return value

    def choose(self, value: Json) -> str | None:
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        return self.cases.get(as_text(value)) or self.cases.get(as_text(whole)) or self.default

    def targets(self) -> set[str]:
        return {*self.cases.values(), *filter(None, [self.default])}


@step_kind("assert")
class Assert(DataStep):
    """Fails unless a condition holds."""

    condition: Condition = required("What must be true.")
    message: TextTemplate | None = setting(None, "The error otherwise.")

    def compute(self, scope: Scope) -> Json:
        if not self.condition.holds(scope):
            raise StepFailed(self.message.text(scope) if self.message else f"{self.condition} is false")
        return True


@step_kind("fail")
class Fail(DataStep):
    """Fails."""

    message: TextTemplate = setting("a fail step was reached", "The error.")
    code: AnyTemplate | None = setting(None, "A code for programs. The step, and a run that it fails, output `{code}`.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        code = None if self.code is None else _checked_code(self.code.render(scope))
        try:
            return await super().run(cx, scope)
        except StepFailed as failure:
            if code is None:
                raise
            raise StepFailed(f"{failure} (code {code})", failure.status, {"code": code}) from None

    def compute(self, scope: Scope) -> Json:
        raise StepFailed(self.message.text(scope))


def _checked_code(code: Json) -> Json:
    if not isinstance(code, str | int):
        raise StepFailed(f"code must be text or a whole number, and is {clip(as_text(code), 60)!r}")
    return code


@step_kind("noop")
class Noop(DataStep):
    """Does nothing. Useful as a branch's target, or to join branches."""

    def compute(self, scope: Scope) -> Json:
        return None


@step_kind("finish")
class Finish(DataStep):
    """Ends the run, or the body that it is in, once the steps under way and any side branches have ended.

    The first to be reached wins. See [what it cuts short](workflows.md#finishing).
    """

    status: Literal["completed", "partial", "refused", "failed"] = setting("completed", "How the run ends.")
    output: AnyTemplate | None = setting(
        None, "The result. By default its one parent's output, or a map by id if several have one."
    )
    reason: TextTemplate | None = setting(
        None, "Why. `agentd runs show` gives it, and with any `status` but `completed`, so does the run's error."
    )

    async def run(self, cx: Context, scope: Scope) -> Json:
        step = next(node for node in cx.node.lineage() if not node.name.startswith("#"))
        if self.reason is not None and cx.run.node(step.key + REASON).last is None:
            cx.record(Noted(step.key + REASON, clip(self.reason.text(scope), _LONGEST_REASON)))
        return await super().run(cx, scope)

    @cached_property
    def effort(self) -> int:
        return 0 if self.output is None or self.output.only_moves else 1

    def compute(self, scope: Scope) -> Json:
        if "output" in self.model_fields_set:
            return self.output and self.output.render(scope)
        views = {name: scope["steps"][name] for name in scope["#parents"]}
        outputs = {name: view["output"] for name, view in views.items() if "output" in view}
        return outputs if len(outputs) > 1 else next(iter(outputs.values()), None)
