"""The list of tools that an agent's model is shown, and how the model hears of a change that the list does not show."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from agentd.base.messages import ToolSpec
from agentd.base.outcomes import Tool
from agentd.base.text import clip

_LONGEST_NOTE = 2000


class Offer(dict[str, ToolSpec]):
    """The tools on offer, by name. None ever leaves or moves, since that would void the provider's cache."""

    def include(self, tool: ToolSpec) -> bool:
        """Returns whether the model will see a difference. Only other arguments are worth one, and not other words."""
        old = self.get(tool.name)
        if old is None or old.schema != tool.schema:
            self[tool.name] = tool
            return True
        if (old.read_only, old.idle) != (tool.read_only, tool.idle):
            self[tool.name] = replace(old, read_only=tool.read_only, idle=tool.idle)
        return False


def spec_of(name: str, tool: Tool) -> ToolSpec:
    return ToolSpec(name, tool.description, tool.schema, tool.read_only)


def note_of_changes(old: Mapping[str, Tool], new: Mapping[str, Tool], offer: Offer) -> str:
    """What to tell the model once its servers' tools have changed. It is empty if none of its own did."""
    changes = "\n".join(_changes(old, new, offer))
    return f"[Your tools have changed.\n{clip(changes, _LONGEST_NOTE)}]" if changes else ""


def _changes(old: Mapping[str, Tool], new: Mapping[str, Tool], offer: Offer) -> Iterator[str]:
    kept = ((name, old[name], tool) for name, tool in new.items() if name in old)
    changed = [name for name, was, now in kept if (was.description, was.schema) != (now.description, now.schema)]
    groups = {
        "Gone": [name for name in old if name not in new],
        "New": [name for name in new if name not in old and name in offer],
        "New, for tool_search to find": [name for name in new if name not in old and name not in offer],
        "Changed": [name for name in changed if name in offer],
        "Changed, so search for them again": [name for name in changed if name not in offer],
    }
    yield from (f"{heading}: {', '.join(names)}." for heading, names in groups.items() if names)
    for name in groups["New"] + groups["Changed"]:
        if offer[name].description != new[name].description:
            yield f"The server now describes {name} so: {new[name].description}"
