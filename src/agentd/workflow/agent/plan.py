"""An agent's plan: a checklist that it rewrites with the control tool `plan`, and that compaction keeps word for word.

The plan is the latest such call in the transcript. So it costs nothing beyond that call, leaves the provider's cache
alone, and passes from turn to turn of a conversation. When compaction takes the call out, a note takes its place.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from agentd.base.messages import Assistant, Message, ToolResult, User, arguments_of
from agentd.base.outcomes import ToolOutput
from agentd.base.values import Json, as_text
from agentd.workflow.agent.specs import TEXT, spec
from agentd.workflow.agent.toolbox import Toolbox, unwrapped

LONGEST_PLAN = 4000
HEADING = "[Your plan, as you last wrote it:]\n"
PLAN = "+plan"
"""Ends the key that notes a plan which was accepted."""

SPEC = spec(
    "plan",
    "For a long task, keep a checklist, which is never summarised away. Send all of it, when a stage is done.",
    {"text": TEXT},
)


async def write(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    if len(text := arguments["text"]) > LONGEST_PLAN:
        raise ValueError(f"A plan may have {LONGEST_PLAN:,} characters, so the last one stands. Send a shorter one.")
    toolbox.cx.remember(name + PLAN, lambda: text)
    return ToolOutput("Saved.")


class Place(NamedTuple):
    """Where in a transcript the plan is, and the note that can stand for it. A plan that was emptied needs none."""

    at: int
    note: User | None


def place_of_plan(messages: Sequence[Message]) -> Place | None:
    taken: set[str] = set()
    for at in reversed(range(len(messages))):
        match message := messages[at]:
            case ToolResult(call_id, is_error=False):
                taken.add(call_id)
            case User(text) if text.startswith(HEADING):
                return Place(at, message)
            case Assistant(calls=calls):
                for call in reversed([unwrapped(each) for each in calls if each.id in taken]):
                    with suppress(ValueError, KeyError):
                        if call.name == SPEC.name:
                            text = as_text(arguments_of(call)["text"]).strip()
                            return Place(at, User(HEADING + text) if text else None)
                taken.clear()
    return None
