"""An agent's tools: what the model is offered, and what becomes of each call that it makes."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentd.base.effects import CallTool, Catalogue, Grant, Tool, ToolOutput
from agentd.base.errors import suggest
from agentd.base.events import Refused
from agentd.base.messages import ToolCall, ToolResult, ToolSpec
from agentd.base.schemas import violations
from agentd.base.text import clip
from agentd.base.values import Json, parse_json
from agentd.workflow.agent.control import CONTROL_TOOLS, FINISH
from agentd.workflow.agent.names import name_tools
from agentd.workflow.agent.repetition import Repetition
from agentd.workflow.agent.shelf import Shelf
from agentd.workflow.calling import Doubt, call_tool
from agentd.workflow.context import Context

if TYPE_CHECKING:
    from agentd.workflow.agent.crew import Crew

MOST_CALLS_AT_ONCE = 16
_UNKNOWN = "No answer came ({}), so the outcome is unknown: the call may have run. Check before you repeat it."


class Toolbox:
    def __init__(
        self,
        cx: Context,
        grant: Grant,
        control_tools: tuple[str, ...],
        doubt: Doubt,
        catalogue: Catalogue,
        crew: "Crew | None",
    ) -> None:
        self.cx = cx
        self.crew = crew
        self.grant = grant
        self.control_tools = control_tools
        self.workflows: dict[str, ToolSpec] = {}
        self.shelf = Shelf(cx.run.rules.tool_result_bytes, can_page="result_read" in control_tools)
        self.repetition = Repetition()
        self.can_finish = "finish" in control_tools
        self.doubt = doubt
        self.tools: dict[str, Tool] = {}
        self._control = {name: tool for name, tool in CONTROL_TOOLS.items() if name in control_tools}
        self._threshold = cx.run.rules.search_threshold if "tool_search" in control_tools else math.inf
        self._offered: dict[str, ToolSpec] = {}
        self.restock(catalogue)
        if self.can_finish:
            self._offered["finish"] = FINISH

    @property
    def is_large(self) -> bool:
        """Then a tool is offered only once it has been found, or called."""
        return len(self.tools) > self._threshold

    def restock(self, catalogue: Catalogue) -> None:
        """Those that stay keep their places, and new ones go last."""
        old, self.tools, self.catalogue = self.tools, name_tools(catalogue.tools), catalogue
        self.workflows |= {workflow.name: workflow for workflow in catalogue.workflows}
        for name in old.keys() - self.tools.keys():
            self._offered.pop(name, None)
        self.load([name for name in self.tools if name in self._offered or not self.is_large])

    def load(self, names: Sequence[str]) -> None:
        """Past the threshold, the older half go at once, since each removal costs the provider's cache."""
        tools = {name: tool for name in names if (tool := self.tools.get(name))}
        self._offered |= {name: ToolSpec(name, tool.description, tool.schema) for name, tool in tools.items()}
        loaded = [name for name in self._offered if name in self.tools]
        if len(loaded) > self._threshold:
            for name in [name for name in loaded if name not in tools][: (len(loaded) + 1) // 2]:
                del self._offered[name]

    def offer(self) -> tuple[ToolSpec, ...]:
        """A control tool joins the end of the list once it can be of use, so the rest stays cacheable."""
        for name, tool in self._control.items():
            if described := tool.describe(self):
                self._offered[name] = described
        return tuple(self._offered.values())

    async def run_all(self, calls: dict[str, ToolCall]) -> dict[str, ToolOutput]:
        """Together if all are read-only, and else in order."""
        if calls and self.cx.is_new(next(iter(calls))):
            self.cx.check_spending()
        self.load([call.name for call in calls.values() if call.name not in self._offered])
        at_once = MOST_CALLS_AT_ONCE if all(map(self._is_read_only, calls.values())) else 1
        outputs = await self.cx.gather(map(self._run_or_refuse, calls, calls.values()), at_once)
        return dict(zip(calls, outputs, strict=True))

    def _is_read_only(self, call: ToolCall) -> bool:
        tool = self.tools.get(call.name) or self._control.get(call.name)
        return tool is not None and tool.read_only

    async def _run_or_refuse(self, name: str, call: ToolCall) -> ToolOutput:
        try:
            return await self._run(name, call)
        except ValueError as error:
            return self.refuse(name, call, str(error))

    async def _run(self, name: str, call: ToolCall) -> ToolOutput:
        if call.name not in self._offered and call.name not in self.tools:
            hint = suggest(call.name, self._offered | self.tools)
            raise ValueError(f"You have no tool named {clip(call.name, 100)!r}. {hint}")
        arguments = arguments_of(call)
        if tool := self.tools.get(call.name):
            key = self.cx.key_for(f"{self.cx.node.key}/{name}")
            chosen = CallTool(tool.server, tool.name, arguments, key, self.grant, chosen=True)
            return await call_tool(self.cx, name, chosen, self.doubt)
        if wrong := violations(self._offered[call.name].schema, arguments):
            raise ValueError(f"The arguments do not fit the tool: {wrong}")
        return await self._control[call.name].handle(self, name, arguments)

    def refuse(self, name: str, call: ToolCall, reason: str) -> ToolOutput:
        if self.cx.is_new(name):
            self.cx.record(Refused(self.cx.child(name).node.key, clip(call.name, 100), reason))
        return ToolOutput(reason, error="refused")

    def result(self, name: str, call: ToolCall, output: ToolOutput) -> ToolResult:
        text = _UNKNOWN.format(output.text) if output.error == "unknown" else output.text
        return ToolResult(call.id, self.shelf.fit(name, text or "(no output)"), output.error is not None, output.images)


def arguments_of(call: ToolCall) -> dict[str, Json]:
    """Raises `ValueError`, with words for the model."""
    try:
        arguments = parse_json(call.arguments.strip() or "{}")
    except ValueError as error:
        raise ValueError(f"The arguments are not valid JSON ({error}). Send the call again.") from None
    if not isinstance(arguments, dict):
        raise ValueError("The arguments must be a JSON object.")
    return arguments
