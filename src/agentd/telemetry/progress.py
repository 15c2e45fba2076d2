"""Live progress on a terminal: a line for each thing done, above one that shows what is happening now."""

import time

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from agentd.base.text import count
from agentd.base.units import show_duration
from agentd.telemetry.log import Line
from agentd.telemetry.prose import describe

_ACTIVITIES = {"model.call", "tool.call", "run.sleep"}
_ROUTINE = {"proc.ready", "run.start", "worker.spawn", "worker.exit"}
_STYLES = {"debug": "dim", "warn": "yellow", "error": "red"}


class Progress:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._activity = "starting"
        self._tokens = 0
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(
            console=Console(stderr=True, highlight=False),
            get_renderable=self._status,
            refresh_per_second=8,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> "Progress":
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, line: Line) -> None:
        event = line["event"]
        if event == "model.result":
            self._tokens += line["input_tokens"] + line["output_tokens"]
        if event in _ACTIVITIES:
            self._activity = describe(line)
        elif event in ("proc.ready", "run.end"):
            self._activity = "idle"
        passing = event in _ROUTINE or (event in _ACTIVITIES and "arguments" not in line)
        if not passing or line["level"] != "info":
            style = "dim" if event.endswith(".stderr") else _STYLES.get(line["level"], "")
            elapsed = f"{time.monotonic() - self._began:6.1f}s  "
            self._live.console.print(Text.assemble((elapsed, "dim"), (describe(line), style)), soft_wrap=True)

    def _status(self) -> RenderableType:
        totals = (
            f"  {show_duration(round(time.monotonic() - self._began) or 1)}, {count(self._tokens, 'token')}"
        )
        self._spinner.update(text=Text.assemble(self._activity[:60], (totals, "dim")))
        return self._spinner
