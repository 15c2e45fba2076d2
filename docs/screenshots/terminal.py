"""The terminal client's pictures: what tmux holds, cell by cell, set in the browser's monospace font."""

import io

from rich.console import Console
from rich.text import Text

from agentd.ui.terminal.themes import DARK
from tests.support.listening import TOKENS
from tests.support.tmux import Tmux

_WIDE, _NARROW = (124, 38), (80, 24)
_IN_THE_MANUAL = {"chat-approval": "chat", "run-failed": "run"}
_PAGE = f"""<pre style="display: inline-block; margin: 0; padding: 10px; background: {DARK.background};
font: 15px/18px 'DejaVu Sans Mono', monospace">{{code}}</pre>"""


def pictures(site, daemon, page, everything):
    site.agentd.env["COLORTERM"] = "truecolor"
    terminal = Tmux(site, "tui", "--endpoint", site.url, "--bearer", TOKENS["operator"], size=_WIDE)
    for scene in _scenes(terminal, daemon):
        if everything:
            for size in (_NARROW, _WIDE):
                terminal.tmux("resize-window", "-x", size[0], "-y", size[1])
                yield f"terminal-{scene}-{size[0]}", _picture(terminal, page)
        elif scene in _IN_THE_MANUAL:
            yield f"terminal-{_IN_THE_MANUAL[scene]}", _picture(terminal, page)


def _picture(terminal, page):
    page.wait_for_timeout(1500)  # For the buttons of a request to settle, and a new size to be drawn.
    console = Console(file=io.StringIO(), record=True, width=_WIDE[0])
    console.print(Text.from_ansi(terminal.tmux("capture-pane", "-peN").removesuffix("\n")), soft_wrap=True, end="")
    page.set_content(console.export_html(code_format=_PAGE, inline_styles=True))
    return page.locator("pre").screenshot()


def _scenes(terminal, daemon):
    """Plays a morning's work, and yields the name of each picture as it stands."""

    def press(keys, *words):
        terminal.press(*keys.split())
        terminal.sees(*words)

    def say(text, *words):
        terminal.say(text)
        terminal.sees(*words)

    terminal.sees("Send a message to begin.")
    yield "chat-empty"
    for key, name, text in (("F2", "runs", "No runs"), ("F3", "subagents", "No subagents"), ("F4", "debug", "Feed")):
        press(key, text)
        yield f"{name}-empty"

    press("F1", "Send a message")
    say("Check every region.", "quota")
    say('/release regions=["ap-south"]', "step regions")
    yield "chat-failed"
    say("#$task", "run failed", "All runs · 2")
    yield "run-failed"

    press("Escape", "Open")
    press("F1", "Send a message")
    say("/new", "to begin")
    say("Have the incident written up.", "asleep")
    say("/digest", "paged")
    press("/", "/cancel")
    yield "chat-completing"
    press("BSpace F3", "idle")
    yield "subagents-busy"

    press("F1", "Send a message")
    say("/new", "to begin")
    say("Why is checkout failing?", "Allow ops.roll_back?")
    yield "chat-approval"
    say("\ty", "To release again")
    yield "chat-busy"
    say("/release", "Release anyway?")
    yield "chat-question"
    for name, text in {"help": "Ctrl-T", "status": "generation", "pair": "--code"}.items():
        say(f"/{name}", text)
        yield f"chat-{name}"
    press("F2", "All runs · 6")
    press("Home", "Answer in Chat")
    yield "runs-busy"
    press("Enter", "Back")
    yield "run-busy"
    press("c", "Cancel it")
    yield "run-cancelling"
    press("n F4", "Feed")
    yield "debug-busy"
    press("F1", "Send a message")
    daemon.kill()
    say("Are you there?", "Cannot reach")
    yield "chat-offline"
