"""What every kind of step has. A kind is declared once, as a subclass."""

from dataclasses import dataclass

from agentd.base.values import Json
from agentd.config.fields import Many, Section, setting
from agentd.workflow.context import Context


@dataclass(frozen=True)
class Scope:
    """The data that a step can read."""

    outputs: dict[str, Json]


class Step(Section):
    kind: str
    depends_on: Many[str] = setting([], "The steps that must end first.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        """Returns the step's output, or raises `StepFailed`."""
        raise NotImplementedError
