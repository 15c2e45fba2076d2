"""A run's subagents as the clients list them: what each was told and answered, and what killing it would do."""

from collections.abc import Iterator
from contextlib import suppress

from agentd.base import effects, events, outcomes
from agentd.base.messages import Assistant, User, arguments_of
from agentd.base.text import clip
from agentd.base.times import timestamp
from agentd.base.values import as_text
from agentd.listener.api.runs.history import Pass, RunHistory, is_attempt
from agentd.listener.api.runs.steps import steps_over
from agentd.listener.api.runs.texts import LONGEST_EXCERPT
from agentd.runtime.runs.page_views import SubagentMessage, SubagentView
from agentd.workflow.agent.subagents import PREFIX
from agentd.workflow.node import SUBAGENT_KINDS, WARM

_MESSAGES_SHOWN = 50


def subagents(history: RunHistory) -> list[SubagentView]:
    """Those that have been told something, oldest first."""
    found = {key: each for key, each in history.passes.items() if each.kind in SUBAGENT_KINDS and not is_attempt(key)}
    messages: dict[str, dict[tuple[str, int], SubagentMessage]] = {key: {} for key in found}
    for record in history.records:
        match record.event:
            case events.Requested(key, effects.AskModel(told)) if (owner := history.owner_of(key)) in found:
                for at, each in enumerate(told):
                    if isinstance(each, User):
                        messages[owner][key, -1 - at] = SubagentMessage("to", clip(each.text, LONGEST_EXCERPT))
            case events.Resolved(key, outcomes.Reply(reply)) if (owner := history.owner_of(key)) in found:
                for place, text in _said(reply):
                    messages[owner][_turn_of(key), place] = SubagentMessage("from", clip(text, LONGEST_EXCERPT))
            case events.CallDropped(key, "finish") if (owner := history.owner_of(key)) in found:
                turn, _, number = key.rpartition(".")
                messages[owner].pop((turn, int(number)), None)
    return [_view(history, each, list(messages[key].values())) for key, each in found.items() if messages[key]]


def _said(reply: Assistant) -> Iterator[tuple[int, str]]:
    """Its text at the place 0, and the answer in each call to `finish` at that call's number."""
    if reply.text.strip():
        yield 0, reply.text
    for number, call in enumerate(reply.calls, 1):
        with suppress(ValueError):
            if call.name == "finish" and (output := arguments_of(call).get("output")) not in (None, "", reply.text):
                yield number, as_text(output)


def _turn_of(key: str) -> str:
    """A model call that was made again, as after a compaction, has a suffix."""
    step, _, name = key.rpartition("/")
    return f"{step}/{name.partition('+')[0]}"


def _view(history: RunHistory, subagent: Pass, messages: list[SubagentMessage]) -> SubagentView:
    state, killed = history.state_of(subagent.key), subagent.killed_by and f"killed by {subagent.killed_by}"
    return SubagentView(
        run=history.summary.id,
        workflow=history.summary.workflow,
        key=subagent.key,
        warm=subagent.kind == WARM,
        started=timestamp(subagent.started),
        state="running" if state == "waiting" else state,
        tokens=history.usage[subagent.key].total_tokens,
        error=(subagent.end and subagent.end.error) or killed or None,
        messages=messages[-_MESSAGES_SHOWN:],
        instruction=messages[0].text,
        if_killed=_if_killed(history, subagent),
    )


def _if_killed(history: RunHistory, subagent: Pass) -> str:
    around, _, name = subagent.key.rpartition("/")
    if around and name.startswith(PREFIX):
        return "The agent that started it is told, in place of its answer, and goes on."
    if subagent.kind == WARM:
        return (
            "A step that waits for its answer fails, and so does a later one that sends it a message. "
            "That ends the run, unless the step has on_error: continue."
        )
    assert history.workflow is not None
    steps = list(steps_over(history.workflow, history.spawners.get(name, subagent.key)))
    if not steps:  # The run was retried under a definition without its step.
        return "The run may fail."
    own = steps[-1]
    if name.startswith(PREFIX) and own.step.on_error == "continue":
        return f"The run goes on, since the step {own.path[-1]} has on_error: continue. A join that waits for it fails."
    if name.startswith(PREFIX):
        return "The run fails: at a join that waits for it, unless that has on_error: continue, or else at its end."
    for each in reversed(steps):
        if each.step.kind == "race":
            return f"Its branch of {each.path[-1]} fails. The run goes on if another branch succeeds."
        if each.step.on_error == "continue":
            return f"The step {each.path[-1]} fails. The run goes on, since that step has on_error: continue."
    return f"The step {own.path[-1]} fails, and that ends the run."
