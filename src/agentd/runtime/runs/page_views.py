"""The records in which clients are shown one run: its graph, steps, timeline, transcripts and subagents.

Each goes over the wire as JSON with these field names, so a rename breaks clients. Times are ISO 8601, in UTC.
"""

from typing import Literal

from msgspec import Struct

from agentd.runtime.runs.views import Decided, Request, RunInfo


class TextPlace(Struct, frozen=True):
    """Where a text is in a run's journal: in the record `seq`, as its `part`."""

    seq: int
    part: str


class Excerpt(Struct, frozen=True):
    """A text, or if it is long its beginning. Then `whole` says where `run.text` finds all of it."""

    text: str
    whole: TextPlace | None = None


class Parent(Struct):
    """An edge that leads into a step."""

    id: str
    label: str | None


class Body(Struct):
    """A branch or a loop's body, inside a step."""

    name: str
    steps: "list[StepView]"


class StepView(Struct):
    """A step in a run's graph. In a body it sums up all its passes, and `outcomes` counts those in each state.

    Its `key`, `state`, `output` and `error` are those of the pass that most needs to be seen.
    """

    id: str
    kind: str
    description: str
    layer: int
    parents: list[Parent]
    key: str
    state: str
    passes: int
    outcomes: dict[str, int]
    seconds: float
    tokens: int
    output: str | None
    error: str | None
    bodies: list[Body]


class TimelineLine(Struct):
    """One of a run's events, in words. A `moment` ends its text, and `run` is another run that it names."""

    seq: int
    ts: str
    key: str
    status: str | None
    text: str
    whole: TextPlace | None = None
    moment: str | None = None
    run: str | None = None


class AgentInfo(Struct):
    """A step or a subagent that called a model, and so has a transcript."""

    key: str
    kind: str
    state: str
    turns: int
    tokens: int
    cost: float | None


class Cause(Struct):
    """The `step` at which a run went wrong, with the `subagent` or the other `run` whose failure that was."""

    step: str
    subagent: str | None = None
    run: str | None = None


class RunDetail(RunInfo):
    """A run, with its graph and a page of its timeline."""

    requests: list[Request]
    graph: list[StepView]
    timeline: list[TimelineLine]
    earlier: int
    agents: list[AgentInfo]
    is_one_agent: bool
    """Its workflow is an agent and nothing more, so its transcript says more than its graph."""
    cause: Cause | None
    parent: str | None
    """The run that started it."""
    can_retry: bool


class FileInfo(Struct):
    """A file that a model was given. One that is not text has no `text`."""

    name: str
    media_type: str
    size: int
    text: Excerpt | None


class Entry(Struct, tag_field="kind"):
    """One thing in a transcript."""

    ts: str


class ToldEntry(Entry, tag="told"):
    """Something that the model was told. With `untrusted`, it may hold text from there."""

    what: Literal["instructions", "history", "task", "message", "tools", "compaction"]
    title: str
    text: Excerpt
    files: list[FileInfo] = []
    untrusted: str | None = None


class TurnEntry(Entry, tag="turn"):
    """A reply of the model, and what it spent. Its calls follow it."""

    number: int
    model: str
    text: Excerpt
    ending: str
    seconds: float
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None


class CallEntry(Entry, tag="call"):
    """A call that a model or a step made.

    `result` is as the model was told it, and `returned` is what the tool gave, if that may differ. `corrected` has the
    arguments that a person put in place of the model's. It may have started a `subagent`, or another `run`.
    """

    key: str
    tool: str
    arguments: Excerpt | None
    state: str
    result: Excerpt | None = None
    returned: Excerpt | None = None
    files: list[FileInfo] = []
    decision: Decided | None = None
    corrected: Excerpt | None = None
    untrusted: str | None = None
    subagent: str | None = None
    run: str | None = None


class NoteEntry(Entry, tag="note"):
    """Something else that happened, such as an outage, a retry or the end."""

    text: Excerpt
    status: str | None


AnyEntry = ToldEntry | TurnEntry | CallEntry | NoteEntry


class TranscriptPage(AgentInfo):
    """The `entries` of a transcript from `offset` on, of `total`."""

    entries: list[AnyEntry]
    offset: int
    total: int
    plan: str | None
    """The latest that the agent wrote."""


class PassInfo(Struct):
    """One time that a step in a body was taken. Its `label` has its place in each loop around it."""

    key: str
    label: str
    state: str


class StepDetail(Struct):
    """One pass of a step, with its latest calls, and a page of all the step's passes.

    `agent` is the key of its transcript, and `retry_from` the step that a retry would have to begin at to do it again.
    """

    id: str
    kind: str
    description: str
    path: list[str]
    key: str
    state: str
    output: Excerpt | None
    error: str | None
    calls: list[CallEntry]
    earlier_calls: int
    agent: str | None
    retry_from: str | None
    outcomes: dict[str, int]
    passes: list[PassInfo]
    later_passes: int


class SubagentMessage(Struct):
    """Something that was said to a subagent, or by it."""

    direction: Literal["to", "from"]
    text: str


class SubagentView(Struct):
    """A subagent, with its latest messages. `if_killed` says what would become of its run."""

    run: str
    workflow: str
    key: str
    warm: bool
    started: str
    state: str
    tokens: int
    error: str | None
    messages: list[SubagentMessage]
    instruction: str
    if_killed: str
