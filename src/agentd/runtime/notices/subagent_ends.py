"""Telling the end of a subagent from the end of any other step."""

from agentd.workflow.agent.subagents import PREFIX
from agentd.workflow.definition import recorded
from agentd.workflow.state import Run
from agentd.workflow.steps.models import SubagentStep


def is_a_subagent(run: Run, key: str) -> bool:
    """It goes by the key and the definition, since the run forgets what lay within a step that has completed."""
    *above, name = key.split("/")
    if name.startswith(PREFIX):
        return True
    path = [*(each for each in above if not each.startswith("#")), name]
    return any(
        isinstance(step, SubagentStep) and step.mode == "sync" and not step.to and _is_at(path, place)
        for place, step in recorded(run.defined.workflow).walk()
    )


def _is_at(path: list[str], place: tuple[str, ...]) -> bool:
    """A step's place has `steps.ID`, with `body` or `branches.NAME` between. Its key has a number for a `body`."""
    if not path or place[1] != path[0]:
        return False
    if len(place) == 2 or len(path) < 3:
        return len(place) == 2 and len(path) == 1
    if place[2] == "body":
        return _is_at(path[2:], place[3:])
    return place[3] == path[1] and _is_at(path[2:], place[4:])
