"""Live progress on a terminal: a line for each thing done, above one that shows what is happening now."""

import time
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from agentd.base.text import clip, count
from agentd.base.units import show_duration
from agentd.telemetry.log import Line
from agentd.telemetry.prose import describe

_ACTIVITIES = {"model.call", "tool.call", "tool.progress", "run.sleep", "run.wait", "local.load", "local.download"}
_MILESTONES = {"proc.ready", "run.start"}
"""They are news of a daemon, and go without saying for a job."""
_ROUTINE = {"worker.spawn", "worker.exit", "request.prompt", "request.prompted"}
_ASIDES = {"proc.start", "model.result", "mcp.stderr", "worker.stderr", "local.stderr"}
_STYLES = {"debug": "dim", "warn": "yellow", "error": "red"}
_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LONGEST_LINE = 2000


class Progress:
    """The sink for a terminal, which prints events above a live line.

    That line appears with `proc.start`, so a log level that hides that event also hides the line.
    """

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._activity = "starting"
        self._activities: dict[str, str] = {}
        """What each unfinished run was last seen to do, the latest last."""
        self._is_daemon = False
        self._own_run: str | None = None
        self._tokens = 0
        self._was_live = False
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(
            console=self._console,
            get_renderable=self._status,
            refresh_per_second=8,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._live.stop()

    def show(self, line: Line) -> None:
        event = line["event"]
        self._track(line)
        passing = event in _ROUTINE or (event in _ACTIVITIES and "arguments" not in line)
        passing |= event in _MILESTONES and not self._is_daemon
        passing |= event == "command" and line["op"] == "request.decide"  # `request.close` says who decided, and how.
        with suppress(OSError):  # A terminal that was closed must not end the agent.
            if event == "request.prompt":  # The terminal is the person's until they have answered.
                self._was_live = self._live.is_started
                self._live.stop()
            elif event == "proc.start" or (event == "request.prompted" and self._was_live):
                self._live.start()
                self._console.show_cursor()  # If we are killed or suspended, nobody else would.
            if not passing or line["level"] != "info":
                self._print(line)

    def _track(self, line: Line) -> None:
        event, activities = line["event"], self._activities
        if event == "proc.start":
            self._is_daemon, self._own_run = line["mode"] == "daemon", line["run_id"]
        elif event == "model.result":
            self._tokens += line["input_tokens"] + line["output_tokens"]
        elif event in _ACTIVITIES or event in ("request.open", "run.end", "proc.ready"):
            activities.pop(line["run_id"], None)
            if event not in ("run.end", "proc.ready"):
                activities[line["run_id"]] = "waiting for a person" if event == "request.open" else describe(line)
            others = f" (and {count(len(activities) - 1, 'other run')})" if len(activities) > 1 else ""
            self._activity = next(reversed(activities.values()), "idle") + others

    def _print(self, line: Line) -> None:
        usual = "green" if line["event"] == "proc.exit" else "dim" if line["event"] in _ASIDES else ""
        text, style = clip(describe(line), _LONGEST_LINE), _STYLES.get(line["level"], usual)
        run = f"run {line['run_id']}"
        whose = "" if line["run_id"] == self._own_run or run in text else f"  {run}"
        when = time.strftime("%H:%M:%S") if self._is_daemon else f"{time.monotonic() - self._began:6.1f}s"
        self._console.print(Text.assemble((f"{when}  ", "dim"), (text, style), (whose, "dim")), soft_wrap=True)

    def _status(self) -> Text:
        elapsed = show_duration(round(time.monotonic() - self._began) or 1)
        totals = f"  {elapsed}, {count(self._tokens, 'token')} "
        activity = Text(self._activity)
        activity.truncate(max(self._console.width - len(totals) - 11, 10), overflow="ellipsis")
        frame = _FRAMES[int(time.monotonic() * 8) % len(_FRAMES)]
        return Text.assemble((f"{frame:>{8 if self._is_daemon else 7}}  ", "cyan"), activity, (totals, "dim"))
