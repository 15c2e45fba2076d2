"""How many tokens a request holds, without a tokenizer: the provider's last count, and a guess at what is new."""

from collections.abc import Sequence

from agentd.base.messages import BYTES_PER_TOKEN, Message, ToolSpec, weight

_DENSE = 3.5
"""Bytes in a token of what tools return, which is denser than prose."""
_SPARSEST = 5
"""No count is believed to mean more bytes in a token, since a server that cuts a prompt counts only what it kept."""
_SURELY_CUT = 8
_SMALLEST_CUT = 1000


class Gauge:
    """Follows a transcript that only grows."""

    def __init__(self) -> None:
        self._seen = 0
        self._messages = 0
        self._tools: tuple[Sequence[ToolSpec], int] = (), 0
        self._counted: tuple[int, int] | None = None

    @property
    def size(self) -> int:
        return self._messages + self._tools[1]

    @property
    def tokens(self) -> int:
        if self._counted is None:
            return self.size // BYTES_PER_TOKEN
        size, tokens = self._counted
        return round(max(tokens + (self.size - size) / _DENSE, self.size / _SPARSEST))

    def follow(self, transcript: Sequence[Message], tools: Sequence[ToolSpec]) -> None:
        self._messages += sum(map(weight, transcript[self._seen :]))
        self._seen = len(transcript)
        if tools is not self._tools[0]:
            self._tools = tools, sum(map(weight, tools))

    def count(self, tokens: int) -> None:
        self._counted = self.size, tokens

    def seems_cut_to(self, tokens: int) -> bool:
        return _SMALLEST_CUT <= tokens < self.size / _SURELY_CUT
