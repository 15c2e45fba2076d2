"""Retrying runs: the plan is shown first, and no call is made twice unless a person chooses that."""

from collections.abc import Iterator

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Static

from agentd.base.text import count, printable
from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.ui.client import Client, ErrorResponse, new_once
from agentd.ui.terminal.confirm import button
from agentd.ui.terminal.look import MUTED, YELLOW, plain
from agentd.ui.terminal.pane import warn
from agentd.ui.terminal.sheet import Block, Sheet


async def retry(owner: Widget, client: Client, wanted: ops.RetryRuns) -> None:
    """Must run in a worker, since it waits for a dialog."""
    try:
        plan = await client.command(replace(wanted, dry_run=True))
        if agreed := await owner.app.push_screen_wait(RetryPlan(plan)):
            done = await client.command(replace(agreed, from_step=wanted.from_step), new_once())
            failed = [each for each in done.runs if each.outcome != "retried"]
            owner.notify(done.report)
            if failed:
                why = f"{failed[0].id}: {failed[0].reason}"
                problem = printable(f"{count(len(failed), 'run')} could not be retried. {why}")
                owner.notify(problem, severity="error", markup=False)
    except (ErrorResponse, Unreachable) as error:
        warn(owner, error)


class RetryPlan(ModalScreen[ops.RetryRuns | None]):
    """A dialog that shows what a retry would do, and gives the command that was agreed to. Enter does nothing here."""

    DEFAULT_CSS = """
    RetryPlan { align: center middle; }
    RetryPlan > Vertical { width: 100; max-width: 100%; height: auto; padding: 1 2; border: round $primary; }
    RetryPlan > Vertical { background: $surface; }
    RetryPlan Sheet { height: auto; max-height: 55vh; margin: 1 0; background: $surface; }
    RetryPlan Horizontal { height: 1; align-horizontal: right; }
    """
    BINDINGS = [("y", "answer('safe')"), ("a", "answer('all')"), ("n,escape", "answer('leave')")]

    def __init__(self, plan: ops.Retries) -> None:
        super().__init__()
        self._plan = plan
        self._planned = [each for each in plan.runs if each.outcome == "planned"]
        self._safe = [each for each in self._planned if not each.repeats]
        self._repeats = sum(len(each.repeats) for each in self._planned)
        self._sheet = Sheet("plan")

    def compose(self) -> ComposeResult:
        buttons = [button(f"y  Retry {count(len(self._safe), 'run')}", "safe")] if self._safe else []
        if self._repeats:
            buttons.append(button(f"a  Retry, and make {count(self._repeats, 'call')} again", "all"))
        with Vertical():
            yield Static(plain(self._plan.question, "bold"))
            yield self._sheet
            yield Horizontal(*buttons, button("n  Not now", "leave"))

    def on_mount(self) -> None:
        self._sheet.show([Block(at, lambda line: plain(*line), line) for at, line in enumerate(self._lines())])
        self._sheet.focus()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_answer(str(event.button.id))

    def action_answer(self, answer: str) -> None:
        if answer == "leave":
            self.dismiss(None)
        elif answer == "safe" and self._safe:
            self.dismiss(ops.RetryRuns.as_planned(self._safe, repeat_calls=False))
        elif answer == "all" and self._repeats:
            self.dismiss(ops.RetryRuns.as_planned(self._planned, repeat_calls=True))

    def _lines(self) -> Iterator[tuple[str, str]]:
        """Each with its style. The runs that would repeat a call come first, and those that are left out last."""
        yield from ((note, MUTED) for note in self._plan.notes)
        for run in sorted(self._plan.runs, key=lambda each: (each.outcome != "planned", not each.repeats)):
            name = f"{run.workflow} #{run.id} ({run.status})"
            if run.outcome != "planned":
                yield f"{name} is left out: {run.reason}.", MUTED
            else:
                yield name + (f", from {', '.join(run.steps)}" if run.steps else ""), ""
                yield from ((f"  {each}", YELLOW) for each in run.details)
