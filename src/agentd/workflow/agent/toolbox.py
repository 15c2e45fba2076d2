"""An agent's tools: what the model is offered, and what becomes of each call that it makes."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from agentd.base.effects import Approvable, CallTool, Grant, HeldCall, Inline
from agentd.base.errors import suggest
from agentd.base.events import CallDropped
from agentd.base.messages import Assistant, ToolCall, ToolResult, ToolSpec, User, arguments_of, signature_of
from agentd.base.outcomes import Catalogue, Done, Failure, Outcome, Tool, ToolOutput
from agentd.base.schemas import violations
from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.workflow.agent.keys import keyed
from agentd.workflow.agent.ledger import Ledger
from agentd.workflow.agent.mending import mended
from agentd.workflow.agent.names import name_tools
from agentd.workflow.agent.offer import Offer, note_of_changes, spec_of
from agentd.workflow.agent.pager import ResultPager
from agentd.workflow.agent.repetition import Repetition, is_stuck
from agentd.workflow.agent.specs import FINISH, RUNNER
from agentd.workflow.agent.subagents import Subagents
from agentd.workflow.approvals import Approvals
from agentd.workflow.calling import ReplayPolicy, call_tool
from agentd.workflow.context import Context, expect

MOST_CALLS_AT_ONCE = 16
_UNKNOWN = "No answer came ({}), so the outcome is unknown: the call may have run. Check before you repeat it."
_HAND_OVER = "workflow_run", "delegate"
_NOT_A_CALL = "Give just the name of another tool, and its arguments as an object in arguments."
_REPEATED = "This repeats an earlier call of the same reply, so it was not run."


Describer = Callable[["Toolbox"], ToolSpec | None]
"""Gives `None` if the agent can have no use for the tool, and one that is `idle` if it has none yet."""
Handler = Callable[["Toolbox", str, Json], Awaitable[ToolOutput]]
"""Raises `ValueError` to refuse the call."""


@dataclass(frozen=True)
class ControlTool:
    """A tool that agentd itself offers a model.

    `handle` takes the toolbox, the call's name in the journal, and the checked arguments. If the tool may need
    approval, `call_of` takes the same, and gives the effect that would. One that `is_an_aside`, such as a wait, is
    no work on the task.
    """

    describe: Describer
    handle: Handler
    read_only: bool = False
    is_an_aside: bool = False
    call_of: Callable[["Toolbox", str, Json], Approvable] | None = None


def always(described: ToolSpec) -> Describer:
    return lambda _: described


class Toolbox:
    """The tools that one agent holds: its servers', and those of `known_control_tools` that `control_tools` names."""

    def __init__(
        self,
        cx: Context,
        grant: Grant,
        control_tools: tuple[str, ...],
        replay_policy: ReplayPolicy,
        catalogue: Catalogue,
        subagents: Subagents | None,
        known_control_tools: Mapping[str, ControlTool],
    ) -> None:
        self.cx = cx
        self.subagents = subagents
        self.grant = grant
        self.control_tools = control_tools
        self.workflows: dict[str, ToolSpec] = {}
        self.started_runs: dict[str, str] = {}
        """The workflow of each run that the model started and did not wait for."""
        self.pager = ResultPager(cx.run.config.tool_result_bytes, can_page="result_read" in control_tools)
        self.repetition = Repetition()
        self.ledger = Ledger()
        self.approvals = Approvals(cx)
        """Those of the latest turn."""
        self.can_finish = "finish" in control_tools
        self.replay_policy = replay_policy
        self.tools: dict[str, Tool] = {}
        self._control = {name: tool for name, tool in known_control_tools.items() if name in control_tools}
        self._threshold = cx.run.config.search_threshold if "tool_search" in control_tools else math.inf
        self.is_large = False
        """Once it is, further tools are not offered, and the model finds them with `tool_search`."""
        self._offer = Offer()
        self._found: dict[str, tuple[ToolSpec, ...]] = {}
        self.restock(catalogue)
        if self.can_finish:
            self._offer.include(FINISH)

    def restock(self, catalogue: Catalogue) -> tuple[User, ...]:
        """Returns what the model is to be told of the change."""
        old, self.tools, self.catalogue = self.tools, name_tools(catalogue.tools), catalogue
        self.workflows |= {workflow.name: workflow for workflow in catalogue.workflows}
        self.is_large |= len(self.tools) > self._threshold
        listed = [spec_of(name, tool) for name, tool in self.tools.items() if name in self._offer or not self.is_large]
        added = tuple(tool for tool in listed if self._offer.include(tool))
        note = note_of_changes(old, self.tools, self._offer)
        return (User(note, tools=added),) if note else ()

    def load(self, name: str, found: Sequence[str]) -> None:
        """Has the result of the call `name` carry these tools."""
        self._found[name] = tuple(spec_of(each, self.tools[each]) for each in found if each in self.tools)

    def offer(self) -> tuple[ToolSpec, ...]:
        for tool in self._control.values():
            if described := tool.describe(self):
                self._offer.include(replace(described, read_only=tool.read_only))
        if self.is_large:
            self._offer.include(RUNNER)
        return tuple(self._offer.values())

    def calls_in(self, turn: str, reply: Assistant) -> dict[str, ToolCall]:
        """A reply's calls by their names in the journal. One to `tool_run` is the call that it holds."""
        calls = map(unwrapped, reply.calls) if self.is_large else reply.calls
        return {f"{turn}.{place}": call for place, call in enumerate(calls, 1)}

    async def run_all(self, calls: dict[str, ToolCall]) -> dict[str, ToolOutput]:
        """Together if all are read-only, and else in order."""
        if calls and self.cx.is_new(next(iter(calls))):
            self.cx.check_spending()
        at_once = MOST_CALLS_AT_ONCE if all(map(self.is_read_only, calls.values())) else 1
        repeats = [name for name in self._repeats_among(calls) if self._has_not_run(name)]
        refused = {name: self.refuse(name, calls[name], _REPEATED) for name in repeats}
        rest = {name: call for name, call in calls.items() if name not in refused}
        self.approvals = Approvals(self.cx, partial(self._approvable_among, rest))
        outputs = await self.cx.gather(map(self._run_or_refuse, rest, rest.values()), at_once)
        return refused | dict(zip(rest, outputs, strict=True))

    def account_for(self, call: ToolCall, output: ToolOutput) -> None:
        """Enters a call in the ledger. A control tool that fails does not show that the task needed a change."""
        if self.is_an_act(call.name):
            is_the_task = call.name in self.tools or call.name in _HAND_OVER or not output.error
            self.ledger.add(call.name, "change" if is_the_task and not self.is_read_only(call) else "read", output)

    def is_an_act(self, tool: str) -> bool:
        """To wait, to plan or to finish is not to work on the task."""
        return tool != "finish" and not (tool in self._control and self._control[tool].is_an_aside)

    def _repeats_among(self, calls: dict[str, ToolCall]) -> list[str]:
        """Of a turn in which the model got stuck, all but the first of each call. One that sleeps is polling."""
        signatures = {name: signature_of(call) for name, call in calls.items()} if len(calls) > 1 else {}
        if any(call.name == "sleep" for call in calls.values()) or not is_stuck(signatures.values()):
            return []
        first = {signature: name for name, signature in reversed(signatures.items())}
        return [name for name, signature in signatures.items() if first[signature] != name]

    def _has_not_run(self, name: str) -> bool:
        return self.cx.is_new(name) or isinstance(self.cx.child(name).node.last, CallDropped)

    def is_read_only(self, call: ToolCall) -> bool:
        tool = self.tools.get(call.name) or self._control.get(call.name)
        return tool is not None and tool.read_only

    async def _run_or_refuse(self, name: str, call: ToolCall) -> ToolOutput:
        if isinstance(recorded := self.cx.child(name).node.last, CallDropped):  # The model has been told so.
            return ToolOutput(recorded.reason, error="refused")
        try:
            return self.approvals.told(name, await self._run(name, call))
        except ValueError as error:
            return self.refuse(name, call, str(error))

    async def _run(self, name: str, call: ToolCall) -> ToolOutput:
        arguments = self._checked_arguments(call)
        if tool := self.tools.get(call.name):
            chosen = self._call_of(tool, name, arguments)
            return await call_tool(self.cx, name, chosen, self.replay_policy, self.approvals)
        return await self._control[call.name].handle(self, name, arguments)

    def _approvable_among(self, calls: dict[str, ToolCall]) -> list[HeldCall]:
        held = []
        for name, call in calls.items():
            with suppress(ValueError):  # It is refused when its time comes.
                arguments = self._checked_arguments(call)
                if tool := self.tools.get(call.name):
                    held.append(HeldCall(name, self._call_of(tool, name, arguments), tool.schema))
                elif call_of := self._control[call.name].call_of:
                    held.append(HeldCall(name, call_of(self, name, arguments)))
        return held

    def _call_of(self, tool: Tool, name: str, arguments: dict[str, Json]) -> CallTool:
        return keyed(self.cx, name, CallTool(tool.server, tool.name, arguments, "", self.grant, chosen=True))

    def _checked_arguments(self, call: ToolCall) -> dict[str, Json]:
        """Raises `ValueError`, with words for the model. Those for a server's tool are left to the gate to check."""
        if call.name == RUNNER.name and self.is_large:
            raise ValueError(_NOT_A_CALL)
        if call.name not in self.tools and not (call.name in self._control and call.name in self._offer):
            own = [name for name, tool in self._offer.items() if name in self.control_tools and not tool.idle]
            hint = suggest(call.name, [*self.tools, *own])
            raise ValueError(f"You have no tool named {clip(call.name, 100)!r}. {hint}")
        tool = self.tools.get(call.name)
        schema = tool.schema if tool else self._offer[call.name].schema
        arguments: dict[str, Json] = mended(arguments_of(call), schema)
        if not tool and (wrong := violations(schema, arguments)):
            raise ValueError(f"The arguments do not fit the tool: {wrong}")
        return arguments

    async def inline(self, name: str, effect: Inline) -> Json:
        """The effect's value, for a control tool. Raises `ValueError`."""
        return value_for_model(await self.cx.attempt(name, effect))

    def refuse(self, name: str, call: ToolCall, reason: str) -> ToolOutput:
        if self.cx.is_new(name):
            self.cx.record(CallDropped(self.cx.child(name).node.key, clip(call.name, 100), reason))
        return ToolOutput(reason, error="refused")

    def result(self, name: str, call: ToolCall, output: ToolOutput) -> ToolResult:
        if found := self._found.get(name):  # The words for that depend on the endpoint.
            return ToolResult(call.id, "", tools=found)
        text = _UNKNOWN.format(output.text) if output.error == "unknown" else output.text
        return ToolResult(
            call.id, self.pager.fit(name, text or "(no output)"), output.error is not None, output.attachments
        )


def value_for_model(outcome: Outcome) -> Json:
    """Raises `ValueError` for a failure, which the model can act on, and so does not end the step."""
    if isinstance(outcome, Failure):
        raise ValueError(outcome.message)
    return expect(outcome, Done).value


def unwrapped(call: ToolCall) -> ToolCall:
    """The call that one to `tool_run` holds. Any other comes back as it is."""
    with suppress(ValueError):  # It stays as it is, and is refused.
        given = arguments_of(call) if call.name == RUNNER.name else {}
        if isinstance(name := given.pop("name", None), str) and given.keys() <= {"arguments"}:
            return ToolCall(call.id, name, as_text(given.get("arguments") or {}))
    return call
