"""A form over a screen: the inputs that the listener describes, for a request or a workflow."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Checkbox, Select, Static, TextArea

from agentd.base.exact import pieces, visible
from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.runtime.runs.request_views import Input
from agentd.ui.client import ErrorResponse, new_once
from agentd.ui.terminal.confirm import button
from agentd.ui.terminal.look import YELLOW, one_line, plain
from agentd.ui.terminal.pane import Session, sentence

_FRAME_LINES = 7
"""For its border, its buttons and a refusal."""
_SPELT_OUT = "Its invisible characters are spelt out here. If you change it, they are sent as they are shown."


class Section(NamedTuple):
    """Some of a form's inputs, under a heading. With a `number`, it is a call that can be ticked."""

    heading: str
    inputs: list[Input]
    number: int | None = None


class Edits:
    """What a person has done to a form. It outlasts the form, so that closing one loses nothing."""

    def __init__(self) -> None:
        self.typed: dict[str, str] = {}
        """The text of each input that was changed, by its id."""
        self.rejected: set[int] = set()


_UNSENT: dict[str, Edits] = {}
"""What was typed for each workflow, and not yet run."""


class Form(ModalScreen[bool]):
    """The dialog for a form. It stays open, with the reason, for as long as `submit` is refused."""

    BINDINGS = [Binding("ctrl+s", "submit", priority=True), Binding("escape", "dismiss(False)")]
    AUTO_FOCUS = "TextArea, Select, Checkbox"
    DEFAULT_CSS = """
    Form { align: center middle; }
    Form > Vertical { width: 90; max-width: 100%; max-height: 100%; padding: 0 1; }
    Form > Vertical { border: round $primary; background: $background; }
    Form VerticalScroll { height: 1fr; scrollbar-size-vertical: 1; }
    Form .name, Form .heading, Form Checkbox, Form Horizontal, Form #problem { margin-top: 1; }
    Form TextArea { height: auto; max-height: 10; background: $surface; scrollbar-size-vertical: 1; }
    Form TextArea:focus { background: $panel; }
    Form Horizontal { height: 1; align-horizontal: right; }
    Form #problem { display: none; max-height: 4; color: $error; }
    Form .heading, Form .advice { color: $text-muted; }
    """

    def __init__(
        self, title: str, verb: str, sections: Sequence[Section], edits: Edits, submit: Callable[[], Awaitable[None]]
    ) -> None:
        super().__init__()
        self._heading, self._verb, self._submit = title, verb, submit
        self._sections, self._edits = sections, edits
        self._controls: dict[TextArea | Select[str], Input] = {}
        self._ticks: dict[Checkbox, Section] = {}
        self._problem = Static(id="problem")

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title, frame.border_subtitle = one_line(self._heading), "Tab for the next input"
            frame.styles.height = _FRAME_LINES + sum(map(_lines_of, self._sections))
            yield VerticalScroll(*(each for part in self._sections for each in self._widgets(part)), can_focus=False)
            yield self._problem
            yield Horizontal(button(f"Ctrl-S  {self._verb}", "approve"), button("Esc  Close", "leave"))

    def on_checkbox_changed(self, event: Checkbox.Changed) -> None:
        event.checkbox.label = _tick_label(self._ticks[event.checkbox], event.value)

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        await (self.action_submit() if event.button.id == "approve" else self.run_action("dismiss(False)"))

    async def action_submit(self) -> None:
        self._keep()
        try:
            await self._submit()
        except (ErrorResponse, Unreachable) as error:
            self._problem.update(plain(sentence(error)))
            self._problem.display = True
        else:
            self.dismiss(True)

    async def action_dismiss(self, result: bool | None = None) -> None:
        self._keep()
        self.dismiss(result)

    def _keep(self) -> None:
        for control, each in self._controls.items():
            text = control.text if isinstance(control, TextArea) else str(control.value)
            if text == _as_shown(each):
                self._edits.typed.pop(each.id, None)
            else:
                self._edits.typed[each.id] = text
        self._edits.rejected = {each.number for box, each in self._ticks.items() if each.number and not box.value}

    def _widgets(self, section: Section) -> Iterator[Widget]:
        if section.number is not None:
            is_ticked = section.number not in self._edits.rejected
            box = Checkbox(_tick_label(section, is_ticked), is_ticked, compact=True)
            self._ticks[box] = section
            yield box
        elif section.heading:
            yield Static(plain(section.heading), classes="heading")
        for each in section.inputs:
            yield Static(
                one_line((each.label, "bold"), (" (required)" if each.required else "", YELLOW)), classes="name"
            )
            if advice := f"{each.advice} {_SPELT_OUT if _hides_something(each) else ''}".strip():
                yield Static(plain(advice), classes="advice")
            control = _control(each, self._edits.typed.get(each.id, _as_shown(each)))
            self._controls[control] = each
            yield control


def _tick_label(section: Section, is_ticked: bool) -> Content:
    """The box itself shows its state by colour alone."""
    return Content(f"{'Approve' if is_ticked else 'Reject'} call {section.number}: {visible(section.heading)}")


def _lines_of(section: Section) -> int:
    """About how many it takes."""
    return 2 + sum(3 + bool(each.advice) + each.text.count("\n") for each in section.inputs)


def _hides_something(each: Input) -> bool:
    return each.control != "choice" and any(is_escape for _, is_escape in pieces(each.text.replace("\r\n", "\n")))


def _as_shown(each: Input) -> str:
    """A text area would pass a control character on to the terminal."""
    return each.text if each.control == "choice" else visible(each.text.replace("\r\n", "\n"))


def _control(each: Input, text: str) -> TextArea | Select[str]:
    if each.control != "choice":
        area = TextArea(text, compact=True, highlight_cursor_line=False)
        area.cursor_blink = False
        area.move_cursor(area.document.end)
        return area
    choices = dict.fromkeys(each.choices if each.text in each.choices else (each.text, *each.choices))
    options = [(one_line(choice or "(not given)"), choice) for choice in choices]
    return Select(options, value=text, allow_blank=False, compact=True)


async def run_workflow(
    owner: Widget, session: Session, workflow: ops.WorkflowInfo, conversation: str = ""
) -> ops.NewTask | None:
    """Asks for a workflow's inputs, and runs it. Gives `None` if the form was closed. Call it from a worker."""
    edits, started, keys = _UNSENT.setdefault(workflow.name, Edits()), list[ops.NewTask](), dict[str, str]()

    async def start() -> None:
        command = ops.StartTask(workflow.name, conversation=conversation, form=edits.typed)
        started.append(await session.client.command(command, keys.setdefault(repr(edits.typed), new_once())))
        del _UNSENT[workflow.name]

    about = workflow.description or ("" if workflow.inputs else "It takes no inputs.")
    await owner.app.push_screen_wait(
        Form(f"Run {workflow.name}", "Run", [Section(about, workflow.inputs)], edits, start)
    )
    return started[0] if started else None
