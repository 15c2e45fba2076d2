"""The Chat screen: the conversation, the open requests and the composer."""

import asyncio
from typing import Any

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Static

from agentd.base.attachments import as_file
from agentd.base.messages import Attachment
from agentd.base.text import count
from agentd.base.units import show_size
from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.runtime.runs.request_views import RequestRow
from agentd.runtime.runs.views import Reset, RunChanged
from agentd.ui.client import ErrorResponse, News, SessionChanged, new_once
from agentd.ui.terminal import notes, transcript
from agentd.ui.terminal.composer import Composer
from agentd.ui.terminal.conversation import Conversation
from agentd.ui.terminal.conversation_list import ConversationList
from agentd.ui.terminal.files import with_files
from agentd.ui.terminal.form import run_workflow
from agentd.ui.terminal.look import BLUE, MUTED, RED, one_line, plain
from agentd.ui.terminal.pane import Go, Pane, Refresher, Session, sentence
from agentd.ui.terminal.requests import Requests
from agentd.ui.terminal.sheet import Block, Picker, Sheet, fixed, remark
from agentd.ui.terminal.vocabulary import COMMANDS, Vocabulary

_CHANGES: dict[str, tuple[ops.Change[Any], str]] = {
    "pause": (ops.Pause(), "Paused. Triggers and queued runs wait for /resume."),
    "resume": (ops.Resume(), "Resumed."),
    "reload": (ops.Reload(), "The settings were read again."),
}
_FRAMES_BETWEEN_CHECKS = 15
_MOST_REQUESTS = 200


class Chat(Pane):
    """The screen on which a person talks to the agent."""

    TITLE = "Chat"
    BINDINGS = [
        Binding("tab", "answer", "Answer"),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
        Binding("ctrl+o", "details", "Details"),
        Binding("ctrl+n", "send_as_message", "As a message"),
        Binding("escape", "close_note", show=False),
    ]

    class Reloaded(Message):
        """The session may have changed."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._redraw = Refresher(self, self._draw, rest=0.03)
        self.conversation = Conversation(self, session, self._redraw, self._start_over, self._has_draft)
        self.requests = Requests(session, has_background=False)
        self.composer = Composer(self._vocabulary)
        self._transcript = Sheet("transcript", follows=True, can_focus=False)
        self._note = Sheet("note", can_focus=False)
        self._files: tuple[Attachment, ...] = ()
        self._file_names = Static(id="files")
        self._open: dict[str, RequestRow] = {}
        """The conversation's own requests."""
        self._reread_requests = Refresher(self, self._read_requests)
        self._offered: tuple[str, str] | None = None
        """The text in the composer, and the id of the open question that it is on offer to answer, or none."""
        self._frame = 0
        self._in_order = asyncio.Lock()
        self._unsent: dict[str, str] = {}
        """The idempotency key of each line that may or may not have arrived."""

    @property
    def is_allowed(self) -> bool:
        return self.session.may(ops.ListConversations.op)

    def compose(self) -> ComposeResult:
        yield from (self._transcript, self.requests)
        yield Vertical(self._note, self.composer.completions, self._file_names, self.composer, id="desk")

    def on_mount(self) -> None:
        self._spinner = self.set_interval(0.2, self._spin, pause=True)
        self._redraw()

    def enter(self) -> None:
        self.composer.focus()
        self._redraw()

    def go_to(self, path: str, query: dict[str, str]) -> None:
        self.conversation.open(query.get("conversation", self.conversation.id))

    def hear(self, event: News) -> None:
        self.conversation.hear(event)
        is_here = isinstance(event, RunChanged) and event.conversation == self.conversation.id
        if is_here or isinstance(event, Reset):
            self._reread_requests()
        if isinstance(event, SessionChanged):
            self._redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "answer":
                return bool(self.requests.shown) and self.composer.has_focus
            case "send_as_message":
                return self._offered is not None and self.composer.has_focus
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

    def action_send_as_message(self) -> None:
        self._offered = self.composer.text, ""
        self.composer.action_send()

    def action_close_note(self) -> None:
        self._tell(None)

    def on_requests_changed(self) -> None:
        self.refresh_bindings()

    def on_requests_left(self) -> None:
        self.composer.focus()

    def on_requests_decided(self) -> None:
        self._reread_requests.hurry()

    def on_picker_picked(self, event: Picker.Picked) -> None:
        self.composer.action_complete()

    def on_sheet_near_edge(self, event: Sheet.NearEdge) -> None:
        if event.sheet is self._transcript and event.is_top:
            self.conversation.reach_back()

    def on_composer_sent(self, event: Composer.Sent) -> None:
        text, question = self._offered or ("", None)
        self._tell(None)
        self.run_worker(self._send(event, question if text == event.text else None))

    def _start_over(self) -> None:
        """Another conversation is open. This cannot wait for a drawing, by when its requests may be on show."""
        self._transcript.rewind()
        self.requests.offer([])
        self._reread_requests.hurry()

    def _has_draft(self) -> bool:
        return bool(self.composer.text.strip() or self._files) or self._in_order.locked()

    async def _read_requests(self) -> None:
        id = self.conversation.id
        rows = (await self.ask(ops.GetInbox(conversation=id, limit=_MOST_REQUESTS))).requests if id else []
        if id == self.conversation.id:
            self._open = {each.id: each for each in rows}
            self.requests.offer(list(self._open))

    def _vocabulary(self) -> Vocabulary:
        here = self.conversation
        tasks = [task for _, task in sorted(here.tasks.items())]
        return Vocabulary(self.session.about, here.id, tasks, here.earlier_tokens, here.known)

    def _spin(self) -> None:
        self._frame += 1
        if self._frame % _FRAMES_BETWEEN_CHECKS == 0:
            self.conversation.check_on_running()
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

    def _tell(self, note: RenderableType | None) -> None:
        self._offered, self._note.display = None, note is not None
        self._note.show([] if note is None else [fixed(object(), note)])
        self.refresh_bindings()

    async def _send(self, line: Composer.Sent, question: str | None) -> None:
        """`question` is the id of the one that it answers. If it is empty, the line is known to answer none."""
        async with self._in_order:
            await self.conversation.is_found.wait()
            once = self._unsent.setdefault(line.text, new_once())
            try:
                if question:
                    await self.ask(ops.DecideRequest(question, text=line.text), once)
                else:
                    await self._obey(line, once, may_answer=question is None)
                self._unsent.pop(line.text, None)
            except (ErrorResponse, Unreachable) as error:
                self.composer.put_back(line)
                again = " Enter sends it again, and it will not run twice." if isinstance(error, Unreachable) else ""
                self._tell(plain(sentence(error).removesuffix(".") + f".{again}", RED))

    async def _obey(self, line: Composer.Sent, once: str, *, may_answer: bool) -> None:
        name, _, rest = line.text[1:].partition(" ") if line.text.startswith("/") else ("", "", "")
        name, rest = name.rstrip(), rest.strip()
        workflow = self._vocabulary().workflows.get(name)
        if name == "attach" or (name in COMMANDS and not rest):
            self._tell(await self._command(name, rest))
        elif workflow and not rest and any(each.required for each in workflow.inputs):
            if task := await run_workflow(self, self.session, workflow, self.conversation.id):
                self._join(task.conversation, task.id)
        else:
            files = list(map(as_file, self._files))
            command = ops.SendLine(line.text, self.conversation.id, list(COMMANDS), files, line.is_pasted, may_answer)
            self._go_on(line, await self.ask(command, once))

    def _go_on(self, line: Composer.Sent, destination: ops.Destination) -> None:
        if destination.show == "question":
            self.composer.put_back(line)
            row = self._open.get(destination.id)
            self._tell(notes.offer(row.question if row else "the open question"))
            self._offered = line.text, destination.id
        elif destination.show == "run":
            self.post_message(Go("runs", destination.id))
        elif destination.task:
            self._set_files(())
            self._join(destination.id, destination.task)
        else:
            self.conversation.open(destination.id)

    def _join(self, conversation: str, task: str) -> None:
        self.conversation.join(conversation, task)
        self._transcript.rewind()

    def _set_files(self, files: tuple[Attachment, ...]) -> None:
        if files != self._files:  # With other files, a line is another message.
            self._unsent.clear()
        self._files = files
        self._file_names.display = self.composer.may_be_empty = bool(files)
        names = ", ".join(f"{each.name} ({show_size(each.size)})" for each in files)
        self._file_names.update(one_line((f"+ {count(len(files), 'file')}: ", BLUE), (names, MUTED)))

    async def _command(self, name: str, rest: str) -> RenderableType | None:
        if name not in self._vocabulary().commands:
            role = self.session.about.role
            who = "a paired client" if role == "operator" else f"the role {role}"
            raise ErrorResponse(f"{who} may not use /{name}", 403)
        match name:
            case "new":
                self.conversation.open("")
            case "conversations":
                if id := await self.app.push_screen_wait(ConversationList(self.session)):
                    self.conversation.open(id)
            case "attach" if not rest:
                return plain("Write /attach PATH, for an image, a PDF or a text file.", MUTED)
            case "attach":
                try:
                    self._set_files(await asyncio.to_thread(with_files, self._files, rest))
                except ValueError as error:
                    raise ErrorResponse(f"nothing was attached: {error}", 400) from None
            case "detach":
                self._set_files(())
            case "resend":
                if not (failed := [task.id for task in self.conversation if task.can_resend]):
                    return plain("No message of this conversation ended badly.", MUTED)
                again = await self.ask(ops.ResendMessage(failed[-1]))
                self._join(again.conversation, again.id)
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
                answer = await self.ask(change)
                if isinstance(answer, ops.Reloaded) and answer.replica_only:
                    done = "One replica read its settings again. Send SIGHUP to each of the others."
                self.post_message(self.Reloaded())
                return plain(done)
        return None
