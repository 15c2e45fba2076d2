"""What a script is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import takewhile
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Call:
    """A tool call. Arguments given as a string are sent as they are, even if they are not JSON."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    """A reply in full. `usage` is its tokens in and out, or `None` to report none.

    `finish_reason` is in the words of Chat Completions, whichever dialect is spoken. With a `pace`, it streams a word
    at a time, with that many seconds between them.
    """

    text: str = ""
    calls: Sequence[Call] = ()
    _: KW_ONLY
    finish_reason: str | None = None
    usage: tuple[int, int] | None = (100, 10)
    cached_tokens: int = 0
    reasoning: str | None = None
    pace: float = 0


@dataclass(frozen=True)
class Raw:
    """Any HTTP response. A body that is not text goes as JSON. With `drop`, the connection then dies.

    With a `pace`, that many seconds pass after each event of a stream.
    """

    body: Any = ""
    _: KW_ONLY
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    drop: bool = False
    pace: float = 0


@dataclass(frozen=True)
class Hang:
    """No answer, until the endpoint is closed."""


@dataclass(frozen=True)
class Request:
    """What the agent sent: the JSON body, and the headers with their names in lower case."""

    body: dict[str, Any]
    headers: dict[str, str]
    dialect: str = "openai"

    @property
    def messages(self) -> list[dict[str, Any]]:
        """As they were sent, in the request's dialect."""
        return list(self.body["input" if self.dialect == "responses" else "messages"])

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def results(self) -> list[str]:
        """The text of the results of the last reply's calls, in order."""
        if self.dialect == "anthropic":
            return [_text(each["content"]) for each in self.messages[-1]["content"] if each["type"] == "tool_result"]
        messages = self.messages
        if self.dialect == "openai" and isinstance(messages[-1].get("content"), list):  # It holds their files.
            messages.pop()
        latest = takewhile(lambda each: each.get("role") == "tool" or "output" in each, reversed(messages))
        return [_text(each.get("output", each.get("content"))) for each in latest][::-1]


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


Turn: TypeAlias = "str | Call | list[Call] | Reply | Raw | Hang | Callable[[Request], Turn]"
"""The answer to one request: text, calls, something more exact, or a function that decides."""
