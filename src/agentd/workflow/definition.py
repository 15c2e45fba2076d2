"""A workflow's definition."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self

import msgspec
from pydantic import AfterValidator, model_validator

from agentd.base.effects import Priority
from agentd.base.events import Limits, RunStarted
from agentd.base.schemas import violations
from agentd.base.values import Json, as_text
from agentd.config.fields import Cost, Count, Section, Size, Timeout, Word, required, section, setting
from agentd.workflow.cel import DataError, Expression
from agentd.workflow.fields import Id, Recordable, Schema, Whole, expression, template
from agentd.workflow.step import Graph
from agentd.workflow.steps.starts import Manual, Start
from agentd.workflow.templates import Template, verbatim


def _room_for_a_worker(size: int) -> int:
    if size < 128_000_000:
        raise ValueError("must be at least 128MB, since a worker needs about half of that just to start.")
    return size


WorkerMemory = Annotated[Size, AfterValidator(_room_for_a_worker)]


class OwnLimits(Section):
    """Limits on a run or an agent."""

    steps: Count | None = setting(None, "Model calls.")
    tokens: Count | None = setting(None, "Tokens, in and out.")
    cost: Cost | None = setting(None, "What may be [spent](cost.md#prices).")
    deadline: Timeout | None = setting(None, "Time spent executing. Waits do not count.")
    memory: WorkerMemory | None = setting(None, "A worker's address space (`RLIMIT_AS`). At least `128MB`.")
    cpu: Timeout | None = setting(None, "A worker's CPU time (`RLIMIT_CPU`), rounded up to a second.")

    def over(self, outer: Limits) -> Limits:
        limits = {field: value or getattr(outer, field) for field, value in self}
        return Limits(**limits, uncached_tokens=None if self.tokens else outer.uncached_tokens)


class Verify(Recordable):
    """A tool call that must confirm an agent's answer."""

    server: Word = required("The MCP server.")
    tool: str = required("The tool to call once the agent says that it is done.")
    args: Annotated[Template, *template("output")] = setting({}, "Its arguments. `output` is the agent's answer.")
    expect: Annotated[Expression, *expression("result", "output")] | None = setting(
        None, "What must be true of `result`. Without it, the call must only succeed."
    )
    retries: Whole = setting(2, "How many misses go back to the model, before the run is `unverified`.")


class Inputs(Section):
    """What a workflow takes."""

    schema_: Schema | None = setting(
        None, "What a run's inputs must fit. Its top-level defaults are filled in.", alias="schema"
    )


class Concurrency(Section):
    """How many runs of a workflow may execute together."""

    max_runs: Count = setting(
        10_000, "How many of its runs may execute at once. With `drop` or `replace` and no `key`, the default is 4."
    )
    on_overflow: Literal["queue", "drop", "replace"] = setting(
        "queue",
        "`queue` holds a new run while that many execute. "
        "`drop` and `replace` count waiting runs too, and drop the new run or cancel the oldest. "
        "With a `key`, they act when a run with the same key is unfinished.",
    )
    key: Annotated[Expression, *expression("inputs", "payload")] | None = setting(
        None, "Runs for which this gives the same value go one at a time, in order. `null` is no key."
    )

    @model_validator(mode="after")
    def _overflow_early(self) -> Self:
        """Whoever asks for runs to be dropped or replaced wants few of them."""
        if self.on_overflow != "queue" and self.key is None and "max_runs" not in self.model_fields_set:
            return self.model_copy(update={"max_runs": 4})
        return self

    def key_of(self, started: RunStarted, config: Json) -> str:
        """The empty string if the run has no key. Raises `DataError`."""
        if self.key is None or started.error:
            return ""
        try:
            value = self.key.evaluate({"inputs": started.inputs, "payload": started.payload, "config": config})
        except DataError as error:
            raise DataError(f"concurrency.key: {error}") from None
        if isinstance(value, float) and value.is_integer():  # A2A turns integers into doubles.
            value = int(value)
        return "" if value is None else as_text(value)


class Workflow(Graph, Recordable):
    """A named graph of steps, with its inputs and limits."""

    name: Id = required("Its name.")
    description: str = setting("", "What it does. A model that may run it is told this.")
    inputs: Inputs = section()
    concurrency: Concurrency = section()
    limits: OwnLimits = setting({}, "For each run, in place of `limits.run`.")
    priority: Priority = setting("normal", "Which queued run goes first, and the default for its agents.")

    def started(self, start: str, payload: Json, by: str, config: Json) -> RunStarted:
        """The event for a start that has fired. If its inputs are wrong, the run is recorded, and fails."""
        try:
            return RunStarted(start, by, payload, self._inputs(start, payload, config))
        except DataError as error:
            return RunStarted(start, by, payload, error=str(error))

    def started_by_hand(self, inputs: Json, by: str, config: Json) -> RunStarted:
        """Raises `DataError`. Without a `manual` start, the first stands in, and `inputs` are taken as given."""
        if start := self.manual_start:
            return RunStarted(start, by, inputs, self._inputs(start, inputs, config))
        return RunStarted(next(self.starts())[0], by, inputs, self._fitted(inputs), stands_in=True)

    def restarted(self, started: RunStarted, config: Json) -> RunStarted:
        """The same firing, with the inputs that this definition would make of it, or the error."""
        if started.start not in dict(self.starts()):
            return started
        again = msgspec.structs.replace(started, error="")
        if not started.stands_in:
            fired = self.started(started.start, started.payload, started.by, config)
            again = msgspec.structs.replace(started, inputs=fired.inputs, error=fired.error)
        return self.keyed(again, config)[0]

    def keyed(self, started: RunStarted, config: Json) -> tuple[RunStarted, str]:
        """A start, with its `concurrency.key`. If the key cannot be worked out, the start has that error."""
        try:
            return started, self.concurrency.key_of(started, config)
        except DataError as error:
            return msgspec.structs.replace(started, error=str(error)), ""

    def _inputs(self, start: str, payload: Json, config: Json) -> Json:
        step = dict(self.starts())[start]
        if step.inputs is not None:
            return self._fitted(step.inputs.render({"payload": payload, "config": config}))
        return self._fitted(payload if isinstance(step, Manual) else {})

    def _fitted(self, inputs: Json) -> Json:
        if not isinstance(inputs, dict):
            raise DataError(f"the inputs of {self.name} must be a map")
        if (schema := self.inputs.schema_) is None:
            return inputs
        fields = schema.get("properties", {}).items()
        inputs = {
            name: each["default"] for name, each in fields if isinstance(each, dict) and "default" in each
        } | inputs
        if wrong := violations(schema, inputs):
            raise DataError(f"the inputs do not fit {self.name}: {wrong}")
        return inputs

    def starts(self) -> Iterator[tuple[str, Start]]:
        return ((name, step) for name, step in self.steps.items() if isinstance(step, Start))

    @cached_property
    def manual_start(self) -> str | None:
        return next((name for name, step in self.starts() if isinstance(step, Manual)), None)


def recorded(source: dict[str, Json]) -> Workflow:
    """The workflow that a run began with."""
    return _parse(msgspec.json.encode(source))


@lru_cache(maxsize=64)
def _parse(encoded: bytes) -> Workflow:
    return Workflow.model_validate(msgspec.json.decode(encoded))


def one_agent(name: str, start: dict[str, Json], instruction: str) -> dict[str, Json]:
    """The definition of `start -> agent -> finish`. The instruction is text, and never read as a template."""
    steps = {
        "start": start,
        "agent": {"kind": "agent", "depends_on": ["start"], "instruction": verbatim(instruction)},
        "finish": {"kind": "finish", "depends_on": ["agent"]},
    }
    return {"name": name, "steps": steps}
