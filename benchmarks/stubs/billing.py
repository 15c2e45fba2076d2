"""A provider's bill, with an automatic prefix cache. It is the same for every contestant, on any machine."""

import hashlib
import json
from dataclasses import dataclass, field

from benchmarks.stubs.server import Json

BYTES_PER_TOKEN = 4
SHORTEST_CACHED = 1024
CACHE_READ, CACHE_WRITE, OUTPUT = 0.3, 3.75, 15.0
"""Dollars for a million tokens: 0.1, 1.25 and 5 times a price of 3 for plain input."""


@dataclass
class Bill:
    """A prompt is its tools, its response format and then its messages. What it shares with an earlier one is read."""

    read: int = 0
    written: int = 0
    output: int = 0
    _prefixes: set[bytes] = field(default_factory=set)

    @property
    def dollars(self) -> float:
        return (self.read * CACHE_READ + self.written * CACHE_WRITE + self.output * OUTPUT) / 1e6

    @property
    def share_read(self) -> float:
        return self.read / (self.read + self.written)

    def charge(self, request: Json, reply: Json) -> Json:
        """Returns the reply's `usage`."""
        prefix, prompt, read = hashlib.sha256(), 0, 0
        for part in (*request.get("tools", ()), request.get("response_format"), *request["messages"]):
            prefix.update(text := _encoded(part))
            prompt += len(text) // BYTES_PER_TOKEN
            if prefix.digest() in self._prefixes and prompt >= SHORTEST_CACHED:
                read = prompt
            self._prefixes.add(prefix.digest())
        output = len(_encoded(reply)) // BYTES_PER_TOKEN
        self.read, self.written, self.output = self.read + read, self.written + prompt - read, self.output + output
        counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
        return counts | {"prompt_tokens_details": {"cached_tokens": read}}


def _encoded(part: object) -> bytes:
    return json.dumps(part, separators=(",", ":")).encode()
