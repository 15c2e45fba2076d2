"""A run's events in words, for `agentd runs show` and for the clients."""

from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from agentd.base import effects, events, outcomes
from agentd.base.effects import Effect, Sealed
from agentd.base.events import Event, Record
from agentd.base.exact import blocks_of_corrections
from agentd.base.messages import Assistant, User
from agentd.base.outages import in_words
from agentd.base.outcomes import Outcome
from agentd.base.text import count
from agentd.base.units import show_duration
from agentd.base.values import Json, as_text
from agentd.workflow.people import request_id
from agentd.workflow.steps.flow import REASON

_TO_A_PEER = {"send": "to", "find": "look for the task at", "cancel": "cancel the task at"}


class Line(NamedTuple):
    """One line about an event, with the status that colours it."""

    text: str
    status: str | None = None
    moment: float | None = None
    """A time that ends the text. It is kept apart, so that each reader has it in their own zone."""
    run: str | None = None
    """Another run that the text names."""

    def in_local_time(self) -> str:
        if self.moment is None:
            return self.text
        return f"{self.text} {datetime.fromtimestamp(self.moment):%Y-%m-%d %H:%M:%S}"


def key_of(event: Event) -> str:
    """The key of the step or effect that an event is about. It is empty for an event about the whole run."""
    return getattr(event, "key", "")


def parent_of(started: events.RunStarted) -> str | None:
    """The run that started this one, if a run did."""
    return started.by.removeprefix("run ") if started.by.startswith("run ") else None


def tell(run: str, record: Record) -> Iterator[Line]:
    """The lines for a record of that run. Many records have none."""
    match event := record.event:
        case events.Defined(workflow):
            yield Line(f"workflow {workflow['name']}, on", moment=record.at)
        case events.RunStarted(by=by):
            yield Line(f"started by {by}{_shown(event.inputs or event.payload)}", run=parent_of(event))
        case events.Retried(by, reopened=reopened):
            afresh = [key for key in reopened.afresh if key[0] != "@" and "+" not in key]
            yield Line(f"retried by {by}" + (f", doing {', '.join(afresh)} again" if afresh else ""), "running")
        case events.Reopened():
            yield Line("tried again, from where it failed")
        case events.StepStarted(kind=kind):
            yield Line(f"{kind} began")
        case events.StepEnded(_, status, output, error) if status != "pruned" or error:
            yield Line(status + (" from the cache" if event.cached else "") + _shown(error or output), status)
        case events.RunEnded(status, output, error):
            yield Line(f"run {status}{_shown(error or output)}", status)
        case events.Requested(key, effects.AskPerson() as request):
            yield Line(f"request {request_id(run, key, request)}: {request.question} {request.reason}".rstrip())
        case events.Requested(effect=effect):
            yield from tell_intent(effect)
        case events.Resolved(key, outcomes.Done({"run": earlier, "age": age})) if key.endswith("/#lookup"):
            yield Line(f"not run: the run {earlier} cached its output {show_duration(round(age))} earlier", run=earlier)
        case events.Resolved(outcome=outcome):
            yield from _tell_outcome(outcome)
        case events.Noted(key, reason) if key.endswith(REASON):
            yield Line(f"the reason: {reason}")
        case events.Abandoned():
            yield Line("given up")
        case events.Compacted(shrunk=shrunk, summarised=summarised):
            yield Line(f"compacted: {count(shrunk, 'result')} shrunk, {count(summarised, 'message')} summarised")
        case events.CallDropped(_, tool, reason):
            yield Line(f"{tool} refused: {reason}", "failed")
        case events.Signalled(name, by, payload):
            yield Line(f"signal {name} from {by}{_shown(payload)}")
        case events.Steered(_, by, message):
            yield Line(f"killed by {by}" if message is None else f"{by} says: {message}")
        case events.Refreshed(started):
            yield Line(f"read its resource again{_shown(started.payload)}")
        case events.ClockSet(seconds):
            yield Line(f"the clock was set {'forward' if seconds > 0 else 'back'} by {show_duration(abs(seconds))}")
        case events.Idled(seconds) if seconds >= 1:
            yield Line(f"was not running for {show_duration(seconds)}")


def tell_intent(effect: Effect) -> Iterator[Line]:
    """The lines for asking for an effect."""
    match effect:
        case effects.AskModel(messages):
            news = takewhile(lambda each: not isinstance(each, Assistant), reversed(messages))  # Not the history.
            yield from reversed([Line(f"to the model: {_with_files(each)}") for each in news if isinstance(each, User)])
        case effects.CallTool(server, tool, arguments):
            yield Line(f"call {server}.{tool} {as_text(arguments)}")
        case effects.ReadResource(server, prompt=prompt) if prompt:
            yield Line(f"get the prompt {prompt} of {server}{_shown(effect.arguments)}")
        case effects.ReadResource(server, uri):
            yield Line(f"read {uri or 'the resources'} on {server}")
        case effects.SendHttp(method, url):
            yield Line(f"{method} {masked(url)}")
        case effects.CallPeer(peer, op, parts=parts) if op != "follow":
            said = " ".join(as_text(part.get("text", part.get("data"))) for part in parts)
            yield Line(f"{_TO_A_PEER[op]} the peer {peer}{_shown(said or None)}")
        case effects.ReadSkill(name, file):
            yield Line(f"read {file or 'the instructions'} of the skill {name}")
        case effects.Sleep(until, is_timeout=False):
            yield Line("sleep until", moment=until)
        case effects.AwaitSignal(name):
            yield Line(f"wait for the signal {name}")
        case effects.AwaitResource(server, uri):
            yield Line(f"wait for {uri} on {server}")
        case effects.AwaitRun(run):
            yield Line(f"wait for the run {run}", run=run)
        case effects.AwaitRecovery(outage):
            yield Line(f"wait for {in_words(outage.dependency)}, down since", moment=outage.since)
        case effects.Emit(_, note, value):
            yield Line(f"emit {note}".rstrip() + _shown(value))
        case effects.UseMemory("search", prefix, query=query):
            yield Line(f"memory search {prefix}".rstrip() + _shown(query or None))
        case effects.CreateArtifact(file_name=name):
            yield Line(f"keep the artifact {name}")
        case effects.ReadArtifact(artifact):
            yield Line(f"read the artifact {artifact}")
        case effects.DeleteArtifact(artifact):
            yield Line(f"delete the artifact {artifact}")
        case effects.UseMemory(op, key):
            yield Line(f"memory {op} {key}")
        case effects.WriteCache(ttl=ttl):
            yield Line(f"cache the output for {show_duration(ttl)}")
        case effects.DefineWorkflow(definition):
            yield Line(f"define the workflow {definition.get('name')}")


def masked(text: Sealed) -> str:
    """The text, with stars for each secret in it."""
    return "".join(part if isinstance(part, str) else "***" for part in text)


def _tell_outcome(outcome: Outcome) -> Iterator[Line]:
    match outcome:
        case outcomes.Reply(message, usage):
            said = message.text or "calls " + ", ".join(each.name for each in message.calls)
            yield Line(f"model ({count(usage.total_tokens, 'token')}): {said}")
        case outcomes.ToolOutput(text, error=error):
            yield Line(f"{error or 'result'}: {text}", "failed" if error else None)
        case outcomes.PeerTask(_, state, output, said):
            yield Line(f"the peer's task: {state}{_shown(said or output)}")
        case outcomes.Overflow(tokens, room):
            yield Line(f"about {count(tokens, 'token')} to send, with room for {room:,}")
        case outcomes.ToolsChanged():
            yield Line("the servers' tools have changed")
        case outcomes.Unavailable(outage):
            yield Line(f"{in_words(outage.dependency)} is down: {outage.cause}", "waiting")
        case outcomes.Deferred(instead=instead):
            yield Line("the budget is spent" + (f", so the model {instead} is called" if instead else ""), "waiting")
        case outcomes.NeedsApproval():
            yield Line("held for approval", "waiting")
        case outcomes.InDoubt():
            yield Line("in doubt: agentd stopped during the call", "waiting")
        case outcomes.Decision(verdict, value, reason, by):
            yield Line(verdict + (f" by {by}" if by else "") + _shown(reason or (None if value is True else value)))
            for block in blocks_of_corrections(outcome.corrections):
                yield Line(f"corrected {block.label}:")
                yield from (Line(f"{sign} {text}") for sign, text in block.lines if sign in "-+")
        case outcomes.Failure(_, message):
            yield Line(message, "failed")


def _with_files(message: User) -> str:
    names = [each.name or each.media_type for each in message.attachments]
    return f"[with {', '.join(names)}] {message.text}" if names else message.text


def _shown(value: Json) -> str:
    return "" if value in (None, {}) else f": {as_text(value)}"
