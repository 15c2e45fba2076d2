"""The application: its screens, the bar above them, and the feed that keeps them current."""

import asyncio
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing

from textual import events
from textual.app import ComposeResult
from textual.binding import ActiveBinding, Binding
from textual.containers import Horizontal
from textual.widgets import ContentSwitcher, Footer, Static

from agentd.base.text import printable
from agentd.runtime.control import ops
from agentd.runtime.runs.views import Reset
from agentd.ui.client import Address, Client, ErrorResponse, News, Offline, Online, SessionChanged
from agentd.ui.terminal.chat import Chat
from agentd.ui.terminal.debug import Debug
from agentd.ui.terminal.inbox import Inbox
from agentd.ui.terminal.keys import InOrder
from agentd.ui.terminal.look import GREEN, MUTED, RED, YELLOW, dotted, one_line
from agentd.ui.terminal.overview import Overview
from agentd.ui.terminal.pane import Go, Pane, Refresher, Session
from agentd.ui.terminal.runs import Runs
from agentd.ui.terminal.subagents import Subagents
from agentd.ui.terminal.themes import DARK, LIGHT

_WIDE, _TALL = 120, 36
_TWICE_WITHIN = 2
_SCREENS = Overview, Inbox, Chat, Runs, Subagents, Debug
_HIDDEN_BY_A_QUESTION = "show", "next"


async def attach(
    address: Address, code: str | None = None, has_ended: Callable[[], bool] = lambda: False, *, is_light: bool = False
) -> int:
    """Until it is quit, or the daemon `has_ended`. Returns an exit code. Raises `ErrorResponse` or `Unreachable`."""
    async with aclosing(Client(address)) as client, AsyncExitStack() as on_leaving:
        if code is not None:
            await client.pair(code)
            on_leaving.push_async_callback(client.sign_out)
        app = Terminal(Session(client, await client.command(ops.GetSession())), has_ended, is_light=is_light)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        if refusal := await app.run_async():
            if unsent := app.chat.composer.text:
                print(f"This was not sent:\n{printable(unsent)}", file=sys.stderr)
            raise refusal
        return app.return_code or 0


class Tab(Static):
    """A screen's name in the bar."""

    ALLOW_SELECT = False

    def __init__(self, pane: Pane) -> None:
        super().__init__()
        self.pane = pane

    async def on_click(self) -> None:
        await self.run_action(f"app.show({self.pane.id!r})")


class Hints(Footer):
    """The footer of keys, drawn again only when they have changed. Textual's own is whenever they may have."""

    _shown: dict[str, ActiveBinding] | None = None

    async def recompose(self) -> None:
        if self.is_attached and (active := self.screen.active_bindings) != self._shown:
            self._shown = active
            await super().recompose()


class Terminal(InOrder[ErrorResponse]):
    """The terminal client."""

    TITLE = Chat.TITLE
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (_WIDE, "wide")]
    VERTICAL_BREAKPOINTS = [(0, "short"), (_TALL, "tall")]
    BINDINGS = [
        Binding("ctrl+t", "next", "Screens", priority=True),
        Binding("ctrl+q", "quit", "Quit", priority=True),
        Binding("f9", "other_theme", show=False, priority=True),
        Binding("ctrl+c", "interrupt", show=False),
        *(
            Binding(f"f{number}", f"show({pane.TITLE.lower()!r})", show=False, priority=True)
            for number, pane in enumerate(_SCREENS, 1)
        ),
    ]

    def __init__(
        self, session: Session, has_ended: Callable[[], bool] = lambda: False, *, is_light: bool = False
    ) -> None:
        super().__init__()
        self.animation_level = "none"
        self.ansi_theme_dark, self.ansi_theme_light = DARK.palette(), LIGHT.palette()
        for each in (DARK, LIGHT):
            self.register_theme(each.theme())
        self.theme = (LIGHT if is_light else DARK).name
        self.session = session
        self.inbox, self.chat, self.runs = Inbox(session), Chat(session), Runs(session)
        panes = Overview(session), self.inbox, self.chat, self.runs, Subagents(session), Debug(session)
        self._tabs = [Tab(pane) for pane in panes]
        self._switcher = ContentSwitcher(*panes, initial=self._home())
        self._standing = Static(id="standing")
        self._has_ended = has_ended
        self._is_online = True
        self._quits_until = 0.0
        self._reread_session = Refresher(self._switcher, self._read_session)

    def compose(self) -> ComposeResult:
        yield Horizontal(*self._tabs, self._standing, id="bar")
        yield self._switcher
        yield Hints()

    def on_mount(self) -> None:
        self._exit_check = self.set_interval(0.2, lambda: self.exit() if self._has_ended() else None, pause=True)
        self.action_show(self._home())
        self.run_worker(self._follow())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _HIDDEN_BY_A_QUESTION or len(self.screen_stack) == 1

    def action_show(self, name: str) -> None:
        pane = self._switcher.get_child_by_id(name, Pane)
        if pane.is_allowed:
            self._switcher.current, self.title = name, pane.TITLE
            pane.enter()
            self._draw_bar()

    def action_next(self) -> None:
        names = [str(tab.pane.id) for tab in self._tabs if tab.pane.is_allowed]
        self.action_show(names[(names.index(str(self._switcher.current)) + 1) % len(names)])

    def action_other_theme(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name

    def action_interrupt(self) -> None:
        if self.chat.composer.has_focus and self.chat.composer.text:
            self.chat.composer.clear()
        elif time.monotonic() < self._quits_until:
            self.exit()
        else:
            self._quits_until = time.monotonic() + _TWICE_WITHIN
            self.notify("Press Ctrl-C again to quit. /cancel stops a turn.", timeout=_TWICE_WITHIN)

    def on_app_focus(self, event: events.AppFocus) -> None:
        self._reread_session()

    def on_chat_reloaded(self) -> None:
        self._reread_session()

    def on_go(self, link: Go) -> None:
        if (pane := self._switcher.get_child_by_id(link.screen, Pane)).is_allowed:
            self.action_show(link.screen)
            pane.go_to(link.path, link.query)

    def on_inbox_counted(self) -> None:
        self._draw_bar()

    def _home(self) -> str:
        """The screen on which it opens. An observer's session names no workflows, since it can run none."""
        allowed = [tab.pane.id for tab in self._tabs if tab.pane.is_allowed]
        is_for_watching = self.session.about.workflows or not self.session.may(ops.SendMessage.op)
        if is_for_watching and "overview" in allowed:
            return "overview"
        return "chat" if "chat" in allowed else "inbox"

    async def _follow(self) -> None:
        try:
            async with aclosing(self.session.client.feed()) as feed:
                async for event in feed:
                    self._hear(event)
        except ErrorResponse as refusal:
            self.exit(refusal)

    def _hear(self, event: News) -> None:
        if isinstance(event, Online | Offline):
            self._is_online = isinstance(event, Online)
            (self._exit_check.pause if self._is_online else self._exit_check.resume)()
            self._draw_bar()
        elif isinstance(event, Reset):
            self._reread_session()
        for tab in self._tabs:
            if tab.pane.is_allowed:
                tab.pane.hear(event)

    async def _read_session(self) -> None:
        about = await self.session.client.command(ops.GetSession())
        if about != self.session.about:
            self.session.about = about
            if not self._switcher.get_child_by_id(str(self._switcher.current), Pane).is_allowed:
                self.action_show(self._home())
            self._hear(SessionChanged())
            self._draw_bar()

    def _draw_bar(self) -> None:
        for tab in self._tabs:
            waiting = self.inbox.total if tab.pane is self.inbox else 0
            tab.update(one_line(tab.pane.TITLE, (f" ◆ {waiting}" if waiting else "", YELLOW)))
            tab.display = tab.pane.is_allowed
            tab.set_class(tab.pane.display, "current")
        about = self.session.about
        who = about.principal if about.principal == about.role else f"{about.principal} ({about.role})"
        online = one_line(("● ", GREEN), (dotted(about.agent, about.model, who), MUTED))
        self._standing.update(online if self._is_online else one_line(("✗ Offline. Reconnecting…", f"bold {RED}")))
