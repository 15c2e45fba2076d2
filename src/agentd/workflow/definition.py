"""A workflow: named steps, each of one of the kinds declared here."""

from typing import Annotated, Literal

from pydantic import Field

from agentd.base.values import Json
from agentd.config.fields import Section
from agentd.workflow.agent.loop import Agent
from agentd.workflow.context import Context
from agentd.workflow.step import Scope, Step


class Once(Step):
    kind: Literal["once"]

    async def run(self, cx: Context, scope: Scope) -> Json:
        return None


class AgentStep(Step):
    kind: Literal["agent"]
    instruction: str

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await Agent(cx, grant=()).work(self.instruction)


class Finish(Step):
    kind: Literal["finish"]

    async def run(self, cx: Context, scope: Scope) -> Json:
        return scope.outputs[self.depends_on[0]]


class Workflow(Section):
    name: str
    steps: dict[str, Annotated[Once | AgentStep | Finish, Field(discriminator="kind")]]


def job(instruction: str) -> dict[str, Json]:
    """The definition that an instruction alone stands for."""
    steps = {
        "start": {"kind": "once"},
        "agent": {"kind": "agent", "depends_on": ["start"], "instruction": instruction},
        "finish": {"kind": "finish", "depends_on": ["agent"]},
    }
    return {"name": "job", "steps": steps}
