"""Effects, which the core asks the runtime to carry out.

What the runtime must know of an effect is a trait on its class. A new one joins the union of its sort, and `mypy` then
names the `match` that must carry it out.

Tags and field names are stored in journals: never rename one.
"""

from abc import abstractmethod
from typing import ClassVar, Literal

from agentd.base.messages import Message
from agentd.base.outages import Outage
from agentd.base.outcomes import Decision, Outcome, PeerTask, ToolOutput
from agentd.base.provenance import Provenance
from agentd.base.values import Json, Value

Priority = Literal["low", "normal", "high"]
RANKS: dict[Priority, int] = {"high": 0, "normal": 1, "low": 2}
"""The order in which the priorities are served."""


class Narrowing(Value, frozen=True):
    """Keeps only the tools that match `tools` on `servers`. `None` keeps all."""

    tools: tuple[str, ...] | None = None
    servers: tuple[str, ...] | None = None


def only(server: str, tool: str) -> Narrowing:
    """Keeps just this one tool."""
    return Narrowing((f"{server}.{_literal(tool)}",), (server,))


def only_named(name: str) -> Narrowing:
    """Keeps the tools that a name could mean, whether or not it begins with a server's."""
    return Narrowing((_literal(name), f"*.{_literal(name)}"))


def _literal(name: str) -> str:
    return "".join(f"[{character}]" if character in "*?[" else character for character in name)


Grant = tuple[Narrowing, ...]
"""What the operator allows, less whatever any of these leaves out. So a grant can only shrink."""


class _Action(Value, frozen=True):
    """The traits of work and of inline effects."""

    @property
    def approval_name(self) -> str | None:
        """The control tool by which `agent.approve` can hold it back, if a model chose it and nobody approved it."""
        return None

    @property
    def leaves_doubt(self) -> bool:
        """Whether it is in doubt if it is cut off. Otherwise it is simply started again."""
        return False

    @abstractmethod
    def is_a_change(self, outcome: Outcome) -> bool:
        """Whether, with this outcome, the run has changed something outside itself."""


# Work: effects on the world outside.


class _Call(_Action, frozen=True):
    """The traits of work that may change the world."""

    @property
    def leaves_doubt(self) -> bool:
        return True

    @property
    @abstractmethod
    def description(self) -> str:
        """What a message to a person calls it."""


OnOverflow = Literal["foresee", "report", "fail"]
"""When the outcome is `Overflow`: as soon as the prompt would crowd the window, once it is refused, or never."""


class Shape(Value, frozen=True):
    """The schema that an answer must fit. If the answer `is_due`, the model is done with its tools."""

    schema: Json
    is_due: bool = False


class AskModel(_Action, frozen=True, tag="ask_model"):
    """One model call. `messages` holds only what was added to the transcript since the last reply.

    If it `instructs`, the last of them is a task, which compaction keeps.
    With a `revision` that is no longer the catalogue's, the outcome is `ToolsChanged`.
    """

    messages: tuple[Message, ...]
    priority: Priority = "normal"
    on_overflow: OnOverflow = "foresee"
    revision: str = ""
    instructs: bool = False
    shape: Shape | None = None
    model: str = ""
    """The name of one of `intelligence.models`, or empty for the default."""

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


class CallTool(_Call, frozen=True, tag="call_tool"):
    """A call to a tool of an MCP server.

    If it was `chosen` by a model, it may need to be `approved`. `answers` and `state` continue `NeedsInput`.
    It is `repeatable` if its step says that it may be made again, whatever the tool says.
    """

    server: str
    tool: str
    arguments: dict[str, Json]
    idempotency_key: str
    grant: Grant = ()
    chosen: bool = False
    approved: bool = False
    answers: dict[str, "Decision"] = {}
    state: str | None = None
    repeatable: bool = False
    own_key: str = ""
    """The application's own idempotency key, which the server is given in place of ours."""

    @property
    def description(self) -> str:
        return f"the call to {self.server}.{self.tool}"

    def is_a_change(self, outcome: Outcome) -> bool:
        return isinstance(outcome, ToolOutput) and not (outcome.error or outcome.read_only)


class ReadResource(_Action, frozen=True, tag="read_resource"):
    """Reads a resource, or a `prompt` with its `arguments`. With neither, it lists the resources."""

    server: str
    uri: str | None = None
    grant: Grant = ()
    prompt: str = ""
    arguments: dict[str, str] = {}

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


class SecretRef(Value, frozen=True):
    """Stands for a secret until the moment that it is sent."""

    reference: str


Sealed = tuple[str | SecretRef, ...]


class Signature(Value, frozen=True):
    """A header that holds the HMAC-SHA256 of a request's body, in hex, after a prefix."""

    secret: Sealed
    header: str
    prefix: str


class SendHttp(_Call, frozen=True, tag="send_http"):
    """The request of an `http` step."""

    method: str
    url: Sealed
    idempotency_key: str
    headers: dict[str, Sealed] = {}
    query: dict[str, Sealed] = {}
    body: str | None = None
    allow_private: bool = False
    repeatable: bool = False
    signature: Signature | None = None

    @property
    def description(self) -> str:
        return f"the {self.method} request"

    def is_a_change(self, outcome: Outcome) -> bool:
        return self.method not in ("GET", "HEAD")


class CallPeer(_Call, frozen=True, tag="call_peer"):
    """Sends another agent a message, finds the task that one made, follows it until it asks or ends, or cancels it.

    All that belong to one exchange share an `idempotency_key`. A message with a `task` is a reply on it.
    """

    peer: str
    op: Literal["send", "find", "follow", "cancel"]
    idempotency_key: str
    parts: tuple[Json, ...] = ()
    task: str = ""
    replies: int = 0
    chosen: bool = False
    approved: bool = False
    repeatable: bool = False
    context: str = ""
    """The conversation at the peer, if the step names one."""

    @property
    def approval_name(self) -> str | None:
        return "delegate" if self.chosen and not self.approved else None

    @property
    def leaves_doubt(self) -> bool:
        return self.op == "send"

    @property
    def description(self) -> str:
        return f"the task for {self.peer}"

    def is_a_change(self, outcome: Outcome) -> bool:
        return isinstance(outcome, PeerTask)


class Compute(_Action, frozen=True, tag="compute"):
    """Works out a step's `Computation` beside the loop. That is not stored, since a resume comes to it again."""

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


Call = CallTool | SendHttp | CallPeer
"""Work that may change the world, and so is never repeated unthinkingly."""
Work = AskModel | ReadResource | Call | Compute
ServerRequest = CallTool | ReadResource
"""Work that goes to an MCP server."""


# Inline effects act on the instance itself. Each is saved together with its outcome, so it happens exactly once.


class _Inline(_Action, frozen=True):
    """The traits of inline effects."""

    uses_shared_state: ClassVar[bool] = True
    """Whether it needs the instance's state, and so on a fleet must wait for the turn."""


class ListTools(_Inline, frozen=True, tag="list_tools"):
    """Asks for the `Catalogue` of a grant.

    With `workflows`, the grant also holds those that can be started by hand, and with `peers`, those.
    """

    grant: Grant = ()
    workflows: bool = False
    peers: bool = False

    uses_shared_state: ClassVar[bool] = False

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


MOST_HITS = 100


class UseMemory(_Inline, frozen=True, tag="use_memory"):
    """Reads or writes the instance's memory.

    For `list` and `search`, the key is a prefix, and they give up to `limit` entries.
    """

    op: Literal["get", "set", "list", "search", "delete"]
    key: str
    value: Json = None
    ttl: float | None = None
    provenance: Provenance | None = None
    query: str = ""
    limit: int | None = None

    def is_a_change(self, outcome: Outcome) -> bool:
        return self.op in ("set", "delete")


class CreateArtifact(_Inline, frozen=True, tag="create_artifact"):
    """Keeps a file. Its id comes from its run and its `place` there. Its value is `{id, name, mime, size}`."""

    place: str
    file_name: str
    content: str
    mime: str = ""
    is_base64: bool = False
    sensitive: bool = False
    provenance: Provenance | None = None

    def is_a_change(self, outcome: Outcome) -> bool:
        return True


class ReadArtifact(_Inline, frozen=True, tag="read_artifact"):
    """Reads an artifact. One that is sensitive or binary cannot be read `by_model`."""

    id: str
    by_model: bool = False

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


class DeleteArtifact(_Inline, frozen=True, tag="delete_artifact"):
    """Deletes an artifact. Its value is `{found}`. One that is sensitive cannot be deleted `by_model`."""

    id: str
    by_model: bool = False

    def is_a_change(self, outcome: Outcome) -> bool:
        return True


class ReadCache(_Inline, frozen=True, tag="read_cache"):
    """Looks for a step's output in the cache. On a hit, its value is `{output, run, age}`."""

    entry: str

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


LARGEST_CACHED = 2**20


class WriteCache(_Inline, frozen=True, tag="write_cache"):
    """Keeps a step's output in the cache, for `ttl` seconds."""

    entry: str
    output: Json
    ttl: float
    provenance: Provenance | None = None

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


class StartRun(_Inline, frozen=True, tag="start_run"):
    """Starts a run of a workflow.

    If it is `owned`, so is the wait for it that follows. If it `may_fail`, its failure does not fail a job.
    """

    workflow: str
    inputs: Json
    chosen: bool = False
    approved: bool = False
    owned: bool = False
    may_fail: bool = False
    provenance: Provenance | None = None

    @property
    def approval_name(self) -> str | None:
        return "workflow_run" if self.chosen and not self.approved else None

    def is_a_change(self, outcome: Outcome) -> bool:
        return True


class SendSignal(_Inline, frozen=True, tag="send_signal"):
    """Sends a signal to one `run`, or to all that listen for it."""

    name: str
    payload: Json = None
    run: str | None = None
    provenance: Provenance | None = None

    def is_a_change(self, outcome: Outcome) -> bool:
        return True


class Emit(_Inline, frozen=True, tag="emit"):
    """Fires the `event` starts on `emit`. With `audit`, the audit trail gets an entry of that name."""

    step: str
    note: str = ""
    value: Json = None
    audit: str = ""
    provenance: Provenance | None = None

    def is_a_change(self, outcome: Outcome) -> bool:
        return True


class ReadRunStatus(_Inline, frozen=True, tag="read_run_status"):
    """Asks for another run's `{status, is_live}`, without waiting for it."""

    run: str

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


class CancelRun(_Inline, frozen=True, tag="cancel_run"):
    """Cancels a run."""

    run: str
    reason: str = ""

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


class RetryRun(_Inline, frozen=True, tag="retry_run"):
    """Has a run go on, if it ended badly. Only if it is `repeatable` may that repeat a call in doubt."""

    run: str
    repeatable: bool = False

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


class DefineWorkflow(_Inline, frozen=True, tag="define_workflow"):
    """A model's own workflow, which holds only its `grant` and `control_tools`."""

    definition: dict[str, Json]
    grant: Grant
    control_tools: tuple[str, ...]
    provenance: Provenance | None = None

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


class ReadSkill(_Inline, frozen=True, tag="read_skill"):
    """A skill's instructions, or one of its other files."""

    name: str
    file: str | None = None

    uses_shared_state: ClassVar[bool] = False

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


Approvable = CallTool | CallPeer | StartRun
"""What a model may choose, and a person may have to approve."""


class ScreenCalls(_Inline, frozen=True, tag="screen_calls"):
    """Asks the gate about calls that are still to come, and makes none of them.

    For each, its value has the reason, which may be empty, if it would need approval, and otherwise `None`.
    """

    calls: tuple[Approvable, ...]

    uses_shared_state: ClassVar[bool] = False

    def is_a_change(self, outcome: Outcome) -> bool:
        return False


class Quoted(Value, frozen=True):
    """Text in a message that the operator did not write."""

    text: str


class Notify(_Inline, frozen=True, tag="notify"):
    """Puts a workflow's own message in the outbox."""

    title: tuple[str | Quoted, ...]
    text: tuple[str | Quoted, ...]

    def is_a_change(self, outcome: Outcome) -> bool:
        return True


Inline = (
    ScreenCalls
    | ListTools
    | UseMemory
    | CreateArtifact
    | ReadArtifact
    | DeleteArtifact
    | ReadCache
    | WriteCache
    | StartRun
    | SendSignal
    | Emit
    | ReadRunStatus
    | CancelRun
    | RetryRun
    | DefineWorkflow
    | ReadSkill
    | Notify
)


# Waits: they hold no slot and no process, count towards no deadline, and outlast a restart.


class _Wait(Value, frozen=True):
    """The traits of waits."""

    @property
    def due_at(self) -> float | None:
        """When the clock ends it, if nothing else has by then."""
        return None


class Sleep(_Wait, frozen=True, tag="sleep"):
    """A wait for the clock. While an outage holds a step up, its timeout stands still, with `seconds_left`."""

    until: float
    is_timeout: bool = False
    seconds_left: float | None = None

    @property
    def due_at(self) -> float | None:
        return self.until if self.seconds_left is None else None


class HeldCall(Value, frozen=True):
    """A call that needs approval, under its `name` in the journal, with the `schema` of its arguments if known."""

    name: str
    call: Approvable
    schema: Json = None
    reason: str = ""


class AskPerson(_Wait, frozen=True, tag="ask_person"):
    """A question, or with `tool` an approval of exactly these `arguments`, which is asked for this `reason`.

    `calls` has that call, and then the later ones of its turn that need approval too. A person may correct them, and
    decide them together. A call in doubt has none, since it can only be repeated as it was.
    """

    question: str
    until: float
    schema: Json = None
    tool: str | None = None
    arguments: Json = None
    reason: str = ""
    calls: tuple[HeldCall, ...] = ()
    reopenings: int = 0
    """How many retries its run had had. One may ask again under the same key, and that is another request."""
    to: str = ""
    """The name of the only channel that is to be told of it."""
    digest: str = ""
    """Of what it asks. A crash may lose a request that was shown, and the model may then ask for something else."""

    @property
    def due_at(self) -> float:
        return self.until


class AwaitSignal(_Wait, frozen=True, tag="await_signal"):
    """A wait for a signal of this name."""

    name: str


class AwaitResource(_Wait, frozen=True, tag="await_resource"):
    """Ends when the resource is updated, or is found to differ from the digest `seen`."""

    server: str
    uri: str
    seen: str


class AwaitRun(_Wait, frozen=True, tag="await_run"):
    """A wait for another run to end.

    A run that is `owned` is cancelled if the wait is given up.
    """

    run: str
    owned: bool = False


class AwaitTurn(_Wait, frozen=True, tag="await_turn"):
    """Ends, with the conversation's `History`, once its earlier turns have."""


class AwaitRecovery(_Wait, frozen=True, tag="await_recovery"):
    """Ends when a call that met this outage may be made again, or with a `Failure` once `limits.outage` has passed."""

    outage: Outage


Wait = Sleep | AskPerson | AwaitSignal | AwaitResource | AwaitRun | AwaitTurn | AwaitRecovery
Effect = Work | Inline | Wait
