"""The records in which clients are shown the inbox, a request in full, and the inputs of a form.

Each goes over the wire as JSON with these field names, so a rename breaks clients.
"""

from typing import Literal

from msgspec import Struct

from agentd.base.values import Json
from agentd.runtime.runs.views import RequestKind

Control = Literal["text", "choice", "list", "json"]


class Input(Struct):
    """One control of a form, which starts as `text`. What is typed into it is sent back as text, under its `id`.

    A `list` has one item on each line. If it has `choices`, each item is one of them.
    """

    id: str
    field: str
    label: str
    text: str
    control: Control = "text"
    choices: tuple[str, ...] = ()
    help: str = ""
    required: bool = False
    items: Json = None
    """The schema by which the listener reads the lines of a list."""

    @property
    def advice(self) -> str:
        """Its help and how to write it, where every control but a choice is a box for text."""
        among = f", of: {', '.join(self.choices)}" if self.choices else ""
        how = {"list": f"One on each line{among}.", "json": "As JSON."}.get(self.control, "")
        return f"{self.help} {how}".strip()


class Span(Struct, omit_defaults=True):
    """A run of text. It may spell out an `invisible` character, or be what `changed` within a line of a diff."""

    text: str
    invisible: bool = False
    changed: bool = False


class ExactLine(Struct):
    """A line of a diff, or all the lines of a text. Its `sign` is that of `exact.Line`."""

    sign: str
    spans: list[Span]


class ExactBlock(Struct):
    """A field of a call or a draft, or the diff of two, laid out so that nothing in it can hide."""

    label: str
    lines: list[ExactLine]
    is_diff: bool


class RequestRow(Struct):
    """An open request, as one row of the inbox. Its `gist` is the beginning of a call's arguments."""

    id: str
    run: str
    workflow: str
    conversation: str | None
    kind: RequestKind
    question: str
    gist: str
    calls: int
    asker: str
    expires: str


class Inbox(Struct):
    """The first of the `matching` requests, out of a `total` that are open. The one that expires first is first."""

    total: int
    matching: int
    requests: list[RequestRow]


class Part(Struct):
    """One call of a request, or its question: what is shown of it, and the inputs that correct or answer it."""

    question: str
    reason: str
    blocks: list[ExactBlock]
    inputs: list[Input]


class Fact(Struct):
    """Something that led to a request, such as the task that its agent was given."""

    label: str
    text: str


class RequestCard(RequestRow):
    """A request in full. `yes` and `no` are the words for its two buttons.

    `why` says what held a call that has no `reason` of its own.
    """

    title: str
    hint: str
    why: str
    background: list[Fact]
    parts: list[Part]
    may_decide: bool
    yes: str
    no: str
