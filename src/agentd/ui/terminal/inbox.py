"""The Inbox screen: every open request."""

from agentd.ui.terminal.pane import Pane


class Inbox(Pane):
    """The screen on which requests are read and decided."""

    TITLE = "Inbox"

    @property
    def is_allowed(self) -> bool:
        return self.session.may("request.list")
