"""Whether a server can reach us unasked. Before 2026-07-28, over HTTP, that takes a standing GET stream.

The SDK opens that stream, and gives up on it without a word. A subscription would then die unnoticed.
"""

import asyncio


class Push:
    def __init__(self) -> None:
        self.opened = asyncio.Event()
        self.closed = asyncio.Event()
        self.has_opened = False

    def open(self) -> None:
        self.has_opened = True
        self.closed = asyncio.Event()  # Whoever waited on the old one still learns of the gap.
        self.opened.set()

    def close(self) -> None:
        self.opened.clear()
        self.closed.set()
