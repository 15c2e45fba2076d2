"""What every screen has: the session, the feed's events, and a way to read its views again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

from textual.containers import Container
from textual.message import Message
from textual.widget import Widget

from agentd.base.text import printable
from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.ui.client import Client, ErrorResponse, News
from agentd.ui.terminal.confirm import Confirm


@dataclass
class Session:
    """The client, and who it is signed in as."""

    client: Client
    about: ops.SessionInfo

    def may(self, op: str) -> bool:
        return op in self.about.may

    async def find(self, query: ops.Query[ops.R]) -> ops.R | None:
        """`None` if there is no such thing."""
        try:
            return await self.client.command(query)
        except ErrorResponse as refusal:
            if refusal.status != 404:
                raise
            return None


class Refresher:
    """Reads a view again when called. Calls that come meanwhile make one more read, so a flood costs little."""

    def __init__(self, owner: Widget, read: Callable[[], Awaitable[None]], rest: float = 0.05) -> None:
        self._owner = owner
        self._read = read
        self._rest = rest
        self._is_due = self._is_running = False
        self._hurried = asyncio.Event()

    def __call__(self) -> None:
        self._is_due = True
        if not self._is_running:
            self._is_running = True
            self._owner.run_worker(self._run)  # type: ignore[arg-type]

    def hurry(self) -> None:
        """A person waits for it, so it takes no rest first."""
        self._hurried.set()
        self()

    async def _run(self) -> None:
        while self._is_due:
            self._hurried.clear()
            self._is_due, began, rest = False, time.monotonic(), self._rest
            try:
                await self._read()
            except (ErrorResponse, Unreachable) as error:
                if isinstance(error, Unreachable) or error.is_passing:
                    self._is_due, rest = True, 1
                else:
                    warn(self._owner, error)
            with suppress(TimeoutError):
                async with asyncio.timeout(max(rest, min(time.monotonic() - began, 1))):
                    await self._hurried.wait()
        self._is_running = False


@dataclass
class Go(Message):
    """Asks for another screen, as a link does in the web client: `Go("runs", query={"status": "failed"})`."""

    screen: str
    path: str = ""
    query: dict[str, str] = field(default_factory=dict)


class Pane(Container):
    """One of the application's screens."""

    TITLE: ClassVar[str]

    def __init__(self, session: Session) -> None:
        super().__init__(id=self.TITLE.lower())
        self.session = session
        self.ask = session.client.command

    @property
    def is_allowed(self) -> bool:
        return True

    def enter(self) -> None:
        """It has come to the front."""

    def go_to(self, path: str, query: dict[str, str]) -> None:
        """It was entered through a `Go`, which may name one thing on it, or filters."""

    def hear(self, event: News) -> None:
        """An event of the feed."""

    def confirm(self, question: str, verb: str, change: ops.Change[Any]) -> None:
        async def act() -> None:
            try:
                if await self.app.push_screen_wait(Confirm(question, verb)):
                    await self.ask(change)
            except (ErrorResponse, Unreachable) as error:
                warn(self, error)

        self.run_worker(act())


def sentence(error: Exception) -> str:
    text = printable(str(error))
    return text if "://" in text.partition(" ")[0] else text[:1].upper() + text[1:]


def warn(widget: Widget, error: Exception) -> None:
    widget.notify(sentence(error), severity="error", markup=False)
