"""What today's settings would make of past runs: of their definitions, their models and their calls."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec

from agentd.base import effects, events, outcomes
from agentd.base.authorized import Authorized
from agentd.base.effects import Effect
from agentd.base.events import Record
from agentd.base.outcomes import Outcome, Tool, ToolOutput
from agentd.base.redaction import Redactor
from agentd.base.values import Json
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.effects.authorize import authorize
from agentd.runtime.settings.root import Settings
from agentd.tools.call_policy import CallPolicy, tool_name
from agentd.tools.settings import Server
from agentd.workflow.approvals import proposal_of, proposal_of_request
from agentd.workflow.replay import first_difference
from agentd.workflow.retrying import definition_in
from agentd.workflow.state import Run

Judged = effects.Approvable | effects.SendHttp | effects.ReadResource


class HeldCall(msgspec.Struct):
    """A past call with which today's settings would be stricter."""

    key: str
    tool: str
    arguments: Json
    verdict: Literal["refuse", "ask"]
    reason: str


class Replayed(msgspec.Struct):
    """What `agentd runs replay` found for one run. It is the `same` if nothing differs and no call would be held."""

    run: str
    same: bool
    difference: str | None
    calls: list[HeldCall]


@dataclass(frozen=True)
class _RecordedServer:
    """Today's entry for a server, with its tools as a past run saw them."""

    server: Server
    tools: dict[str, Tool]
    has_connected: bool = True


class Replayer:
    """Replays runs under one reading of the settings. Give it the oldest first, since runs can share `max_calls`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._counts = defaultdict[str, Counter[str]](Counter)
        """For each root run, the calls that each rule has counted."""

    def replay(self, run_id: str, records: list[Record]) -> Replayed:
        defined = definition_in(records)
        if entry := WorkflowRegistry.for_replay(self._settings, defined):
            difference = first_difference(run_id, records, entry.workflow, entry.config) or self._new_model(records)
        else:
            difference = f"the settings have no workflow named {defined.workflow['name']!r}"
        calls = list(self._held_calls(run_id, records))
        return Replayed(run_id, not (difference or calls), difference, calls)

    def _new_model(self, records: list[Record]) -> str | None:
        """An endpoint that names no model may serve any."""
        models = self._settings.intelligence.named()
        for _, key, effect, outcome in _answered(records):
            if isinstance(effect, effects.AskModel) and isinstance(outcome, outcomes.Reply) and effect.model in models:
                shared = models[effect.model]
                today = [each.model or shared.model for each in shared.endpoints] or [shared.model]
                if outcome.model and all(today) and outcome.model not in today:
                    return f"the effect {key} differs at model: it was {outcome.model!r}, and is now {today[0]!r}"
        return None

    def _held_calls(self, run_id: str, records: list[Record]) -> Iterator[HeldCall]:
        """Each call is judged by what the run had read by then, and once, however often it was tried."""
        policy, run, judged = self._policy(records), Run(run_id, records[0]), set[str]()
        recorded = {place: outcome for place, _, _, outcome in _answered(records)}
        for place, record in enumerate(records[1:], 1):
            run.apply(record)
            if not (isinstance(event := record.event, events.Requested) and isinstance(call := event.effect, Judged)):
                continue
            then = recorded.get(place)
            identity = call.idempotency_key if isinstance(call, effects.Call) else event.key.partition("+")[0]
            if identity in judged or (isinstance(then, ToolOutput) and then.error == "refused"):
                continue
            judged.add(identity)
            counts = self._counts[run.provenance.root]
            verdict = authorize(call, policy, None, record.at, run.provenance.caller(event.key), counts)
            if isinstance(verdict, ToolOutput):
                yield HeldCall(event.key, *_named(call), "refuse", verdict.text)
            elif isinstance(verdict, Authorized):
                counts.update(verdict.counters)
            elif isinstance(then, outcomes.NeedsApproval):  # It is judged again as it was approved.
                judged.remove(identity)
            elif isinstance(verdict, outcomes.NeedsApproval):
                yield HeldCall(event.key, *_named(call), "ask", verdict.reason or "agent.approve lists it.")

    def _policy(self, records: list[Record]) -> CallPolicy:
        """A step's own call comes with no catalogue, so all that is known of its tool is whether it only read."""
        tools = defaultdict[str, dict[str, Tool]](dict)
        for _, _, effect, outcome in _answered(records):
            if isinstance(outcome, outcomes.Catalogue):
                for tool in outcome.tools:
                    tools[tool.server][tool.name] = tool
            elif isinstance(effect, effects.CallTool):
                read_only = isinstance(outcome, ToolOutput) and outcome.read_only
                tools[effect.server].setdefault(effect.tool, Tool(effect.server, effect.tool, "", {}, read_only))
        settings, agent = self._settings, self._settings.agent
        # A server that a flag or a program gave the run is not in the settings, and is taken to have no tags.
        entries = {name: Server.model_construct(name=name) for name in _servers_in(records)}
        entries |= {each.name: each for each in settings.mcp.servers}
        servers = {name: _RecordedServer(entry, tools[name]) for name, entry in entries.items()}
        return CallPolicy(servers, agent.tools, agent.approve, Redactor(), agent.rules, settings.security.destinations)


def _answered(records: list[Record]) -> Iterator[tuple[int, str, Effect, Outcome | None]]:
    """Each effect, with the place of its request and its key. Those with no outcome come last."""
    pending: dict[str, tuple[int, str, Effect]] = {}
    for place, record in enumerate(records):
        match record.event:
            case events.Requested(key, effect):
                pending[key] = place, key, effect
            case events.Resolved(key, outcome) if key in pending:
                yield *pending.pop(key), outcome
            case events.Abandoned(key) if key in pending:
                yield *pending.pop(key), None
    yield from ((*each, None) for each in pending.values())


def _servers_in(records: list[Record]) -> set[str]:
    return {effect.server for _, _, effect, _ in _answered(records) if isinstance(effect, effects.ServerRequest)}


def _named(call: Judged) -> tuple[str, Json]:
    match call:
        case effects.ReadResource(server, uri):
            return f"{server}.{tool_name(call)}", call.arguments if call.prompt else {"uri": uri}
        case effects.SendHttp():
            return proposal_of_request(call)[1:]
    return proposal_of(call)[1:]
