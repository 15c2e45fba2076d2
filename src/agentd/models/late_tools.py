"""Showing a model the tools that came after its first call, without changing what the provider has cached.

A request starts with its list of tools, so any change to that list voids the whole cache. A tool that is found or added
later is therefore carried by the message that brought it, and each endpoint is shown it in the best way that it has.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from agentd.base.messages import TOOL_RUN, Message, ToolResult, ToolSpec, User, tools_in
from agentd.base.values import as_text
from agentd.models.schemas import portable

Way = Literal["deferred", "placed", "described", "listed"]
"""
- `deferred`: declared outside the prompt, and referred to by the result that found it. Anthropic has this.
- `placed`: declared by an item of the transcript. OpenAI's Responses has this.
- `described`: written out in the result that found it, and called through `tool_run`. This works anywhere.
- `listed`: added to the list after all, for a small model or where there is no `tool_run`.
"""

MOST_LISTED = 64


class Layout(NamedTuple):
    """Where a request puts each tool. Those that are `late` are not in its list."""

    way: Way
    listed: Sequence[ToolSpec]
    late: Sequence[ToolSpec] = ()


class LateTools:
    """Follows a transcript that only grows, and knows the tools that its messages carry."""

    def __init__(self) -> None:
        self._seen = 0
        self._latest: dict[str, ToolSpec] = {}
        self._found: dict[str, None] = {}
        """The names of those that a search found, the latest last."""
        self._new_at: dict[int, list[ToolSpec]] = {}
        """What each message defines that no earlier one had."""

    def follow(self, transcript: Sequence[Message]) -> None:
        for at, message in enumerate(transcript[self._seen :], self._seen):
            for given in tools_in(message):
                if self._latest.get(given.name) != (tool := replace(given, schema=portable(given.schema))):
                    self._latest[tool.name] = tool
                    self._new_at.setdefault(at, []).append(tool)
                if isinstance(message, ToolResult):
                    self._found.pop(tool.name, None)
                    self._found[tool.name] = None
        self._seen = len(transcript)

    def layout(self, offer: Sequence[ToolSpec], way: Way) -> Layout:
        """`way` is the endpoint's best."""
        runners = [tool for tool in offer if tool.name == TOOL_RUN]
        if not (runners or self._latest):
            return Layout("listed", offer)
        others = [tool for tool in offer if tool.name != TOOL_RUN]
        if way == "placed":
            others = [tool for tool in others if self._latest.get(tool.name) != tool]
        names = {tool.name for tool in others}
        late = [tool for name, tool in self._latest.items() if name not in names]
        if way == "placed":
            return Layout(way, others, late)
        if way == "listed" or not runners:
            recent = set(list(self._found)[-MOST_LISTED:]) if runners else set()
            return Layout("listed", [*others, *(tool for tool in late if tool.name in recent)])
        if way == "deferred":  # The first deferred tool lengthens the prompt, so there is one from the start.
            return Layout(way, others, [*runners, *late])
        return Layout(way, offer, late)

    def shown(self, at: int, message: User | ToolResult, layout: Layout) -> User | ToolResult:
        """The message with just the tools that its dialect is to encode, and with the rest in words."""
        if not message.tools:
            return message
        late = {tool.name for tool in layout.late}
        new = tuple(tool for tool in self._new_at.get(at, ()) if tool.name in late)
        placed = new if layout.way == "placed" else ()
        if isinstance(message, User):
            return replace(message, tools=placed)
        if layout.way == "deferred" and (referred := tuple(tool for tool in message.tools if tool.name in late)):
            return replace(message, tools=referred)
        lines = [f"You can now call: {', '.join(tool.name for tool in message.tools)}."]
        if layout.way == "described":
            lines += [f"Call them through {TOOL_RUN}.", *map(_described, new)]
        return replace(message, text="\n".join(lines) + message.text, tools=placed)


def _described(tool: ToolSpec) -> str:
    return as_text({"name": tool.name, "description": tool.description, "parameters": tool.schema})
