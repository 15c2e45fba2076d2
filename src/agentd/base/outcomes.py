"""Outcomes: what can come back from an effect.

Tags and field names are stored in journals: never rename one.
"""

from typing import Literal

import msgspec

from agentd.base.messages import Assistant, Attachment, Message, ToolCall, ToolSpec, Usage
from agentd.base.outages import Outage, Trouble
from agentd.base.provenance import Provenance
from agentd.base.status import Status
from agentd.base.values import Json, Value

Fate = Literal["known", "unknown"]


class _Outcome(Value, frozen=True):
    """The traits of outcomes."""

    @property
    def fate(self) -> Fate | None:
        """Whether it is now known what came of a `Call`. With `None`, what was known before still stands."""
        return None


class Tool(Value, frozen=True):
    """A tool of an MCP server, with what it says of its own behaviour."""

    server: str
    name: str
    description: str
    schema: dict[str, Json]
    read_only: bool = False
    idempotent: bool = False
    destructive: bool = True


class Catalogue(_Outcome, frozen=True, tag="catalogue"):
    """What a grant holds, and whether a person can be reached."""

    tools: tuple[Tool, ...] = ()
    resource_servers: tuple[str, ...] = ()
    workflows: tuple[ToolSpec, ...] = ()
    can_ask: bool = False
    peers: dict[str, str] = {}
    skills: dict[str, str] = {}
    """Like `peers`, descriptions by name."""
    revision: str = ""
    """Changes whenever a server's tools do."""
    instructions: dict[str, str] = {}
    """What each server says of how to use it."""
    provenance: Provenance | None = None
    """Of the descriptions of `workflows`, which a model may have written."""


Ending = Literal["whole", "cut", "refused", "commentary"]


class Reply(_Outcome, frozen=True, tag="reply"):
    """A model's reply, with how it ended.

    It was `cut` by the model's token limit, `refused` by the provider, or is `commentary` on work still to come.
    If its endpoint `reads_first`, calls that the model made before it had seen what it was reading are `withheld`.
    So are all those of a reply that only echoes a call in its text, and that reply counts as commentary.
    """

    message: Assistant
    usage: Usage
    ending: Ending = "whole"
    model: str = ""
    dialect: str = "openai"
    reads_first: bool = False
    withheld: tuple[ToolCall, ...] = ()
    provider: str = ""


class Overflow(_Outcome, frozen=True, tag="overflow"):
    """The prompt has about this many `tokens`, and may have `room`. Unless it was `refused`, it was never sent."""

    tokens: int
    room: int
    refused: bool = False


class ToolsChanged(_Outcome, frozen=True, tag="tools_changed"):
    """The agent's catalogue is out of date. The model was not called."""


class ToolOutput(_Outcome, frozen=True, tag="tool_output"):
    """A tool's answer. On an `error`, the call `failed`, was `refused` or `unapproved` and so never sent,
    or its fate is `unknown`. It is `trusted` if the tool's tags say that no stranger writes it.

    With `trouble`, its server was too busy for it, and it is safe to make again.
    """

    text: str
    structured: Json = None
    error: Literal["failed", "refused", "unapproved", "unknown"] | None = None
    read_only: bool = False
    attachments: tuple[Attachment, ...] = msgspec.field(default=(), name="images")
    trusted: bool = False
    trouble: Trouble | None = None
    by_rule: bool = False
    """The operator's rules or destinations refused it, so the operator is told why too."""
    left_out: tuple[str, ...] = ()
    """The notes that stand in the text for binary content that no model can take."""

    @property
    def fate(self) -> Fate | None:
        if self.error in ("refused", "unapproved"):
            return None
        return "unknown" if self.error == "unknown" else "known"


class NeedsApproval(_Outcome, frozen=True, tag="needs_approval"):
    """The gate held the call back. It was not sent. The `reason` is for the person, if there is more to say."""

    reason: str = ""


class Question(Value, frozen=True):
    """What a server asks a person in the middle of a call."""

    text: str
    schema: Json = None


class NeedsInput(_Outcome, frozen=True, tag="needs_input"):
    """The server wants these answered, and the call made again."""

    questions: dict[str, Question]
    state: str | None = None


class InDoubt(_Outcome, frozen=True, tag="in_doubt"):
    """The supervisor stopped between the intent and the result."""

    @property
    def fate(self) -> Fate | None:
        return "unknown"


class Deferred(_Outcome, frozen=True, tag="deferred"):
    """A budget is spent until then, and the model was not called. It may name one to call `instead`."""

    until: float
    instead: str = ""


class Correction(Value, frozen=True):
    """One value that a person changed, as text. It is `None` on the side where it is absent."""

    field: str
    old: str | None
    new: str | None


class Unavailable(_Outcome, frozen=True, tag="unavailable"):
    """What the effect needs is down, and nothing was done."""

    outage: Outage


class Decision(_Outcome, frozen=True, tag="decision"):
    """What came of asking a person.

    If they corrected a call, it is to be made with these `arguments`. `later` has what they decided about the later
    calls of its turn, by name.
    """

    verdict: Literal["approved", "rejected", "expired", "unanswerable"]
    value: Json = None
    reason: str = ""
    by: str = ""
    arguments: dict[str, Json] | None = None
    corrections: tuple[Correction, ...] = ()
    later: dict[str, "Decision"] = {}
    by_agent: bool = False
    """Another agent answered, whose words are not trusted as a person's are."""


class Joined(_Outcome, frozen=True, tag="joined"):
    """How another run ended."""

    status: Status
    output: Json = None
    error: str = ""
    usage: Usage = Usage()
    final: bool = False
    provenance: Provenance | None = None


class History(_Outcome, frozen=True, tag="history"):
    """The transcript that a conversation's last turn left."""

    messages: tuple[Message, ...] = ()
    provenance: Provenance | None = None


class PeerTask(_Outcome, frozen=True, tag="peer_task"):
    """Where another agent's task stands. With no `id`, the agent answered at once. `said` is its question or error."""

    id: str
    state: Literal["working", "asking", "completed", "failed", "refused", "cancelled"]
    output: Json = None
    said: str = ""

    @property
    def is_over(self) -> bool:
        return self.state not in ("working", "asking")

    @property
    def fate(self) -> Fate | None:
        return "known" if self.is_over else "unknown"


class Done(_Outcome, frozen=True, tag="done"):
    """The plain result of an effect."""

    value: Json = None
    provenance: Provenance | None = None


class Failure(_Outcome, frozen=True, tag="failure"):
    """The effect could not be carried out, and its step ends with this status.

    With `trouble`, it may be that a wait would help.
    """

    status: Status
    message: str
    trouble: Trouble | None = None

    @property
    def fate(self) -> Fate | None:
        return "unknown" if self.status in ("deadline", "interrupted") else None


Outcome = (
    Catalogue
    | Reply
    | Overflow
    | ToolsChanged
    | ToolOutput
    | NeedsApproval
    | NeedsInput
    | InDoubt
    | Deferred
    | Unavailable
    | Decision
    | Joined
    | History
    | PeerTask
    | Done
    | Failure
)
CallOutcome = ToolOutput | InDoubt | Failure
"""What can come of any `Call` once it needs no approval. A tool may also give `NeedsInput`, and a peer a `PeerTask`."""
