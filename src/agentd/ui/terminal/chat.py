"""The Chat screen: the conversation, the open requests and the composer."""

import asyncio
from dataclasses import dataclass
from typing import Any

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.message import Message

from agentd.base.text import count
from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.ui.client import ErrorResponse, News, SessionChanged, new_once
from agentd.ui.terminal import notes, transcript
from agentd.ui.terminal.composer import Composer
from agentd.ui.terminal.conversation import Conversation
from agentd.ui.terminal.look import MUTED, RED, plain
from agentd.ui.terminal.pane import Pane, Refresher, Session, sentence
from agentd.ui.terminal.requests import Requests
from agentd.ui.terminal.sheet import Block, Picker, Sheet, fixed, remark
from agentd.ui.terminal.vocabulary import COMMANDS, Vocabulary

_CHANGES: dict[str, tuple[ops.Change[Any], str]] = {
    "pause": (ops.Pause(), "Paused. Triggers and queued runs wait for /resume."),
    "resume": (ops.Resume(), "Resumed."),
    "reload": (ops.Reload(), "The settings were read again."),
}


class Chat(Pane):
    """The screen on which a person talks to the agent."""

    TITLE = "Chat"
    BINDINGS = [
        Binding("tab", "answer", "Answer"),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
        Binding("ctrl+o", "details", "Details"),
        Binding("escape", "close_note", show=False),
    ]

    @dataclass
    class RunWanted(Message):
        run: str

    class Reloaded(Message):
        """The session may have changed."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._redraw = Refresher(self, self._draw, rest=0.03)
        self.conversation = Conversation(self, session, self._redraw)
        self.requests = Requests(session)
        self.composer = Composer(self._vocabulary)
        self._transcript = Sheet("transcript", follows=True, can_focus=False)
        self._note = Sheet("note", can_focus=False)
        self._shown = ""
        self._frame = 0
        self._in_order = asyncio.Lock()
        self._unsent: dict[str, str] = {}
        """The idempotency key of each line that may or may not have arrived."""

    def compose(self) -> ComposeResult:
        yield from (self._transcript, self.requests)
        yield Vertical(self._note, self.composer.completions, self.composer, id="desk")

    def on_mount(self) -> None:
        self._spinner = self.set_interval(0.2, self._spin, pause=True)
        self._redraw()

    def enter(self) -> None:
        self.composer.focus()
        self._redraw()

    def hear(self, event: News) -> None:
        self.conversation.hear(event)
        self.requests.hear(event)
        if isinstance(event, SessionChanged):
            self._redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "answer":
                return bool(self.requests.open) and self.composer.has_focus
            case "page":
                return not self.requests.line.has_focus
            case "close_note":
                return self._note.display
        return True

    def action_answer(self) -> None:
        """A Tab that was meant to complete a word must not lead what is typed next into an approval."""
        if self.composer.text:
            self._tell(plain("To answer the request with a message half typed, press Shift-Tab.", MUTED))
        else:
            self.requests.line.focus()

    def action_page(self, pages: int) -> None:
        sheet = self._note if self._note.display and self._note.max_scroll_y else self._transcript
        sheet.scroll_relative(y=pages * max(1, sheet.size.height - 2), animate=False, immediate=True)

    def action_details(self) -> None:
        self._transcript.toggle_details()

    def action_close_note(self) -> None:
        self._tell(None)

    def on_requests_changed(self) -> None:
        self.refresh_bindings()

    def on_picker_picked(self, event: Picker.Picked) -> None:
        self.composer.action_complete()

    def on_sheet_near_edge(self, event: Sheet.NearEdge) -> None:
        if event.sheet is self._transcript and event.is_top:
            self.conversation.reach_back()

    def on_composer_sent(self, event: Composer.Sent) -> None:
        self._tell(None)
        self.run_worker(self._send(event.text))

    def _vocabulary(self) -> Vocabulary:
        here = self.conversation
        tasks = [task for _, task in sorted(here.tasks.items())]
        return Vocabulary(self.session.about, here.id, tasks, here.earlier_tokens, here.known)

    def _spin(self) -> None:
        self._frame += 1
        self._redraw()

    async def _draw(self) -> None:
        here, tasks = self.conversation, list(self.conversation)
        is_busy = self.display and any(task.status == "running" for task in tasks)
        (self._spinner.resume if is_busy else self._spinner.pause)()
        can_talk = self.session.may(ops.SendMessage.op) and self.session.about.converses
        self.composer.placeholder = "Send a message, or type / @ # $" if can_talk else "Type / for commands"
        if not self.display:
            return
        blocks = [remark(f"  Fetching {count(here.earlier, 'earlier turn')}…")] if here.earlier else []
        blocks += [block for task in tasks for block in transcript.blocks(task, self._frame)]
        if not tasks and here.is_loaded:
            blocks = [Block("welcome", notes.welcome, self._vocabulary())]
        self._transcript.show(blocks)
        if self._shown != here.id:
            self._shown = here.id
            self._transcript.rewind()

    def _tell(self, note: RenderableType | None) -> None:
        self._note.display = note is not None
        self._note.show([] if note is None else [fixed(object(), note)])
        self.refresh_bindings()

    async def _send(self, text: str) -> None:
        async with self._in_order:
            await self.conversation.is_found.wait()
            once = self._unsent.setdefault(text, new_once())
            try:
                await self._obey(text, once)
                del self._unsent[text]
            except (ErrorResponse, Unreachable) as error:
                self.composer.put_back(text)
                again = " Enter sends it again, and it will not run twice." if isinstance(error, Unreachable) else ""
                self._tell(plain(sentence(error).removesuffix(".") + f".{again}", RED))

    async def _obey(self, text: str, once: str) -> None:
        if text.startswith("/") and (name := text[1:].rstrip()) in COMMANDS:
            self._tell(await self._command(name))
            return
        destination = await self.ask(ops.SendLine(text, self.conversation.id, list(COMMANDS)), once)
        if destination.show == "run":
            self.post_message(self.RunWanted(destination.id))
        elif destination.task:
            self.conversation.join(destination.id, destination.task)
            self._transcript.rewind()
        else:
            self.conversation.open(destination.id)

    async def _command(self, name: str) -> RenderableType | None:
        if name not in self._vocabulary().commands:
            role = self.session.about.role
            who = "a paired client" if role == "operator" else f"the role {role}"
            raise ErrorResponse(f"{who} may not use /{name}", 403)
        match name:
            case "new":
                self.conversation.open("")
            case "quit":
                self.app.exit()
            case "help":
                return notes.manual(self._vocabulary())
            case "status":
                return notes.status(await self.ask(ops.GetStatus()), self.session.client.endpoint)
            case "pair":
                return notes.pairing(await self.ask(ops.Pair()), self.session.client.endpoint)
            case "cancel":
                unfinished = [task.id for task in self.conversation if not task.ended]
                for id in reversed(unfinished):  # Or the next would start as the one before it ends.
                    await self.ask(ops.CancelRun(id))
                return None if unfinished else plain("Nothing is under way in this conversation.", MUTED)
            case _:
                change, done = _CHANGES[name]
                await self.ask(change)
                self.post_message(self.Reloaded())
                return plain(done)
        return None
