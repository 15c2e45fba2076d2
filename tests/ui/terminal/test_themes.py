"""The terminal client's themes, and which of them it starts in."""

import pytest
from rich.color import parse_rgb_hex

from agentd.ui.terminal.themes import DARK, LIGHT
from tests.support.tmux import Tmux, needs_tmux

pytest_plugins = ["tests.support.listening"]


def luminance(colour):
    shares = (part / 255 for part in parse_rgb_hex(colour[1:]))
    red, green, blue = (part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in shares)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05


@pytest.mark.parametrize("theme", [DARK, LIGHT], ids=lambda theme: theme.name)
@pytest.mark.parametrize("name", ["ink", "muted", "faint", "blue", "green", "yellow", "red", "violet"])
def test_text_has_contrast_on_the_background(theme, name):
    darker, lighter = sorted(map(luminance, (getattr(theme, name), theme.background)))
    assert lighter / darker >= 4.5


@needs_tmux
@pytest.mark.slow
def test_it_starts_as_the_flag_says_or_else_as_the_terminal_does(agent):
    agent.with_model([])
    agent.daemon()
    agent.agentd.env |= {"COLORTERM": "truecolor", "COLORFGBG": "0;15"}
    for flags, theme in (((), LIGHT), (("--theme", "dark"), DARK)):
        (terminal := Tmux(agent, "tui", "--endpoint", agent.url, *flags)).sees("Overview")
        assert "48;2;{};{};{}".format(*parse_rgb_hex(theme.background[1:])) in terminal.tmux("capture-pane", "-pe")
