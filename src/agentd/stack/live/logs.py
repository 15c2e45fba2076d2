"""The logs of a stack's services, with our own notes among them. Secrets are masked as lines are read."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from agentd.base.redaction import SHORTEST, Redactor
from agentd.base.text import clip
from agentd.base.times import timestamp
from agentd.base.values import Json
from agentd.config.credentials import parts_of
from agentd.dev.procs.output import Cursor, Line, News, Output, Stream, merged

MAX_LINE = 2000
_FOLLOW_INTERVAL = 0.05

_ERROR = re.compile(r"(?i:\b(?:error|err!|fatal|critical|panic|traceback)(?![\w./-]))|\w(?:Error|Exception)\b")
_WARNING = re.compile(r"(?i:\bwarn(?:ing)?\b)|\wWarning\b")


class Log:
    def __init__(self, logs: "Logs") -> None:
        self.output = Output(logs.news)
        self._notes = Stream(logs.news)
        self.streams = self.output.stdout, self.output.stderr, self._notes
        self._logs = logs
        self._began = 0, 0

    def begin(self) -> None:
        """Another program is about to write."""
        self.output.stdout.end_line()
        self.output.stderr.end_line()
        self._began = self._ends

    def note(self, text: str) -> None:
        self._notes.add(f"agentd: {text}\n".encode(errors="replace"))

    async def more_output(self) -> None:
        before = self._ends
        while self._ends == before:
            await self._logs.news.next.wait()

    @property
    def _ends(self) -> tuple[int, int]:
        return self.output.stdout.end, self.output.stderr.end

    def last_line(self) -> str | None:
        """The last program's last error, or else the last thing that it said."""
        lines = merged(stream.lines(after) for stream, after in zip(self.streams, self._began, strict=False))
        texts = [line.text.strip() for line in lines[-50:] if line.text.strip()]
        errors = [text for text in texts if _ERROR.search(text[:MAX_LINE])]
        return clip(self._logs.mask((errors or texts)[-1]), 300) if texts else None


class Logs:
    def __init__(self) -> None:
        self.news = News()
        self._logs: dict[str, Log] = {}
        self._redactor = Redactor()
        self._short: set[str] = set()
        self._is_closed = False

    def of(self, name: str) -> Log:
        return self._logs.setdefault(name, Log(self))

    def close(self) -> None:
        self._is_closed = True
        self.news.announce()

    def conceal(self, secrets: Mapping[str, str], *, however_short: bool = False) -> None:
        pairs = list(secrets.items())
        for name, value in secrets.items():
            pairs += ((name, part) for part in parts_of(value) if len(part) >= SHORTEST)
            with suppress(ValueError):
                if password := urlsplit(value).password:
                    pairs += (name, password), (name, unquote(password))
        self._redactor.learn(Redactor(pairs))
        if however_short:
            self._short |= {re.escape(value) for _, value in pairs if 0 < len(value.strip()) < SHORTEST}

    def mask(self, text: str) -> str:
        """A short secret is masked only as a whole word."""
        text = self._redactor.with_stars(text)
        return re.sub(rf"(?<!\w)(?:{'|'.join(sorted(self._short)[::-1])})(?!\w)", "***", text) if self._short else text

    async def read(self, names: Sequence[str], tail: int, since: float, follow: bool) -> AsyncIterator[list[Json]]:
        """The last `tail` lines. To `follow` is to be given new ones too, until the stack is down."""
        cursors: dict[str, Cursor] = {}
        while True:
            news, is_last = self.news.next, self._is_closed or not follow
            found: list[tuple[Line, str]] = []
            for name, log in list(self._logs.items()):
                if name in names or not names:
                    lines = cursors.setdefault(name, Cursor(*log.streams)).read(whole_only=not is_last)
                    found += ((line, name) for line in lines[-tail:] if line.time >= since)
                    await asyncio.sleep(0)
            yield [self._shown(*each) for each in sorted(found, key=lambda each: each[0].time)[-tail:]]
            if is_last:
                return
            tail = 0
            await news.wait()
            await asyncio.sleep(_FOLLOW_INTERVAL)

    def _shown(self, line: Line, name: str) -> Json:
        text = clip(self.mask(line.text), MAX_LINE)
        level = "warn" if _WARNING.search(text[:40]) else "error" if _ERROR.search(text) else "info"
        return {"time": timestamp(line.time), "resource": name, "level": level, "text": text}
