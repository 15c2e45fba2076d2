"""The transcript that a conversation's turn leaves for the next, made whole however the turn ended."""

from collections.abc import Iterator

from msgspec.structs import replace

from agentd.base import effects, outcomes
from agentd.base.events import Abandoned, CallDropped
from agentd.base.messages import Assistant, Message, ToolCall, ToolResult, User
from agentd.base.text import clip
from agentd.base.values import as_text
from agentd.workflow.approvals import refusal_of
from agentd.workflow.node import TURN, Node
from agentd.workflow.state import Run

STOPPED = "+stopped"
"""Follows the key of a model call, to note the text of its reply when a person stopped it."""

_UNKNOWN = "The turn ended first, so the outcome is unknown: the call may have run."
_NOT_MADE = "The turn ended first, so the call was not made."
_BEFORE_SENDING = effects.AskPerson, effects.ScreenCalls, effects.AwaitRecovery
_HELD_BACK = outcomes.NeedsApproval, outcomes.Unavailable


def transcript_after(run: Run) -> tuple[Message, ...]:
    """What a turn's agent had heard and said. Each call has a result, and the model has the last word."""
    agent, ended = run.node(TURN), run.ended
    messages = list(agent.transcript)
    if not messages or (isinstance(last := messages[-1], Assistant) and not last.calls and last.text.strip()):
        return tuple(messages)
    if not (unfinished := _unfinished_reply(agent)):
        _drop_unread_files(messages)
    is_whole = ended is not None and ended.status == "completed"
    for place, call in enumerate(last.calls if isinstance(last, Assistant) else (), 1):
        messages.append(ToolResult(call.id, "Done.") if is_whole else _result(run, call, place))
    if ended is None:  # It is being retried.
        return (*messages, Assistant("[This turn has not ended.]"))
    ending = as_text(ended.output) if is_whole else f"{unfinished}\n\n{ending_note(ended.status)}".lstrip()
    return (*messages, Assistant(ending))


def ending_note(status: str) -> str:
    return f"[This turn ended as {status}.]"


def _unfinished_reply(agent: Node) -> str:
    """What the person had read of the reply that they stopped."""
    stopped = (name for name, node in agent.children.items() if isinstance(node.last, Abandoned))
    notes = (agent.children.get(name + STOPPED) for name in stopped)
    return next((str(note.noted) for note in notes if note and note.noted), "")


def _drop_unread_files(messages: list[Message]) -> None:
    """A file that the model refused would fail every later turn too."""
    for at in reversed(range(len(messages))):
        if not isinstance(unread := messages[at], User | ToolResult):
            break
        messages[at] = replace(unread, attachments=())


def _result(run: Run, call: ToolCall, place: int) -> ToolResult:
    """Of a call in the last reply, by what the journal has of it."""
    nodes = list(_nodes_of_call(run.node(TURN), place))
    match nodes[-1].last if nodes else None:
        case CallDropped(reason=reason):
            return ToolResult(call.id, reason, True)
    match nodes[-1].effect if nodes else None, nodes[-1].outcome if nodes else None:
        case effects.CallTool(), outcomes.ToolOutput() as output if output.error != "unknown":
            text = clip(output.text, run.config.tool_result_bytes) or "(no output)"
            return ToolResult(call.id, text, output.error is not None)
        case effects.AskPerson(tool=str()), outcomes.Decision("rejected") as decision if _sent_nothing(run, nodes):
            return ToolResult(call.id, refusal_of(decision, "").text, True)
    return ToolResult(call.id, _NOT_MADE if _sent_nothing(run, nodes) else _UNKNOWN, True)


def _nodes_of_call(agent: Node, place: int) -> Iterator[Node]:
    """One call can take several effects, whose names extend its own. They are in the order in which they began."""
    turn = max(int(name) for name in agent.children if name.isdecimal())
    for name, node in agent.children.items():
        if name.partition("+")[0] == f"{turn}.{place}" and node.has_begun:
            yield node


def _sent_nothing(run: Run, nodes: list[Node]) -> bool:
    in_doubt = {key for key, _ in run.unanswered.values()}
    return all(
        isinstance(node.effect, _BEFORE_SENDING)
        or isinstance(node.outcome, _HELD_BACK)
        or (isinstance(node.effect, effects.CallTool) and node.outcome is None and node.key not in in_doubt)
        for node in nodes
    )
