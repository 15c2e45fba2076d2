"""The Overview screen: whether all is well, and what needs a person."""

from agentd.ui.terminal.pane import Pane


class Overview(Pane):
    """The screen on which a daemon with workflows opens."""

    TITLE = "Overview"

    @property
    def is_allowed(self) -> bool:
        return self.session.may("overview")
