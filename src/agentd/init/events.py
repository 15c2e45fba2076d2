"""Init's events: the supervisor's JSON lines, without its imports."""

import json
import os
import select
import sys
import time
from contextlib import suppress

_PATIENCE = 1.0


class Events:
    """Writes init's events to stderr."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id

    def emit(self, level: str, event: str, **fields: object) -> None:
        """A console that is stalled or gone loses the line."""
        seconds, milliseconds = divmod(time.time_ns() // 10**6, 1000)
        ts = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z"
        context = {"run_id": self.run_id, "agent_id": "init", "agent_path": "0", "comp": "init"}
        line = json.dumps({"ts": ts, "level": level, "event": event, **context, **fields}, separators=(",", ":"))
        with suppress(OSError):
            if sys.stderr and select.select([], [sys.stderr], [], _PATIENCE)[1]:
                os.write(sys.stderr.fileno(), f"{line}\n".encode())
