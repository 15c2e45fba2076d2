"""Steps for the instance's memory, which outlives runs."""

from typing import Annotated

from pydantic import Field

from agentd.base.effects import MOST_HITS, UseMemory
from agentd.base.values import Json
from agentd.config.fields import Count, required, setting
from agentd.workflow.context import Context
from agentd.workflow.fields import AnyTemplate, DurationTemplate, TextTemplate
from agentd.workflow.step import Step, step_kind
from agentd.workflow.steps.waits import seconds_of
from agentd.workflow.templates import Scope


@step_kind("memory.get")
class MemoryGet(Step):
    """Reads the instance's memory, which outlives runs. Outputs `{found, value}`."""

    key: TextTemplate = required("The key.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await cx.inline(UseMemory("get", self.key.text(scope)))


@step_kind("memory.set")
class MemorySet(Step):
    """Writes a value, and outputs it."""

    key: TextTemplate = required("The key.")
    value: AnyTemplate = required("The value.")
    ttl: DurationTemplate | None = setting(None, "Forget it after this long.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        value = self.checked(self.value.render(scope))
        await cx.inline(
            UseMemory("set", self.key.text(scope), value, seconds_of(self.ttl, scope) if self.ttl else None)
        )
        return value


@step_kind("memory.list")
class MemoryList(Step):
    """Outputs the keys, in order."""

    prefix: TextTemplate = setting("", "Only those that start with this.")
    limit: Count | None = setting(None, "Only the first so many.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await cx.inline(UseMemory("list", self.prefix.text(scope), limit=self.limit))


@step_kind("memory.search")
class MemorySearch(Step):
    """[Searches memory](long-work.md#memory) by words. Outputs a list of `{key, text, source, taint}`, best first."""

    query: TextTemplate = required("The words.")
    prefix: TextTemplate = setting("", "Only keys that start with this.")
    limit: Annotated[Count, Field(le=MOST_HITS)] = setting(10, "The most entries to give.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        query = self.query.text(scope)
        return await cx.inline(UseMemory("search", self.prefix.text(scope), query=query, limit=self.limit))


@step_kind("memory.delete")
class MemoryDelete(Step):
    """Forgets a key. Outputs `{found}`."""

    key: TextTemplate = required("The key.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await cx.inline(UseMemory("delete", self.key.text(scope)))
