"""An agent's transcript, in no provider's dialect."""

from agentd.base.values import Json, Value


class Usage(Value, frozen=True):
    """Tokens spent. Where an endpoint reports none, they are estimated."""

    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)


class ToolSpec(Value, frozen=True):
    """A tool as the model sees it."""

    name: str
    description: str
    schema: dict[str, Json]


class ToolCall(Value, frozen=True):
    """A call as the model wrote it: `arguments` may not even be JSON."""

    id: str
    name: str
    arguments: str
    extra: dict[str, Json] = {}


class Image(Value, frozen=True):
    """`data` is base64."""

    media_type: str
    data: str


class System(Value, frozen=True, tag="system", tag_field="role"):
    text: str


class User(Value, frozen=True, tag="user", tag_field="role"):
    text: str


class Assistant(Value, frozen=True, tag="assistant", tag_field="role"):
    """What the model said. `extra`, here and on calls, goes back only to the endpoint named by `origin`."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    extra: dict[str, Json] = {}
    origin: str = ""


class ToolResult(Value, frozen=True, tag="tool", tag_field="role"):
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Message = System | User | Assistant | ToolResult
