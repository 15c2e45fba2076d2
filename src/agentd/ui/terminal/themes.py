"""The terminal client's two themes. Each colour of text has a contrast of 4.5 or more on the background."""

from typing import NamedTuple

from rich.color import Color, parse_rgb_hex
from rich.terminal_theme import TerminalTheme
from textual.theme import Theme

from agentd.ui.terminal import look


class Colours(NamedTuple):
    """A theme's colours, each as `#rrggbb`."""

    name: str
    ink: str
    muted: str
    faint: str
    rule: str
    background: str
    surface: str
    raised: str
    blue: str
    green: str
    yellow: str
    red: str
    violet: str

    def theme(self) -> Theme:
        """For the style sheet."""
        return Theme(
            self.name,
            primary=self.blue,
            accent=self.blue,
            warning=self.yellow,
            error=self.red,
            success=self.green,
            foreground=self.ink,
            background=self.background,
            surface=self.surface,
            panel=self.raised,
            dark=self is DARK,
            variables={
                "border-blurred": self.rule,
                "text-muted": self.muted,
                "footer-background": self.background,
                "footer-description-foreground": self.muted,
                "scrollbar": self.rule,
                "scrollbar-background": self.background,
            },
        )

    def palette(self) -> TerminalTheme:
        """For the names in `look`."""
        named = {
            look.MUTED: self.muted,
            look.FAINT: self.faint,
            look.RULE: self.rule,
            look.SURFACE: self.surface,
            look.RAISED: self.raised,
            look.BLUE: self.blue,
            look.GREEN: self.green,
            look.YELLOW: self.yellow,
            look.RED: self.red,
            look.VIOLET: self.violet,
        }
        by_place = {Color.parse(name).number: colour for name, colour in named.items()}
        colours = [self.background, self.ink, *(by_place.get(place, self.ink) for place in range(16))]
        background, ink, *places = (parse_rgb_hex(each.removeprefix("#")) for each in colours)
        return TerminalTheme(background, ink, [*places[:8]], [*places[8:]])


DARK = Colours(
    "agentd-dark",
    ink="#dde1e8",
    muted="#9ba4b3",
    faint="#7a8496",
    rule="#414959",
    background="#12151b",
    surface="#1b2029",
    raised="#2a3242",
    blue="#7cb0ff",
    green="#7bd88f",
    yellow="#f0c35f",
    red="#ff8080",
    violet="#c3a1ff",
)
LIGHT = Colours(
    "agentd-light",
    ink="#1d222b",
    muted="#4f5868",
    faint="#6a7383",
    rule="#b9c0cc",
    background="#fcfcfd",
    surface="#eff1f5",
    raised="#dde3ee",
    blue="#1c56bd",
    green="#156c37",
    yellow="#835300",
    red="#b62130",
    violet="#6f3cc4",
)
