"""The texts in a run's records. A view shows the beginning of a long one, and names its place for `run.text`.

One function, `text_at`, gives both the beginning and the whole, so the two always agree. A place's `part` is a word,
and any numbers after dots. Messages are counted from the end, since views skip a conversation's earlier turns.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from agentd.base import effects, events, outcomes
from agentd.base.effects import Effect
from agentd.base.events import Record
from agentd.base.messages import Assistant, Message, System, ToolSpec, User, attached_to, tools_in
from agentd.base.outcomes import Outcome
from agentd.base.values import Json, as_text
from agentd.runtime.control.timeline import masked, tell
from agentd.runtime.runs.page_views import Excerpt, TextPlace

LONGEST_EXCERPT = 2000

Part = Literal["line", "message", "file", "history", "tools", "compaction", "reply", "call", "sent", "got", "output"]


class Texts:
    """Makes excerpts of one run's records."""

    def __init__(self, run: str, records: Sequence[Record]) -> None:
        self._run = run
        self._records = records

    def excerpt(self, seq: int, part: Part, *numbers: int) -> Excerpt:
        place = TextPlace(seq, ".".join([part, *map(str, numbers)]))
        return excerpt_of(text_at(self._run, self._records[seq], place.part), place)

    def excerpt_if_any(self, seq: int, part: Part) -> Excerpt | None:
        excerpt = self.excerpt(seq, part)
        return excerpt if excerpt.text else None


def excerpt_of(text: str, place: TextPlace) -> Excerpt:
    return Excerpt(text) if len(text) <= LONGEST_EXCERPT else Excerpt(text[:LONGEST_EXCERPT], place)


def text_at(run: str, record: Record, part: str) -> str:
    """Raises `LookupError` or `ValueError` if the record has no such part."""
    name, *numbers = part.split(".")
    match name, list(map(int, numbers)), record.event:
        case "line", [number], _:
            return list(tell(run, record))[number].text
        case "message", [at], events.Requested(_, effects.AskModel(messages)):
            return _as_told(messages[at])
        case "file", [at, number], events.Requested(_, effects.AskModel(messages)):
            return attached_to(messages[at])[number].data
        case "history", [end], events.Requested(_, effects.AskModel(messages)):
            return _dialogue(messages[1:end])
        case "tools", [], events.Offered(_, tools):
            return _definitions(tools)
        case "compaction", [], events.Compacted(_, transcript):
            return _dialogue(each for each in transcript if not isinstance(each, int))
        case "reply", [], events.Resolved(_, outcomes.Reply(message)):
            return message.text
        case "call", [number], events.Resolved(_, outcomes.Reply(message, withheld=withheld)):
            return (*message.calls, *withheld)[number].arguments
        case "sent", [], events.Requested(_, effect):
            return _sent(effect)
        case "sent", [], events.Resolved(_, outcomes.Decision(arguments=arguments)):
            return _text_of(arguments)
        case "got", [], events.Resolved(_, outcome):
            return _got(outcome)
        case "got", [], events.CallDropped(reason=reason):
            return reason
        case "output", [], events.StepEnded(output=output):
            return as_text(output)
    raise LookupError(part)


def _as_told(message: Message) -> str:
    found = _definitions(tools_in(message))
    time = f"[The time: {message.time}]" if isinstance(message, User) and message.time else ""
    return "\n\n".join(filter(None, (message.text, found, time)))


def _definitions(tools: Iterable[ToolSpec]) -> str:
    return "\n\n".join(f"{each.name}: {each.description}\n{as_text(each.schema)}" for each in tools)


def _dialogue(messages: Iterable[Message]) -> str:
    return "\n\n".join(map(_with_its_speaker, messages))


def _with_its_speaker(message: Message) -> str:
    if isinstance(message, Assistant):
        calls = (f"Call: {each.name} {each.arguments}" for each in message.calls)
        return "\n".join([*([f"Model: {message.text}"] if message.text else []), *calls])
    speaker = "System" if isinstance(message, System) else "User" if isinstance(message, User) else "Result"
    files = "".join(f"\n[The file {each.name or each.media_type}]" for each in attached_to(message))
    return f"{speaker}: {_as_told(message)}{files}"


def _sent(effect: Effect) -> str:
    match effect:
        case effects.CallTool(arguments=arguments):
            return as_text(arguments)
        case effects.SendHttp(headers=headers, query=query, body=body):
            fields = [f"?{name}={masked(value)}" for name, value in query.items()]
            fields += (f"{name}: {masked(value)}" for name, value in headers.items())
            return "\n\n".join(filter(None, ("\n".join(fields), body)))
        case effects.CallPeer(parts=parts):
            return "\n".join(as_text(part.get("text", part.get("data"))) for part in parts)
        case effects.AskPerson(question):
            return question
        case effects.StartRun(inputs=data) | effects.UseMemory(value=data) | effects.SendSignal(payload=data):
            return _text_of(data)
    return ""


def _got(outcome: Outcome) -> str:
    match outcome:
        case outcomes.ToolOutput(text, structured):
            return text or _text_of(structured)
        case outcomes.Joined(output=output, error=said) | outcomes.PeerTask(output=output, said=said):
            return said or _text_of(output)
        case outcomes.Done(value):
            return _text_of(value)
        case outcomes.Failure(_, message):
            return message
    return ""


def _text_of(value: Json) -> str:
    return "" if value in (None, {}) else as_text(value)
