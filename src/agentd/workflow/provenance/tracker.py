"""A run's provenance: which of its steps untrusted text can have reached, and the labels on what it passes on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from agentd.base import effects, events, outcomes
from agentd.base.addresses import Address, texts_in
from agentd.base.attachments import STDIN
from agentd.base.effects import Effect
from agentd.base.events import Event
from agentd.base.messages import Assistant, Message
from agentd.base.outcomes import Outcome, ToolOutput
from agentd.base.provenance import Provenance, Sighting
from agentd.base.values import Json, as_text
from agentd.workflow.provenance.address_book import AddressBook
from agentd.workflow.templates import Lookup, Template

LONGEST_LABELLED = 2**18
"""Of data that passes to another run, only the addresses in this many characters keep their origin."""
MOST_CARRIED = 2000
"""A conversation keeps the origin of the addresses that were mentioned last."""
_CLOCKS = "once", "loop", "schedule"
"""The starts whose payload agentd writes itself."""
_IN_A_PROMPT = "instruction", "system", "output_contract", "output_schema"
"""The fields of an `agent` step whose templates its model is shown."""
_NOT_MADE = "refused", "unapproved"
_NOTED = events.Requested, events.RunStarted, events.Refreshed, events.Signalled, events.Steered, events.Retried


@dataclass(frozen=True)
class StepCaller:
    """A step of a run, as the `Caller` of its effects."""

    taint: str
    has_model_text: bool
    book: AddressBook

    def sighting(self, address: Address) -> Sighting:
        return self.book.sighting(address)

    def is_from_model(self, address: Address) -> bool:
        return self.book.is_from_model(address)


class Tracker:
    """Follows a run's events, and says what each step may have read.

    Untrusted text that enters a run taints all of it, since any step may pass it on. The exception is an agent that is
    shown nothing of the other steps: it is tainted only by what it and its subagents read.
    """

    def __init__(self, run_id: str, defined: events.Defined) -> None:
        self.taint = ""
        """The first untrusted text that the run read, in words for a person."""
        self.latest_read = ""
        """The latest, by which a view tells which event brought untrusted text in."""
        self.root = run_id
        """The run whose model began this work."""
        self._id = run_id
        self._book = AddressBook()
        self._taint_at_start = ""
        self._step_taints: dict[str, str] = {}
        """What each top-level step has read for itself."""
        self._is_by_model = False
        """Whether a tainted model may have written any of its data."""
        self._in_flight: dict[str, effects.CallTool] = {}
        """The models' calls that have no outcome yet, and that the book has not been told of."""
        self._define(defined)

    def caller(self, key: str) -> StepCaller:
        """Of the effect at this key."""
        step = key.partition("/")[0]
        if self.taint and step not in self._step_taints and self._is_sheltered(step):
            return self.caller_with("")
        return self.caller_with(self._step_taints.get(step) or self.taint)

    def caller_with(self, taint: str) -> StepCaller:
        return StepCaller(taint, self._is_by_model, self._book)

    @property
    def has_long_search(self) -> bool:
        return self._book.has_long_search

    def take_search(self) -> Callable[[], None]:
        return self._book.take_search()

    def note(self, event: Event) -> None:
        if not isinstance(event, _NOTED):
            return
        match event:
            case events.Requested(key, effects.CallTool(chosen=True) as call):
                self._in_flight[key] = call
            case events.RunStarted():
                self._start(event)
            case events.Refreshed(started):
                self._start(started)
            case events.Signalled(returned=False):
                self._receive("", event.payload, event.provenance, f"the signal {event.name}")
            case events.Steered():
                self._book.add_trusted(event.message)
            case events.Retried(_, defined) if defined.workflow != self._defined.workflow:
                self._define(defined)

    def note_outcome(self, key: str, effect: Effect, outcome: Outcome | None) -> None:
        """`outcome` is `None` if the effect was given up."""
        match effect, outcome:
            case effects.AskModel(), outcomes.Reply(message) if self.taint:
                self._is_by_model = True
                self._book.add_reply(list(_texts_of(message)))
            case effects.CallTool(server, tool, arguments), _:
                self._note_call(key, arguments, outcome, f"the result of {server}.{tool}")
            case effects.ReadResource(server, prompt=prompt), ToolOutput() if prompt:
                self._note_call(key, effect.arguments, replace(outcome, read_only=True), f"a prompt of {server}")
            case effects.ReadResource(server, uri), ToolOutput():
                self._note_call(key, uri, replace(outcome, read_only=True), f"a resource of {server}")
            case effects.SendHttp(), _:
                sent = [effect.body, *("".join(texts_in(each)) for each in (effect.url, *effect.query.values()))]
                self._note_call(key, {"body": sent}, outcome, "the answer to an http step")
            case effects.CallPeer(peer), outcomes.PeerTask(output=output, said=said):
                self._read(key, where := f"the answer of the peer {peer}")
                self._book.add_result(ToolOutput(said, output), effect.parts, where, vouches=False)
            case effects.CallPeer(peer), ToolOutput(error="failed"):
                self._read(key, f"the answer of the peer {peer}")
            case effects.AwaitResource(server), outcomes.Done(value):
                self._read_update(key, value, f"a resource of {server}")
            case effects.AskPerson(), outcomes.Decision():
                self._note_decision(key, effect, outcome)
            case effects.ReadSkill(), outcomes.Done(value):
                self._book.add_trusted(value)
            case _, outcomes.Done(value, Provenance() as label):
                self._receive(key, value, label)
            case _, outcomes.Joined(provenance=Provenance() as label):
                self._receive(key, [outcome.output, outcome.error], label)
            case _, outcomes.History(provenance=Provenance() as label) | outcomes.Catalogue(
                provenance=Provenance() as label
            ):
                self._receive(key, None, label)

    def labelled(self, event: Event) -> Event:
        """The event, with a label on any data that it passes to another run."""
        if not isinstance(event, events.Requested | events.RunEnded):
            return event
        match event:
            case events.RunEnded() if label := self.label([event.output, event.error]):
                return replace(event, provenance=label)
            case events.Requested(key, effects.UseMemory(op="set") as effect):
                return replace(event, effect=replace(effect, provenance=self._label_at(key, effect.value)))
            case events.Requested(key, effects.CreateArtifact() as effect):
                text = None if effect.is_base64 else effect.content
                return replace(event, effect=replace(effect, provenance=self._label_at(key, text)))
            case events.Requested(key, effects.WriteCache() as effect):
                return replace(event, effect=replace(effect, provenance=self._label_at(key, effect.output)))
            case events.Requested(key, effects.SendSignal() as effect):
                return replace(event, effect=replace(effect, provenance=self._label_at(key, effect.payload)))
            case events.Requested(key, effects.Emit() as effect):
                label = self._label_at(key, [effect.note, effect.value])
                return replace(event, effect=replace(effect, provenance=label))
            case events.Requested(key, effects.StartRun() as effect):
                root = self.root if effect.chosen or self.root != self._id else ""
                return replace(event, effect=replace(effect, provenance=self._label_at(key, effect.inputs, root)))
            case events.Requested(key, effects.DefineWorkflow() as effect):
                label = self._label_at(key, effect.definition, self.root)
                return replace(event, effect=replace(effect, provenance=label))
        return event

    def label(self, data: Json) -> Provenance | None:
        """For data that the run passes on. It is `None` if there is nothing to say."""
        addresses = self._book.sightings_in(filter(None, _first_part(data)))
        return Provenance(self.taint, addresses, self._is_by_model) if self.taint or addresses else None

    def label_of_transcript(self, new: tuple[Message, ...], earlier: Provenance | None) -> Provenance | None:
        """Only the messages that this turn added are searched. `earlier` is the label of the rest."""
        label = self.label([list(_texts_of(message)) for message in reversed(new)])
        if not (earlier and earlier.addresses):
            return label
        label = label or Provenance(self.taint, {}, self._is_by_model)
        addresses = label.addresses | self._book.sightings_of(earlier.addresses)
        return replace(label, addresses=dict(islice(addresses.items(), max(MOST_CARRIED, len(label.addresses)))))

    def _label_at(self, key: str, data: Json, root: str = "") -> Provenance | None:
        label = self.label(data)
        return replace(label or Provenance(), taint=self.caller(key).taint, root=root) if label or root else None

    def _define(self, defined: events.Defined) -> None:
        self._defined, config = defined, defined.config
        self._book.add_trusted([config.policy, config.vars, config.verify])
        if config.by_model:
            self._receive("", defined.workflow, config.provenance, "a workflow that a model defined")
        else:
            self._book.add_trusted(defined.workflow)
        self._may_shelter = not self.taint  # Otherwise any prompt may hold it, or may have under the last definition.

    def _start(self, started: events.RunStarted) -> None:
        kind = None if started.stands_in else self._step(started.start).get("kind")
        if kind == "subscribe":
            self._read_update("", started.payload, "the resource that started the run")
        elif kind not in _CLOCKS:
            self._receive("", started.payload, started.provenance, "the payload that started the run")
        for file in started.attachments:
            where = "what was piped to the job" if file.name == STDIN else "an attached file"
            self._read("", where)
            self._book.add_payload(file.data if file.is_text else None, where, has_fields=False)
        self._taint_at_start = self.taint

    def _receive(self, key: str, data: Json, label: Provenance | None, where: str = "") -> None:
        """With no label, the data is a stranger's, and `where` says how it came."""
        if label is None:
            if data not in (None, {}):
                self._read(key, where)
                self._book.add_payload(data, where)
        elif label.is_trusted:
            self._book.add_trusted(data)
        else:
            self._read(key, label.taint)
            self._book.add_labelled(data, label)
            self._is_by_model |= label.by_model
            self.root = label.root or self.root

    def _note_call(self, key: str, arguments: Json, outcome: Outcome | None, where: str) -> None:
        output = outcome if isinstance(outcome, ToolOutput) else None
        self._in_flight.pop(key, None)
        if isinstance(outcome, outcomes.NeedsApproval | outcomes.Unavailable) or (output and output.error in _NOT_MADE):
            return
        self._book.add_sent(arguments, may_be_kept=not (output and output.read_only), by_model=self._is_by_model)
        if output and output.error != "unknown":
            self._read(key, "" if output.trusted else where)
            self._note_calls_beside(key)
            self._book.add_result(output, arguments, where)

    def _note_calls_beside(self, key: str) -> None:
        """A result may give back what another agent's call has stored, though that call has yet to return."""
        agent = key.rpartition("/")[0]
        for other in [each for each in self._in_flight if each.rpartition("/")[0] != agent]:
            self._book.add_sent(self._in_flight.pop(other).arguments, may_be_kept=True, by_model=True)

    def _read_update(self, key: str, update: Json, where: str) -> None:
        self._read(key, where)
        self._book.add_result(ToolOutput(as_text(update)), None, where)

    def _note_decision(self, key: str, request: effects.AskPerson, decision: outcomes.Decision) -> None:
        if decision.by_agent:
            self._receive(key, [decision.value, decision.reason], None, f"the answer of {decision.by}")
        elif decision.verdict == "approved" and request.tool:
            self._book.add_approved(decision.arguments or request.arguments, request.reason)
            self._book.add_corrected(request.arguments, decision.arguments)
        elif decision.verdict == "approved":
            is_confirmation = request.schema is None and not self._defined.config.by_model
            self._book.add_trusted([decision.value, request.question if is_confirmation else None])
        else:
            self._book.add_corrected([request.question, request.arguments], decision.reason)

    def _read(self, key: str, taint: str) -> None:
        if taint:
            self.taint, self.latest_read = self.taint or taint, taint
            self._step_taints.setdefault(key.partition("/")[0], taint)

    def _is_sheltered(self, name: str) -> bool:
        """Whether the step is an agent whose prompt can hold no untrusted text."""
        step = self._step(name)
        if step.get("kind") != "agent" or "attach" in step or not self._may_shelter:
            return False
        if self._taint_at_start and step.get("context") != "none":
            return False
        trusted = ("config",) if self._taint_at_start else ("config", "inputs")
        holes = Template([step.get(field) for field in _IN_A_PROMPT]).holes
        return all(isinstance(hole, Lookup) and hole.path[0] in trusted for hole in holes)

    def _step(self, name: str) -> dict[str, Json]:
        step: dict[str, Json] = self._defined.workflow.get("steps", {}).get(name, {})
        return step


def _texts_of(message: Message) -> Iterator[str]:
    yield message.text
    yield from (call.arguments for call in (message.calls if isinstance(message, Assistant) else ()))


def _first_part(data: Json) -> Iterator[str]:
    room = LONGEST_LABELLED
    for text in texts_in(data):
        yield text[:room]
        if (room := room - len(text) - 1) <= 0:
            return
