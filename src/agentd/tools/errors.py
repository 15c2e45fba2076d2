"""How a request to an MCP server can fail, sorted by whether it ran."""

from agentd.base.outages import UNREACHABLE, Trouble
from agentd.tools.busy import Busy

MAX_MESSAGE = 64 * 2**20
TOO_LARGE = "the server's message is over the limit of 64 MiB"
NO_ANSWER = -31000
"""The code of the errors that our transports put in place of an answer. JSON-RPC and MCP leave it to applications."""


class Disconnected(Exception):
    """A session could not be opened, or has ended. With no `trouble`, waiting is unlikely to help."""

    def __init__(self, reason: str = "", trouble: Trouble | None = UNREACHABLE) -> None:
        super().__init__(reason)
        self.trouble = trouble


class HungUp(Disconnected):
    """The server was reached, and closed the connection."""


class Unresponsive(Disconnected):
    """The server did not answer a ping, and was given up."""


class ServerDown(Exception):
    """There is no connection, and none could be made. Nothing was sent. `trouble` is as for `Disconnected`."""

    def __init__(self, message: str, trouble: Trouble | None = UNREACHABLE) -> None:
        super().__init__(message)
        self.trouble = trouble


class NeverRan(Exception):
    """The session is gone, and the server did not act. It is safe to send the request again."""


class RequestFailed(Exception):
    """A request came to nothing, and its session goes on. If the server was `busy`, it may succeed later."""

    def __init__(self, message: str, busy: Busy | None = None) -> None:
        super().__init__(message)
        self.busy = busy


class Unanswered(RequestFailed):
    """The request was sent and no usable answer came: it may or may not have run."""


class CutOff(Unanswered):
    """The connection ended before the answer came, as it does when a server dies."""


class Rejected(RequestFailed):
    """The server answered with an error."""


class UnknownMethod(Rejected):
    """The server does not have the method that was asked for."""


class CannotSubscribe(Exception):
    """The server has no way to tell us of a resource's updates."""
