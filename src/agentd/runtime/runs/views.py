"""The records in which clients are shown runs, requests, conversations and the feed.

Each goes over the wire as JSON with these field names, so a rename breaks clients. Times are ISO 8601, in UTC.
"""

from datetime import date, datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from agentd.base.messages import Usage
from agentd.base.outages import in_words
from agentd.base.status import WAITS
from agentd.base.values import Json

RequestKind = Literal["approval", "confirmation", "open"]
Markup = list[Json]
"""Markdown as a tree of nodes. Only the browser reads it."""


class OutageInfo(Struct):
    """Something that is down: `model`, or `mcp:NAME`. It asked not to be tried before `retry_at`, if that is set."""

    dependency: str
    cause: str
    since: str
    retry_at: str | None

    def in_words(self) -> str:
        since = datetime.fromisoformat(self.since).astimezone()
        when = f"{since:%H:%M:%S}" if since.date() == date.today() else f"{since:%Y-%m-%d %H:%M}"
        return f"{in_words(self.dependency)}, down since {when}: {self.cause}"


class RunInfo(Struct):
    """A run, as one row of a list."""

    id: str
    workflow: str
    status: str
    started: str
    ended: str | None
    waiting_for: list[str]
    outages: list[OutageInfo]
    steps: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None
    unpriced_tokens: int
    """Those that `cost` leaves out, since their price is unknown."""
    error: str | None
    owner: str | None
    conversation: str | None

    @property
    def usage(self) -> Usage:
        unpriced = None if self.cost is None else self.unpriced_tokens or None
        return Usage(self.input_tokens, self.output_tokens, self.cached_tokens, self.cost, unpriced)

    def waits_in_words(self) -> str:
        """It may hold a provider's own words, which are not yet safe to print."""
        kinds = [WAITS.get(kind, kind) for kind in self.waiting_for if kind != "outage"]
        return ", ".join([*kinds, *(f"needs {each.in_words()}" for each in self.outages)])


class UsageInfo(Struct):
    """What the model calls of one workflow, model or day spent.

    `cost` leaves out the `unpriced_calls`, and is `None` if no call had a price.
    """

    name: str
    calls: int
    unpriced_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None


class LaterCall(Struct):
    """A later call of the same turn as a request's own, which needs approval too."""

    question: str
    tool: str
    arguments: Json
    reason: str


class Request(Struct):
    """An approval, a confirmation or a question that waits for a person.

    `reason` says why a call was held, if there is more to say, and `draft` is the answer that a person starts from.
    """

    id: str
    run: str
    workflow: str
    kind: RequestKind
    question: str
    hint: str
    tool: str | None
    arguments: Json
    schema: Json
    expires: str
    reason: str = ""
    can_correct: bool = False
    later: list[LaterCall] = []
    draft: Json = None
    rendered: str | UnsetType | None = UNSET


class Progress(RunInfo):
    """A run, with what holds it up or what it gave."""

    trigger: str
    requests: list[Request]
    output: Json


class Decided(Struct):
    """What a person said to a request."""

    verdict: str
    by: str | None
    text: str | None


class ReplyItem(Struct, tag_field="kind", tag="reply"):
    """Something that a model said during a task."""

    key: str
    text: str
    rendered: Markup | UnsetType = UNSET


class DraftItem(ReplyItem, tag="draft"):
    """A reply that is still being written."""


class CallItem(Struct, tag_field="kind", tag="call"):
    """A tool call of a task. Its arguments and its result are `None` for a role that may not see them."""

    key: str
    tool: str
    arguments: str | None
    state: str = "queued"
    result: str | None = None
    decision: Decided | None = None


class QuestionItem(Struct, tag_field="kind", tag="question"):
    """A question that a task put to a person."""

    key: str
    text: str
    decision: Decided | None = None


Item = ReplyItem | DraftItem | CallItem | QuestionItem


class FileInfo(Struct):
    """A file that was attached to a message."""

    name: str
    media_type: str


class Holdup(Struct):
    """Why a task shows nothing new. `then` says what happens at the time `until`, and is read before that time."""

    why: str
    since: str
    then: str
    until: str


class TaskView(RunInfo):
    """A task, as a chat shows it. A task is a run that a caller started in a conversation."""

    text: str
    items: list[Item]
    answer: Json
    requests: list[Request]
    files: list[FileInfo] = []
    holdup: Holdup | None = None
    can_resend: bool = False
    rendered: Markup | UnsetType = UNSET


class ConversationInfo(Struct):
    """A conversation, as one row of a list."""

    id: str
    owner: str
    title: str
    updated: str


class ConversationPage(ConversationInfo):
    """Some of a conversation's tasks, oldest first, and how many come before them."""

    tasks: list[TaskView]
    earlier: int
    earlier_tokens: int


class Reset(Struct, tag="reset"):
    """The feed's news that events were missed, so every view must be read again."""

    seq: int


class RunNews(Struct):
    """An event of the feed that is about one run."""

    seq: int
    run: str
    conversation: str | None


class RunChanged(RunNews, tag="run"):
    """The feed's news that a run began, ended, or changed what it waits for."""

    summary: RunInfo


class Recorded(RunNews, tag="event"):
    """The feed's news of a journal event. Long values are cut, so it is no longer a valid `Event`."""

    event: dict[str, Json]


class Delta(RunNews, tag="delta"):
    """The feed's news that the draft at `key` is now its first `at` characters, and then `text`."""

    key: str
    at: int
    text: str


FeedEvent = Reset | RunChanged | Recorded | Delta
