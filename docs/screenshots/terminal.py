"""The terminal client's pictures: what tmux holds, cell by cell, set in the browser's monospace font."""

import io

from rich.color import parse_rgb_hex
from rich.console import Console
from rich.text import Text

from agentd.ui.terminal.themes import DARK, LIGHT
from tests.support.command import eventually
from tests.support.listening import TOKENS
from tests.support.tmux import Tmux

_SIZES = {"desk": (124, 46), "phone": (80, 24)}
_KEYS = {"overview": "F1", "inbox": "F2", "chat": "F3", "runs": "F4", "subagents": "F5", "debug": "F6"}
_BACKGROUNDS = {"dark": DARK.background, "light": LIGHT.background}
_PAGE = """<pre style="display: inline-block; margin: 0; padding: 10px; background: BACKGROUND;
font: 15px/18px 'DejaVu Sans Mono', monospace">{code}</pre>"""


class Terminal:
    name = "terminal"

    def __init__(self, site, browser):
        site.agentd.env["COLORTERM"] = "truecolor"
        self._page, self._theme = site.enter_context(browser.new_page()), "dark"
        self._tmux = Tmux(site, "tui", "--endpoint", site.url, "--bearer", TOKENS["operator"], size=_SIZES["desk"])
        self._tmux.sees("Workflows")

    def show(self, scene):
        self._tmux.press("Escape")
        self._settle()
        if target := scene.run or scene.conversation:
            self._tmux.press(_KEYS["chat"])
            self._tmux.say(f"#{target}")
        else:
            self._tmux.press(_KEYS[scene.screen])
        if scene.typed:
            self._tmux.say(scene.typed)
        self._tmux.sees(scene.words)
        for key in scene.keys:
            self._settle()
            self._tmux.press(key)

    def picture(self, width, theme):
        columns, rows = _SIZES[width]
        self._tmux.tmux("resize-window", "-x", columns, "-y", rows)
        if theme != self._theme:
            self._tmux.press("F9")
            self._theme = theme
            background = "48;2;{};{};{}".format(*parse_rgb_hex(_BACKGROUNDS[theme][1:]))
            eventually(lambda: background in self._tmux.tmux("capture-pane", "-pe"))
        self._settle()
        console = Console(file=io.StringIO(), record=True, width=columns)
        cells = self._tmux.tmux("capture-pane", "-peN").removesuffix("\n")
        console.print(Text.from_ansi(cells), soft_wrap=True, end="")
        page = _PAGE.replace("BACKGROUND", _BACKGROUNDS[theme])
        self._page.set_content(console.export_html(code_format=page, inline_styles=True))
        return self._page.locator("pre").screenshot()

    def _settle(self):
        """A terminal does not say when a new size has been drawn."""
        self._page.wait_for_timeout(1000)
