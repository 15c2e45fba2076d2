"""The command behind the clients' Overview, and the records in which it answers. Text in them is ready to show."""

from typing import Annotated, Literal

import msgspec
from msgspec import Struct

from agentd.runtime.access import READERS
from agentd.runtime.control.ops.command import Query

Tone = Literal["good", "busy", "waiting", "bad", "calm"]
"""How something is to be taken. A client gives each a colour and a mark."""


class Address(Struct):
    """A place in a client: a screen, perhaps one thing on it, and filters."""

    screen: Literal["runs", "inbox"]
    path: str = ""
    query: dict[str, str] = {}


class Concern(Struct):
    """Something that is wrong, or that waits for a person."""

    tone: Tone
    title: str
    detail: str = ""
    since: str | None = None
    link: Address | None = None


class Figure(Struct):
    """A number that stands by itself."""

    name: str
    value: str
    note: str
    tone: Tone
    link: Address


class RunMark(Struct):
    """One run of a workflow's strip. `at` is when it ended, or else when it started."""

    id: str
    status: str
    tone: Tone
    at: str


class WorkflowRow(Struct):
    """A workflow, with its latest runs, oldest first."""

    name: str
    description: str
    starts: str
    """What starts it, in words."""
    due: str | None
    strip: list[RunMark]
    strip_in_words: str
    recent: str
    """How its runs of the last 24 hours ended, in words."""
    can_run: bool
    link: Address


class HealthRow(Struct):
    """A model endpoint, an MCP server or a subscription."""

    kind: Literal["endpoint", "server", "subscription", "channel"]
    name: str
    place: str
    state: Literal["up", "down", "untried"]
    tone: Tone
    cause: str
    link: Address | None


class RequestLink(Struct):
    """An open request, in one line."""

    workflow: str
    question: str
    expires: str
    link: Address


class BudgetRow(Struct):
    """One limit of the budget. `share` is 1 or more once it is spent."""

    name: str
    used: str
    share: float
    tone: Tone
    renews: str | None


class Amount(Struct):
    """A number in a chart, and how it is written."""

    value: float
    text: str


class Series(Struct):
    """One of the parts that each bar of a chart has."""

    name: str
    tone: Tone


class Bar(Struct):
    """One day of a chart, with an amount for each series, from the bottom up."""

    date: str
    amounts: list[Amount]
    link: Address


class Chart(Struct):
    """Stacked bars. `top` is the end of the scale, and `limit` is the budget for one day."""

    title: str
    summary: str
    series: list[Series]
    bars: list[Bar]
    top: Amount
    limit: Amount | None = None


class OverviewPage(Struct):
    tone: Tone
    headline: str
    concerns: list[Concern]
    figures: list[Figure]
    workflows: list[WorkflowRow]
    health: list[HealthRow]
    open_requests: int
    requests: list[RequestLink]
    budget: list[BudgetRow]
    charts: list[Chart]


class ViewOverview(Query[OverviewPage]):
    """Show whether all is well, and what needs a person.

    Days are those of the time `zone`, or if that is not known here, of the `utc_offset`, in seconds.
    """

    op = "overview.view"
    roles = READERS
    days: Annotated[int, msgspec.Meta(ge=1, le=31)] = 14
    zone: Annotated[str, msgspec.Meta(max_length=100)] = ""
    utc_offset: Annotated[int, msgspec.Meta(gt=-86400, lt=86400)] = 0


ListenerOverviewCommand = ViewOverview
