"""What the core asks the runtime to do, and what can come back.

Tags are stored in journals: never rename one.
"""

from typing import Literal

from agentd.base.messages import Assistant, Message, Usage
from agentd.base.status import Status
from agentd.base.values import Json, Value


class Narrowing(Value, frozen=True):
    """Keeps only the tools that match `tools` on `servers`. `None` keeps all."""

    tools: tuple[str, ...] | None = None
    servers: tuple[str, ...] | None = None


Grant = tuple[Narrowing, ...]
"""What the operator allows, less whatever any of these leaves out. So a grant can only shrink."""


class ListTools(Value, frozen=True, tag="list_tools"):
    grant: Grant = ()


class AskModel(Value, frozen=True, tag="ask_model"):
    """One model call. `messages` holds only what was added to the transcript since the last reply."""

    messages: tuple[Message, ...]


class CallTool(Value, frozen=True, tag="call_tool"):
    server: str
    tool: str
    arguments: dict[str, Json]
    idempotency_key: str
    grant: Grant = ()


class ReadResource(Value, frozen=True, tag="read_resource"):
    """Reads a resource, or without a `uri` lists them."""

    server: str
    uri: str | None = None
    grant: Grant = ()


class Sleep(Value, frozen=True, tag="sleep"):
    until: float


Effect = ListTools | AskModel | CallTool | ReadResource | Sleep


class Tool(Value, frozen=True):
    server: str
    name: str
    description: str
    schema: dict[str, Json]
    read_only: bool = False
    idempotent: bool = False
    destructive: bool = True


class Catalogue(Value, frozen=True, tag="catalogue"):
    """What a grant holds: tools, and the servers whose resources it may read."""

    tools: tuple[Tool, ...] = ()
    resource_servers: tuple[str, ...] = ()


class Reply(Value, frozen=True, tag="reply"):
    """A whole reply. It was `cut` by the model's token limit, or `refused` by the provider, or neither."""

    message: Assistant
    usage: Usage
    ending: Literal["whole", "cut", "refused"] = "whole"
    model: str = ""


class ToolOutput(Value, frozen=True, tag="tool_output"):
    """A tool's answer. On an `error`, the call `failed`, was `refused` unsent, or its fate is `unknown`."""

    text: str
    structured: Json = None
    error: Literal["failed", "refused", "unknown"] | None = None


class Done(Value, frozen=True, tag="done"):
    value: Json = None


class Failure(Value, frozen=True, tag="failure"):
    """The effect could not be carried out, and its step ends with this status."""

    status: Status
    message: str


Outcome = Catalogue | Reply | ToolOutput | Done | Failure
