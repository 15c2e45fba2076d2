"""The commands that list and decide what waits for a person."""

from msgspec import Struct

from agentd.base.outcomes import Correction
from agentd.base.values import Json
from agentd.runtime.access import (
    DECIDERS,
    EVERYONE,
    OPERATORS,
)
from agentd.runtime.control.ops.command import Change, PageSize, Query, Whole
from agentd.runtime.runs import request_views, views


class ListRequests(Query[list[views.Request]]):
    """List the requests that wait for a person."""

    op = "request.list"
    roles = EVERYONE


class ViewRequests(Query[list[views.Request]]):
    """List the requests that wait for a person, with their arguments `rendered` for a browser if it asks."""

    op = ListRequests.op
    roles = ListRequests.roles
    rendered: bool = False


class LaterVerdict(Struct):
    """What was decided about a later call of a request's turn."""

    call: int
    tool: str
    verdict: str
    corrections: list[Correction]


class Verdict(Struct, omit_defaults=True):
    id: str
    run: str
    verdict: str
    corrections: list[Correction] = []
    later: list[LaterVerdict] = []


class DecideLater(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A decision about one of a request's `later` calls, whose numbers start at 2."""

    call: int
    approve: bool
    reason: str = ""
    value: Json = None
    fields: dict[str, str] | None = None


class DecideRequest(Change[Verdict]):
    """Decide a request. `text` is a whole answer as a person typed it, and `fields` is what they typed into a form.

    With `approve`, `value` or `fields` correct a call or a draft. `all` gives the later calls of the turn the same
    verdict, but for those that `later` decides.
    """

    op = "request.decide"
    roles = DECIDERS
    id: str
    approve: bool | None = None
    value: Json = None
    reason: str = ""
    text: str = ""
    fields: dict[str, str] | None = None
    all: bool = False
    later: list[DecideLater] = []


class GetInbox(Query[request_views.Inbox]):
    """List the open requests as short rows: all, those of one `conversation`, or those that hold some words."""

    op = "request.inbox"
    roles = EVERYONE
    search: str = ""
    conversation: str | None = None
    limit: PageSize = 50
    offset: Whole = 0


class ViewRequest(Query[request_views.RequestCard]):
    """Show a request in full, with who asked and why, and the inputs that correct or answer it."""

    op = "request.view"
    roles = EVERYONE
    id: str


class PreviewRequest(Query[list[list[request_views.ExactBlock]]]):
    """Show what a `form` would change in each part of a request, as diffs. Nothing is decided."""

    op = "request.preview"
    roles = DECIDERS
    id: str
    form: dict[str, str]


class SubmitRequest(Change[Verdict]):
    """Decide a request by its card. `form` has the text of each input that was changed, by its id.

    The verdict is for all its calls, but for those whose numbers are `rejected`. With `alone`, it is for the first.
    """

    op = "request.submit"
    roles = DECIDERS
    is_audited = False  # It is audited as the `request.decide` that it stands for.
    id: str
    approve: bool
    reason: str = ""
    form: dict[str, str] = {}
    rejected: list[int] = []
    alone: bool = False


class Link(Struct):
    url: str


class GetLink(Query[Link]):
    """Print a request's link. Whoever has it can decide that request."""

    op = "request.link"
    roles = OPERATORS
    id: str


SharedRequestCommand = DecideRequest | GetLink
SocketRequestCommand = ListRequests
ListenerRequestCommand = ViewRequests | GetInbox | ViewRequest | PreviewRequest | SubmitRequest
