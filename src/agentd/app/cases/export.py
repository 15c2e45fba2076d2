"""A past run as a case: what it began with, what the outside answered, and what came of it."""

import io
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from agentd.app.cases.case import CONVERSATION
from agentd.app.cases.difference import is_same
from agentd.app.cases.requests import Outgoing, name_of_update, request_of
from agentd.base import effects, events, outcomes
from agentd.base.events import Record
from agentd.base.messages import ToolCall
from agentd.base.redaction import MARKER, Redactor
from agentd.base.text import clip, printable
from agentd.base.values import Json, as_text, json_or_text
from agentd.config.credentials import is_credential, parts_of, secrets_in_text
from agentd.runtime.access import Denied
from agentd.tools.policy import RESOURCES
from agentd.workflow.agent.names import name_tools
from agentd.workflow.calling import is_about_a_doubt
from agentd.workflow.node import SUMMARY
from agentd.workflow.steps.waits import message_signal

Reader = Callable[[str], list[Record]]
"""Gives the records of the run with this id."""
_PLAIN = re.compile(r"[A-Za-z_][\w./ -]*", re.ASCII)
_BLOCK = re.compile(r"[!-~][ -~\n]*\n[ -~\n]*")
_VERDICTS = {"approved": "approve", "rejected": "reject", "expired": "ignore"}


class Exported(NamedTuple):
    """A case as plain data, with `notes` on what it could not carry."""

    run: str
    case: dict[str, Json]
    notes: list[str]


class _Exchange(NamedTuple):
    """An effect, and its outcome unless the run gave up on it. `began` orders it among the others."""

    began: float
    seconds: float
    key: str
    effect: effects.Effect
    outcome: outcomes.Outcome | None


def export(run: str, read: Reader) -> Exported:
    """The case of a run that has ended, which covers the runs that it started too. Raises `Denied`."""
    whole = read(run)
    if not whole:
        raise Denied(f"the run {run} was pruned")
    records = _first_try(whole)
    defined, ended = records[0].event, records[-1].event
    assert isinstance(defined, events.Defined)
    if not isinstance(ended, events.RunEnded):
        raise Denied(f"the run {run} has not ended. Export it once it has")
    if defined.config.by_model:
        raise Denied("a model defined this workflow, so the settings do not have it. Export the run that defined it")
    family = dict(_family(run, records, read))
    exchanges = sorted((each for story in family.values() for each in _exchanges(story)), key=lambda each: each.began)
    started = _latest_start(records)
    tools = _tools(exchanges)
    case = {"workflow": defined.workflow["name"], **_beginning(started), "now": _instant(records[0].at)}
    parts = {
        "memory": _memory(exchanges),
        "artifacts": _artifacts(exchanges),
        "model": _turns(exchanges, tools),
        "calls": [*filter(None, map(_answer, _settled(exchanges))), *_signals(family)],
        "people": _people(exchanges),
        "expect": [{"output": ended.output}] if ended.status == "completed" else [],
        "tools": _described(tools, exchanges),
    }
    makes_ids = any(isinstance(each.effect, effects.CreateArtifact) for each in exchanges)
    if makes_ids or run in as_text(parts):
        case["run"] = run
    case |= {name: part for name, part in parts.items() if part}
    notes = list(_notes(ended, started, exchanges, was_retried=len(records) < len(whole)))
    definition, found = as_text(defined), set(_credentials([case, ended.error]))
    redactor = Redactor((name, text) for name, text in found if text not in definition and not MARKER.search(text))
    return Exported(run, _redacted(case, redactor), redactor.with_markers(notes))


def _latest_start(records: list[Record]) -> events.RunStarted:
    """A run that was queued may have been given a newer payload before it began."""
    for record in reversed(records):
        if isinstance(record.event, events.Refreshed):
            return record.event.started
        if isinstance(record.event, events.RunStarted):
            return record.event
    raise AssertionError("every run has a start")


def _first_try(records: list[Record]) -> list[Record]:
    end = next((at for at, each in enumerate(records) if isinstance(each.event, events.RunEnded)), len(records))
    return records[: end + 1]


def _family(run: str, records: list[Record], read: Reader) -> Iterator[tuple[str, list[Record]]]:
    yield run, records
    for each in _exchanges(records):
        if isinstance(each.effect, effects.StartRun) and isinstance(each.outcome, outcomes.Done):
            yield from _family(each.outcome.value, _first_try(read(each.outcome.value)), read)


def _exchanges(records: list[Record]) -> list[_Exchange]:
    """A run's effects with their outcomes, less those of a compaction: a case's model has no window to overflow."""
    exchanges: list[_Exchange] = []
    summaries: set[str] = set()
    places: dict[str, int] = {}
    for record in records:
        if isinstance(event := record.event, events.StepStarted) and event.kind == SUMMARY:
            summaries.add(event.key)
        elif isinstance(event, events.Requested) and event.key.rpartition("/")[0] not in summaries:
            places[event.key] = len(exchanges)
            exchanges.append(_Exchange(record.at, 0, event.key, event.effect, None))
        elif isinstance(event, events.Resolved | events.Abandoned) and event.key in places:
            asked = exchanges[places[event.key]]
            outcome = event.outcome if isinstance(event, events.Resolved) else None
            exchanges[places.pop(event.key)] = asked._replace(seconds=record.at - asked.began, outcome=outcome)
    return exchanges


def _instant(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def _beginning(started: events.RunStarted) -> dict[str, Json]:
    is_trusted = started.provenance is not None and not started.provenance.taint
    if started.stands_in:
        return {"start": started.start, "inputs": started.payload or {}} | ({} if is_trusted else {"trusted": False})
    payload = {} if started.payload is None else {"payload": started.payload}
    return {"start": started.start, **payload} | ({"trusted": True} if is_trusted and started.payload else {})


def _memory(exchanges: list[_Exchange]) -> dict[str, Json]:
    """What was read before it was written. Of a key that was only listed or deleted, the value is not known."""
    found: dict[str, Json] = {}
    written: set[str] = set()
    for each in exchanges:
        if isinstance(use := each.effect, effects.UseMemory) and isinstance(each.outcome, outcomes.Done):
            value = each.outcome.value
            if use.op == "list":
                found = dict.fromkeys(key for key in value if key not in written) | found
            elif use.op == "search":
                found = {hit["key"]: hit["text"] for hit in value if hit["key"] not in written} | found
            elif use.op != "set" and use.key not in written and value["found"]:
                found[use.key] = value.get("value", found.get(use.key))
            if use.op in ("set", "delete"):
                written.add(use.key)
    return found


def _artifacts(exchanges: list[_Exchange]) -> dict[str, Json]:
    """Those of other runs that were read or deleted. Of one that was only deleted, the content is not known."""
    found: dict[str, Json] = {}
    made: set[str] = set()
    for each in exchanges:
        match each.effect, each.outcome:
            case effects.CreateArtifact(), outcomes.Done(value):
                made.add(value["id"])
            case effects.ReadArtifact(wanted), outcomes.Done(value) if wanted not in made:
                found[wanted] = {field: value[field] for field in ("name", "mime", "encoding", "content")}
            case effects.DeleteArtifact(wanted), outcomes.Done({"found": True}) if wanted not in made:
                found.setdefault(wanted, "")
    return found


def _tools(exchanges: list[_Exchange]) -> list[outcomes.Tool]:
    catalogues = (each.outcome for each in exchanges if isinstance(each.outcome, outcomes.Catalogue))
    return list({(tool.server, tool.name): tool for each in catalogues for tool in each.tools}.values())


def _described(tools: list[outcomes.Tool], exchanges: list[_Exchange]) -> dict[str, Json]:
    """Of a tool that only a step called, the journal knows just whether it reads."""
    described: dict[str, Json] = {}
    for each in exchanges:
        match each.effect, each.outcome:
            case effects.CallTool(server, name), outcomes.ToolOutput(read_only=True):
                described[f"{server}.{name}"] = {"read_only": True}
            case _, outcomes.Catalogue(resource_servers=servers):
                described |= {f"{server}.{RESOURCES}": {} for server in servers}
    for tool in tools:
        hints = {name: value for name, value in msgspec.to_builtins(tool).items() if isinstance(value, bool)}
        described[f"{tool.server}.{tool.name}"] = {"description": tool.description, **hints, "schema": tool.schema}
    return described


def _turns(exchanges: list[_Exchange], tools: list[outcomes.Tool]) -> list[Json]:
    names = {shown: f"{tool.server}.{tool.name}" for shown, tool in name_tools(tools).items()}
    asks = [each for each in exchanges if isinstance(each.effect, effects.AskModel)]
    turns = [(each.key.rpartition("/")[0], turn) for each in asks if (turn := _turn(each.outcome, names))]
    if len({step for step, _ in turns}) > 1:
        return [{"step": step} | turn for step, turn in turns]
    return [turn for _, turn in turns]


def _turn(outcome: outcomes.Outcome | None, names: dict[str, str]) -> dict[str, Json] | None:
    def choice(call: ToolCall) -> dict[str, Json]:
        args = json_or_text(call.arguments)
        return {"call": names.get(call.name, call.name), "args": args if isinstance(args, dict) else call.arguments}

    if isinstance(outcome, outcomes.Failure):
        return {"error": outcome.message}
    if not isinstance(outcome, outcomes.Reply):
        return None
    calls = list(map(choice, outcome.message.calls))
    turn: dict[str, Json] = {"text": outcome.message.text} if outcome.message.text or not calls else {}
    if calls:
        turn |= calls[0] if len(calls) == 1 else {"calls": calls}
    if outcome.ending != "whole":
        turn["ending"] = outcome.ending
    usage = msgspec.to_builtins(msgspec.structs.replace(outcome.usage, unpriced_tokens=None))
    return turn | ({"usage": usage} if usage else {})


def _settled(exchanges: list[_Exchange]) -> Iterator[_Exchange]:
    """Leaves out what a case does not go through: a crash before a repeat, and the following of a peer's task."""
    last = {each.effect.idempotency_key: each for each in exchanges if isinstance(each.effect, effects.Call)}
    for each in exchanges:
        if isinstance(call := each.effect, effects.CallPeer):
            is_held = isinstance(each.outcome, outcomes.NeedsApproval | outcomes.InDoubt)
            if call.op == "send" and not call.task and not is_held:
                yield each._replace(outcome=last[call.idempotency_key].outcome)
        elif not isinstance(each.outcome, outcomes.InDoubt) or (
            isinstance(call, effects.Call) and last[call.idempotency_key] is each
        ):
            yield each


def _answer(exchange: _Exchange) -> dict[str, Json] | None:
    effect, outcome = exchange.effect, exchange.outcome
    if isinstance(effect, effects.AwaitResource) and isinstance(outcome, outcomes.Done):
        return {"call": name_of_update(effect), "result": outcome.value}
    if not isinstance(effect, Outgoing) or (came_back := _came_back(effect, outcome, exchange.seconds)) is None:
        return None
    name, args = request_of(effect)
    return {"call": name, **({} if isinstance(effect, effects.ReadResource) else {"args": args}), **came_back}


def _came_back(effect: Outgoing, outcome: outcomes.Outcome | None, seconds: float) -> dict[str, Json] | None:
    """It is `None` if the gate kept the call from being sent, since the gate will judge it again."""
    match outcome:
        case None | outcomes.Failure("deadline"):
            return {"lost": True, "takes": f"{int(seconds) + 1}s"}
        case outcomes.InDoubt() | outcomes.ToolOutput(error="unknown"):
            return {"lost": True}
        case outcomes.ToolOutput(error="refused") if outcome.by_rule or not isinstance(effect, effects.SendHttp):
            return None
        case outcomes.ToolOutput(text, error=str()) | outcomes.Failure(_, text):
            return {"error": text}
        case outcomes.ToolOutput(text, structured) if isinstance(effect, effects.SendHttp):
            return {**structured, "result": text}
        case outcomes.ToolOutput(text, None):
            return {"result": text}
        case outcomes.ToolOutput(text, structured):
            says_more = isinstance(structured, str) or not is_same(json_or_text(text), structured)
            return {"result": structured} | ({"text": text} if says_more else {})
        case outcomes.PeerTask(state=state):
            return {"result": outcome.output} if state in ("completed", "working") else {"error": outcome.said or state}
        case outcomes.Done(value):
            return {"result": value}
    return None


def _signals(family: dict[str, list[Record]]) -> Iterator[dict[str, Json]]:
    """Those that came from outside, and that a wait took."""
    for records in family.values():
        signals = (each.event for each in records if isinstance(each.event, events.Signalled))
        own = [(each.name, each.payload) for each in signals if each.by.removeprefix("run ") in family]
        starts = (each.event for each in records if isinstance(each.event, events.RunStarted))
        in_a_case = {message_signal(each.conversation): message_signal(CONVERSATION) for each in starts}
        for each in _exchanges(records):
            match each.effect, each.outcome:
                case effects.AwaitSignal(name), outcomes.Done(payload) if (name, payload) not in own:
                    yield {"call": f"signal {in_a_case.get(name, name)}", "result": payload}


def _people(exchanges: list[_Exchange]) -> list[Json] | str:
    people = []
    for each in exchanges:
        if isinstance(request := each.effect, effects.AskPerson) and not _is_from_outside(request):
            decision = each.outcome if isinstance(each.outcome, outcomes.Decision) else outcomes.Decision("expired")
            if decision.verdict == "unanswerable":
                return "nobody"
            person: dict[str, Json] = {"about": request.tool or request.question[:80]}
            if person["about"] not in request.question:
                person["about"] = request.question[:80]
            person["does"] = _VERDICTS[decision.verdict]
            answer = decision.arguments if request.tool else decision.value if request.schema else None
            person |= {"answer": answer} if answer is not None and decision.verdict == "approved" else {}
            people.append(person | ({"reason": decision.reason} if decision.verdict == "rejected" else {}))
    return people


def _is_from_outside(request: effects.AskPerson) -> bool:
    """A server's or a peer's question, or one about a crash. A case has only how that call ended."""
    return is_about_a_doubt(request) or bool(re.match(r"\S+ asks: ", request.question))


def _notes(
    ended: events.RunEnded, started: events.RunStarted, exchanges: list[_Exchange], was_retried: bool
) -> Iterator[str]:
    if ended.status != "completed":
        yield f"It ended as {ended.status}: {clip(ended.error, 300)}"
        yield "The case expects it to complete, so it fails until the cause is mended."
    if was_retried:
        yield "It was retried later. This is its first try."
    recorded = [each.outcome for each in exchanges]
    if started.attachments or any(isinstance(each, outcomes.ToolOutput) and each.attachments for each in recorded):
        yield "Its attachments are left out."
    if any(isinstance(each, outcomes.History) and each.messages for each in recorded):
        yield "The earlier turns of its conversation are left out."
    if any(isinstance(each.effect, effects.UseMemory) and each.effect.op == "search" for each in exchanges):
        yield "Of what a search of memory found, it has the text that was shown, and not the source or the taint."
    looked_up = (each.outcome for each in exchanges if isinstance(each.effect, effects.ReadCache))
    if any(isinstance(each, outcomes.Done) and each.value for each in looked_up):
        yield "A step's output came from its cache, so the answers that this step needs are missing."


def _credentials(value: Json, name: str = "") -> Iterator[tuple[str, str]]:
    """The journal has none of the settings' secrets. These are others, such as a cookie or a token in a response."""
    match value:
        case dict():
            for key, item in value.items():
                yield from (("credential", each) for each in secrets_in_text(key))
                yield from _credentials(item, key)
        case list() | tuple():
            yield from (found for item in value for found in _credentials(item, name))
        case str() if is_credential(name):
            yield from ((name, each) for each in (value, *parts_of(value)))
        case str() if isinstance(parsed := json_or_text(value), dict | list):
            yield from _credentials(parsed, name)
        case str():
            yield from (("credential", each) for each in secrets_in_text(value))


def _redacted(value: Json, redactor: Redactor) -> Json:
    """Only text changes, so the case keeps its shape."""
    if isinstance(value, dict):
        return {redactor.with_markers(name): _redacted(item, redactor) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(item, redactor) for item in value]
    return redactor.with_markers(value) if isinstance(value, str) else value


class _Representer(SafeRepresenter):
    """Keeps keys in their order, and quotes all text but plain words and plain lines."""

    def represent_text(self, text: str) -> ScalarNode:
        style = None if _PLAIN.fullmatch(text) else "|" if _BLOCK.fullmatch(text) else '"'
        node: ScalarNode = self.represent_scalar("tag:yaml.org,2002:str", text, style)
        return node

    def ignore_aliases(self, data: object) -> bool:
        return True


_Representer.add_representer(str, _Representer.represent_text)


def as_yaml(exported: Exported) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.width = _Representer, False, 2**30
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(exported.case, text)
    comments = (" ".join(printable(each).split()) for each in (f"From the run {exported.run}.", *exported.notes))
    return "".join(f"# {each}\n" for each in comments) + text.getvalue()
