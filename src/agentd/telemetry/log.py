"""Making events: their common fields, their level, and what they may reveal."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentd.base.redaction import Redactor
from agentd.base.text import clip, well_formed
from agentd.base.times import timestamp
from agentd.base.values import as_text

Line = dict[str, Any]
Sink = Callable[[Line], None]

LEVELS = {"debug": 0, "info": 1, "warn": 2, "error": 3}
_LONGEST_TEXT = 16384


@dataclass
class _Shared:
    """What a log has in common with all that are bound from it."""

    level: str
    with_content: bool
    observers: list[Sink] = field(default_factory=list)


class Log:
    """Writes events that carry `context`, with every secret masked."""

    def __init__(
        self,
        sink: Sink,
        redactor: Redactor | None = None,
        level: str = "info",
        with_content: bool = False,
        context: Mapping[str, object] | None = None,
    ) -> None:
        self.redactor = redactor or Redactor()
        self._sink = sink
        self._shared = _Shared(level, with_content)
        self._context = context or {}

    @property
    def level(self) -> str:
        return self._shared.level

    def set_verbosity(self, level: str, with_content: bool) -> None:
        self._shared.level, self._shared.with_content = level, with_content

    def observe(self, observer: Sink) -> None:
        """An observer gets every event, whatever the level."""
        self._shared.observers.append(observer)

    def bind(self, **context: object) -> "Log":
        bound = Log(self._sink, self.redactor, context={**self._context, **context})
        bound._shared = self._shared
        return bound

    def content(self, **fields: object) -> dict[str, object]:
        """Fields that hold what was said or read: dropped unless the operator asked for content."""
        return {name: as_text(value) for name, value in fields.items()} if self._shared.with_content else {}

    def debug(self, event: str, **fields: object) -> None:
        self.emit("debug", event, **fields)

    def info(self, event: str, **fields: object) -> None:
        self.emit("info", event, **fields)

    def warn(self, event: str, **fields: object) -> None:
        self.emit("warn", event, **fields)

    def error(self, event: str, **fields: object) -> None:
        self.emit("error", event, **fields)

    def emit(self, level: str, event: str, **fields: object) -> None:
        if LEVELS[level] >= LEVELS[self.level]:
            self.always(level, event, **fields)
        elif self._shared.observers:
            self._observed(level, event, fields)

    def always(self, level: str, event: str, **fields: object) -> None:
        self._sink(self._observed(level, event, fields))

    def _observed(self, level: str, event: str, fields: dict[str, object]) -> Line:
        line: Line = {"ts": timestamp(time.time()), "level": level, "event": event, **self._context}
        for name, value in self.redactor.with_stars(fields).items():
            if value is not None:  # Masked first, since cutting could leave half of a secret.
                line[name] = clip(well_formed(value), _LONGEST_TEXT) if isinstance(value, str) else value
        for observer in self._shared.observers:
            observer(line)
        return line


def capture_libraries(log: Log) -> None:
    """Turns what libraries log or warn into events, so that stderr holds nothing else.

    Their text can quote a message, so it counts as content.
    """

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            log.debug("library.log", logger=record.name, **log.content(message=self.format(record)))

    logging.basicConfig(level=logging.WARNING, handlers=[Forward()], force=True)
    logging.captureWarnings(True)
