"""The Subagents screen: what each was told and has said, a message to a warm one, and killing one."""

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.widgets import Input

from agentd.base.text import count
from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.runtime.runs.page_views import SubagentMessage, SubagentView
from agentd.runtime.runs.views import Delta
from agentd.ui.client import ErrorResponse, News, new_once
from agentd.ui.terminal import look, transcript
from agentd.ui.terminal.browsing import Browsing
from agentd.ui.terminal.look import MUTED, RED, beside, dotted, one_line, plain
from agentd.ui.terminal.pane import Go, Refresher, Session, warn
from agentd.ui.terminal.sheet import Block, Sheet

_NONE = "No subagents yet. An agent starts one with subagent_run, and a workflow with a subagent step."


class Subagents(Browsing):
    """The screen that lists subagents, beside the messages of the chosen one."""

    TITLE = "Subagents"
    NEEDS = ops.ListSubagents.op
    BINDINGS = [
        Binding("m", "message", "Message"),
        Binding("k", "kill", "Kill"),
        Binding("v", "transcript", "Transcript"),
    ]

    def __init__(self, session: Session) -> None:
        self._messages = Sheet("messages", follows=True)
        super().__init__(session, self._messages)
        self._heading = Sheet("heading", can_focus=False)
        self._line = Input(placeholder="Send this subagent a message", compact=True, select_on_focus=False)
        self._chosen: SubagentView | None = None
        self._unsent: dict[tuple[str, ...], str] = {}
        self._refresh = Refresher(self, self._read, rest=0.3)

    def compose(self) -> ComposeResult:
        yield self.list
        yield Vertical(self._heading, self._messages, self._line, classes="detail")

    def enter(self) -> None:
        super().enter()
        self._refresh()

    def hear(self, event: News) -> None:
        if self.display and not isinstance(event, Delta):
            self._refresh()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        live = self._chosen if self._chosen and self._chosen.state in ("running", "idle") else None
        match action:
            case "message":
                return live is not None and live.warm and self.session.may(ops.TellSubagent.op)
            case "transcript":
                return self._chosen is not None
            case "kill":
                return live is not None and self.session.may(ops.KillSubagent.op)
        return super().check_action(action, parameters)

    def action_message(self) -> None:
        self.add_class("opened")
        self._line.focus()

    def action_kill(self) -> None:
        if self._chosen:
            run, key = self._chosen.run, self._chosen.key
            question = f"Kill the subagent {key} of the run #{run}? {self._chosen.if_killed}"
            self.confirm(question, "Kill it", ops.KillSubagent(run, key))

    def action_transcript(self) -> None:
        if self._chosen:
            self.post_message(Go("runs", self._chosen.run, {"agent": self._chosen.key}))

    def on_picker_moved(self) -> None:
        self._show()
        self._messages.rewind()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip() and self._chosen:
            self._line.clear()
            self.run_worker(self._send(self._chosen.run, self._chosen.key, event.value))

    async def _send(self, run: str, key: str, text: str) -> None:
        once = self._unsent.setdefault((run, key, text), new_once())
        try:
            await self.ask(ops.TellSubagent(run, key, text), once)
            self._unsent.pop((run, key, text), None)
        except (ErrorResponse, Unreachable) as error:
            self._line.value = text + self._line.value
            warn(self, error)

    async def _read(self) -> None:
        found = await self.ask(ops.ListSubagents())
        self.set_class(not found, "empty")
        self.list.border_title = f"Subagents · {len(found)}"
        self.list.show([Block((each.run, each.key), _row, each) for each in found], _NONE)
        self._show()

    def _show(self) -> None:
        self._chosen = self.list.chosen.value if self.list.chosen else None
        if self._chosen:
            self._heading.show([Block("heading", _heading, self._chosen)])
            self._messages.show([Block(at, _message, each) for at, each in enumerate(self._chosen.messages)])
        if self._line.has_focus and not self.check_action("message", ()):
            self.action_back()  # Or what is typed next would be taken for keys.
        self._line.display = self.check_action("message", ())
        self.refresh_bindings()


def _row(each: SubagentView) -> RenderableType:
    state = one_line((f" {each.state}", look.colour(each.state)))
    return Group(
        beside(one_line(look.mark(each.state), " "), one_line(look.squeezed(each.instruction)), state),
        one_line(("  " + dotted(each.workflow, look.when(each.started), count(each.tokens, "token")), MUTED)),
    )


def _heading(each: SubagentView) -> RenderableType:
    sign, colour = look.mark(each.state)
    about = dotted(f"in #{each.run}", each.workflow, "warm" if each.warm else "", count(each.tokens, "token"))
    return Group(
        one_line((f"{sign} ", colour), (each.key, "bold"), (f"  {each.state}", colour)),
        one_line((f"  {about}", MUTED)),
        *([beside(Text("  "), plain(each.error, RED))] if each.error else []),
    )


def _message(message: SubagentMessage) -> RenderableType:
    return (transcript.asked if message.direction == "to" else transcript.reply)(message.text)
