"""What every kind of step has. A kind is declared once: its checks, schema and reference all follow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from importlib import import_module
from typing import Annotated, ClassVar, Literal, TypeVar

import msgspec
from pydantic import BaseModel, BeforeValidator, PlainValidator, WithJsonSchema

from agentd.base.large import Vetted, without_vetted
from agentd.base.schemas import violations
from agentd.base.values import Json, check_depth
from agentd.config.fields import Duration, Many, Section, Timeout, Word, required, setting
from agentd.config.synonyms import suggest_word
from agentd.workflow.ambient import Read, reads_of
from agentd.workflow.cel import Expression
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, Condition, Id, Schema, Whole
from agentd.workflow.templates import Scope, Template

OnReplay = Literal["fail", "retry", "skip", "ask"]
Mention = tuple[tuple[str, ...], Literal["server", "workflow", "peer", "skill"], str]
"""A field, what it names, and the name."""

MAX_OUTPUT = 64 * 2**20
_MODULES = (
    "starts",
    "flow",
    "models",
    "data",
    "chunks",
    "calls",
    "bodies",
    "waits",
    "memory",
    "artifacts",
    "instance",
    "network",
    "notify",
)
_KINDS: dict[str, type["Step"]] = {}


class Backoff(Section):
    """The delays between attempts."""

    initial: Duration = setting("1s", "The first delay. Each one after it is twice as long.")
    max: Duration = setting("5m", "The longest delay.")

    def delay(self, failures: int) -> float:
        return min(self.initial * 2.0 ** min(failures - 1, 40), max(self.initial, self.max))


def _first_delay(value: Json) -> Json:
    return {"initial": value} if isinstance(value, str | int | float) else value


BackoffField = Annotated[Backoff, BeforeValidator(_first_delay, json_schema_input_type=Backoff | str | float)]


class Retry(Section):
    """How a failed step is tried again."""

    max: Whole = required("How many more attempts to make.")
    backoff: BackoffField = setting({}, "The delay between attempts: a duration, or a map.")


class Cache(Section):
    """When a step's earlier output stands in for running it."""

    key: AnyTemplate = required("All that the output depends on, such as what a poll found.")
    ttl: Timeout = setting("1d", "How long an output is reused, from when it was made.")


def check_output(output: Json, so_far: int = 0) -> int:
    """Raises `StepFailed` unless it can be kept. For one that is made in parts, returns the size with this part."""
    vetted: list[Vetted] = []
    output = without_vetted(output, vetted.append)
    for each in vetted:
        so_far += each.size
    try:
        if isinstance(output, dict | list):
            check_depth(output)
    except ValueError as error:
        raise StepFailed(f"its output cannot be kept: {error}") from None
    if (size := so_far + len(msgspec.json.encode(output))) > MAX_OUTPUT:
        raise StepFailed("its output is over the limit of 64 MiB")
    return size


class Step(Section):
    """The base of every kind of step, with the fields that all of them have."""

    kind: str = required("What the step does.")
    description: str = setting("", "A note for people. `agentd runs graph` shows it.")
    depends_on: Many[Word] = setting([], "The steps that must end first.")
    when: Condition | None = setting(None, "If false, the step is skipped and its dependents go on.")
    timeout: Timeout | None = setting(None, "Fails an attempt that takes longer, by the wall clock.")
    retry: Retry | None = setting(
        None, "Tries a failed step again. Finished turns, items and steps within it are kept."
    )
    on_error: Literal["fail", "continue"] = setting("fail", "Whether a failure ends the run.")
    idempotent: bool = setting(False, "Its calls are safe to repeat, whatever their tools say.")
    on_replay: OnReplay | None = setting(
        None, "What to do about a call that a crash left in doubt. By default, `fail`; an agent is told instead."
    )
    cache: Cache | None = setting(
        None, "[Reuses the output](cost.md#a-steps-cache) of an earlier run that had the same key, and does nothing."
    )
    output_schema: Schema | None = setting(None, "The step fails unless its output fits.")

    only_waits: ClassVar[bool] = False
    """Whether `finish` may cut it short."""
    reaches_outside: ClassVar[bool] = False
    """Whether it sends data out other than by a tool, and so counts as `egress`."""
    keeps_progress: ClassVar[bool] = False
    """Whether it has turns, a body or another run, so that a retry goes on from where it failed."""

    @property
    def is_repeatable(self) -> bool:
        return self.idempotent or self.on_replay == "retry"

    @property
    def times_itself(self) -> bool:
        """Whether it sees to its own `timeout`."""
        return False

    @cached_property
    def ambient_reads(self) -> frozenset[Read]:
        """What an attempt reads of `env` and `memory`."""
        return reads_of(value for place, value in templated(self) if place[0] not in ("when", "cache"))

    async def run(self, cx: Context, scope: Scope) -> Json:
        """Returns the step's output, or raises `StepFailed`."""
        raise NotImplementedError

    def checked(self, output: Json) -> Json:
        check_output(output)
        if self.output_schema is not None and (wrong := violations(self.output_schema, output)):
            raise StepFailed(f"its output does not fit output_schema: {wrong}")
        return output

    def problems(self) -> Iterator[tuple[str, str]]:
        """What is wrong between its fields: a field's name and a message."""
        yield from ()

    def mentions(self) -> Iterator[Mention]:
        """The servers, workflows, peers and skills that it names, which must exist."""
        if server := getattr(self, "server", None):
            yield ("server",), "server", server

    def sealed(self) -> Iterator[tuple[tuple[str, ...], Template]]:
        """Its fields that may hold secrets."""
        yield from ()

    def bodies(self) -> Iterator["Nested"]:
        yield from ()

    def targets(self) -> set[str]:
        """Steps that it chooses between."""
        return set()


class Instant(Step):
    """A step that reaches nothing outside its run, and checks its own output.

    Unless it has heavy work to do, all that it leaves in the journal is its end.
    """


S = TypeVar("S", bound=type[Step])


def step_kind(*names: str) -> Callable[[S], S]:
    def register(kind: S) -> S:
        _KINDS.update(dict.fromkeys(names, kind))
        return kind

    return register


def all_kinds() -> dict[str, type[Step]]:
    """Every kind by name, in the order of the reference."""
    modules = [import_module(f"agentd.workflow.steps.{name}").__name__ for name in _MODULES]
    return dict(sorted(_KINDS.items(), key=lambda item: modules.index(item[1].__module__)))


def _parse_step(data: Json) -> Step:
    if not isinstance(data, dict) or not isinstance(kind := data.get("kind"), str):
        raise ValueError("a step is a mapping with a kind, like {kind: noop}.")
    for module in _MODULES:  # Declaring a kind takes a millisecond, so only as many are loaded as it takes.
        if kind not in _KINDS:
            import_module(f"agentd.workflow.steps.{module}")
    if kind not in _KINDS:
        raise ValueError(f"no kind of step is named {str(kind)!r}. {suggest_word(kind, _KINDS)}")
    return _KINDS[kind].model_validate(data)


AnyStep = Annotated[Step, PlainValidator(_parse_step), WithJsonSchema({"x-type": "step"})]


class Graph(Section):
    """Steps that depend on each other."""

    steps: dict[Id, AnyStep] = required("The steps, by id.", min_length=1)

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """What each step waits for. A `switch` comes before its targets, whether or not they say so."""
        parents = {name: dict.fromkeys(step.depends_on) for name, step in self.steps.items()}
        for name, step in self.steps.items():
            for target in step.targets() & parents.keys():
                parents[target][name] = None
        return {name: [each for each in found if each in parents] for name, found in parents.items()}

    @cached_property
    def children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {name: [] for name in self.steps}
        for name, parents in self.parents.items():
            for parent in parents:
                children[parent].append(name)
        return children

    @cached_property
    def order(self) -> list[str]:
        """Parents first. Raises `graphlib.CycleError`."""
        return list(TopologicalSorter(self.parents).static_order())

    @cached_property
    def _ancestry(self) -> tuple[dict[str, int], dict[str, int]]:
        """A bit for each step, and for each step the bits of all that come before it."""
        bits, masks = {name: place for place, name in enumerate(self.order)}, dict.fromkeys(self.order, 0)
        for name in self.order:
            for parent in self.parents[name]:
                masks[name] |= masks[parent] | 1 << bits[parent]
        return bits, masks

    def is_upstream(self, earlier: str, of: str) -> bool:
        bits, masks = self._ancestry
        return earlier in bits and bool(masks[of] >> bits[earlier] & 1)

    def walk(self) -> Iterator[tuple[tuple[str, ...], Step]]:
        """Every step, those in bodies too, each with its place in the definition."""
        for name, step in self.steps.items():
            yield ("steps", name), step
            for nested in step.bodies():
                yield from ((("steps", name, *nested.place, *place), each) for place, each in nested.graph.walk())


def templated(value: object, at: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Template | Expression]]:
    """Each template and expression in a step or a part of one, with its place. Those in its bodies are left out."""
    match value:
        case Template() | Expression():
            yield at, value
        case BaseModel() if not isinstance(value, Graph):
            for name, field in type(value).model_fields.items():
                yield from templated(getattr(value, name), (*at, field.alias or name))
        case dict():
            for key, item in value.items():
                yield from templated(item, (*at, key))


@dataclass(frozen=True)
class Nested:
    """A graph inside a step, and the further names that its steps can read."""

    place: tuple[str, ...]
    graph: Graph
    names: tuple[str, ...] = ()
