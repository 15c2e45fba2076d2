"""The inbox: the open requests as rows, and each one in full, with who asked and why."""

import asyncio
import heapq
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from agentd.base import exact
from agentd.base.effects import AskModel, AskPerson, Wait
from agentd.base.events import Record, Requested, Resolved
from agentd.base.fields import fields_of
from agentd.base.outcomes import Reply
from agentd.base.text import clip
from agentd.base.times import timestamp
from agentd.journal.journal import Journal
from agentd.journal.summary import RunSummary
from agentd.listener.api import forms
from agentd.listener.api.runs.history import start_in
from agentd.runtime.access import APPROVERS, DECIDERS, NotFound, Principal
from agentd.runtime.control import ops
from agentd.runtime.definitions.registry import CONVERSATION
from agentd.runtime.runs.answers import kind_of
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.request_views import ExactBlock, ExactLine, Fact, Inbox, Part, RequestCard, RequestRow, Span
from agentd.runtime.runs.summaries import request_view
from agentd.runtime.runs.views import Request
from agentd.runtime.runs.waiters import Waiter

TITLES = {"approval": "Approval needed", "confirmation": "Confirmation needed", "open": "Question"}
_BUTTONS = {"approval": ("Approve", "Reject"), "confirmation": ("Approve", "Reject"), "open": ("Answer", "Decline")}
_LONGEST_GIST = 160
_LONGEST_FACT = 2000
_LONGEST_SEARCHED = 10_000
_MOST_SPANS = 2000
"""In one line. Past that its invisible characters are still spelt out, and no longer marked."""
_LISTED = "The setting agent.approve covers this tool."
_IN_DOUBT = "Its step has on_replay: ask."


class OpenRequest(NamedTuple):
    """A wait for a person, with its place in its run."""

    id: str
    summary: RunSummary
    key: str
    wait: AskPerson

    @property
    def request(self) -> Request:
        return request_view(self.summary, self.key, self.wait)


def open_requests(runs: Runs, who: Principal) -> list[OpenRequest]:
    """Those that the principal may see, in no order. They come from the index of waits, so the store is not asked."""
    now = time.time()
    found = (_open(runs, who, now, id, waiter, wait) for (id,), waiter, wait in runs.waiters.all("person"))
    return list(filter(None, found))


def open_question(runs: Runs, who: Principal, conversation: str) -> OpenRequest | None:
    """The question of this conversation that a line of text would answer, if it has one."""
    asked = open_requests(runs, who) if conversation else []
    here = (each for each in asked if each.summary.lineage.conversation == conversation)
    return next(iter(first_to_expire((each for each in here if kind_of(each.wait) == "open"), 1)), None)


def find(runs: Runs, who: Principal, id: str) -> OpenRequest:
    for waiter, wait in runs.waiters.on("person", id).items():
        if found := _open(runs, who, time.time(), id, waiter, wait):
            return found
    raise NotFound(f"no open request has the id {clip(id, 100)!r}: it may have been decided, or have expired")


def _open(runs: Runs, who: Principal, now: float, id: str, waiter: Waiter, wait: Wait) -> OpenRequest | None:
    run, key = waiter
    if isinstance(wait, AskPerson) and wait.until > now and who.sees_requests_of(runs.live[run].lineage.owner):
        return OpenRequest(id, runs.live[run], key, wait)
    return None


def first_to_expire(requests: Iterable[OpenRequest], most: int) -> list[OpenRequest]:
    """Those that expire together are in the order of their runs, so that every replica lists them alike."""
    return heapq.nsmallest(most, requests, key=lambda each: (each.wait.until, each.summary.started_at, each.summary.id))


def inbox(requests: list[OpenRequest], query: ops.GetInbox, who: Principal) -> Inbox:
    """A search reads the arguments of every request, so call it beside the loop."""
    words = query.search.casefold().split()
    matching = [
        each
        for each in requests
        if query.conversation in (None, each.summary.lineage.conversation) and (not words or _holds(each, words))
    ]
    shown = first_to_expire(matching, query.offset + query.limit)[query.offset :]
    return Inbox(len(requests), len(matching), [_row(each, who) for each in shown])


async def card(journal: Journal, who: Principal, found: OpenRequest) -> RequestCard:
    """An approver sees requests and nothing else of a run, so it is told who asked but not what was said."""
    records = await journal.read_abridged(found.summary.id) if who.sees(found.summary.lineage.owner) else []
    return await asyncio.to_thread(_card, who, found, records)


def _card(who: Principal, found: OpenRequest, records: Sequence[Record]) -> RequestCard:
    request = found.request
    yes, no = buttons_of(request)
    return RequestCard(
        **asdict(_row(found, who)),
        title=TITLES[request.kind],
        hint=request.hint,
        why=_why(found.wait),
        background=list(_background(found, records, who)),
        parts=_parts(request),
        may_decide=who.role in (APPROVERS if request.tool else DECIDERS),
        yes=yes,
        no=no,
    )


def buttons_of(request: Request) -> tuple[str, str]:
    return ("Approve those ticked", "Reject all") if request.later else _BUTTONS[request.kind]


def changes(request: Request, form: forms.Form) -> list[list[ExactBlock]]:
    """For each part of a request, the diffs of what a form would change in it."""
    corrections = (forms.corrections_in(inputs, form) for inputs in forms.inputs_by_part(request))
    return [list(map(_block, exact.blocks_of_corrections(each))) for each in corrections]


def _row(found: OpenRequest, who: Principal) -> RequestRow:
    id, summary, _, wait = found
    return RequestRow(
        id=id,
        run=summary.id,
        workflow=summary.workflow,
        conversation=(who.sees(summary.lineage.owner) and summary.lineage.conversation) or None,
        kind=kind_of(wait),
        question=exact.visible(clip(wait.question, _LONGEST_GIST)),
        gist=exact.visible(_gist(wait, _LONGEST_GIST)),
        calls=len(wait.calls) or int(wait.tool is not None),
        asker=_asker(found),
        expires=timestamp(wait.until),
    )


def _gist(wait: AskPerson, longest: int) -> str:
    gist = ""
    for name, value in wait.arguments.items() if isinstance(wait.arguments, dict) else ():
        if len(gist) >= longest:
            break
        texts = [value] if isinstance(value, str) else [each.text for each in fields_of(value)]
        gist += f"{name}: {' '.join(', '.join(texts)[:longest].split())}  "
    return clip(gist.rstrip(), longest)


def _holds(found: OpenRequest, words: list[str]) -> bool:
    texts = found.id, found.summary.id, _asker(found), found.wait.question, _gist(found.wait, _LONGEST_SEARCHED)
    searched = " ".join(texts).casefold()
    return all(word in searched for word in words)


def _asker(found: OpenRequest) -> str:
    summary, owner = found.summary, found.summary.lineage.owner
    is_subagent = "/@sub-" in f"/{found.key}"
    if summary.workflow == CONVERSATION:
        return f"{'a subagent' if is_subagent else 'the agent'}, in a conversation with {owner}"
    step = f"the step {found.key.partition('/')[0]} of {summary.workflow}"
    return (f"a subagent of {step}" if is_subagent else step) + (f", run by {owner}" if owner else "")


def _why(wait: AskPerson) -> str:
    if wait.reason or not wait.tool:
        return ""
    return _LISTED if wait.calls else _IN_DOUBT


def _background(found: OpenRequest, records: Sequence[Record], who: Principal) -> Iterator[Fact]:
    is_turn = found.summary.workflow == CONVERSATION
    started = start_in(records)
    task, said = _latest_words(records, found.key.rpartition("/")[0]) if who.sees_all else ("", "")
    if started and is_turn:
        yield _fact("The message", str(started.inputs.get("text", "")) or "(files alone)")
    elif started:
        yield _fact("Started by", started.by or started.start)
    if task and not (is_turn and found.key.count("/") == 1):
        yield _fact("Its task", task)
    if said.strip():
        yield _fact("It said", said)


def _latest_words(records: Sequence[Record], agent: str) -> tuple[str, str]:
    """The latest task that the agent at this key was given, and the text of its latest reply."""
    task = said = ""
    for record in records:
        match record.event:
            case Requested(key, AskModel([*_, last], instructs=True)) if key.rpartition("/")[0] == agent:
                task = last.text
            case Resolved(key, Reply(message)) if key.rpartition("/")[0] == agent:
                said = message.text
    return task, said


def _fact(label: str, text: str) -> Fact:
    return Fact(label, exact.visible(clip(text.strip(), _LONGEST_FACT)))


def _parts(request: Request) -> list[Part]:
    draft = request.draft if request.kind == "confirmation" else None
    shown = [(request.question, request.reason, request.arguments if request.tool else draft)]
    shown += [(each.question, each.reason, each.arguments) for each in request.later]
    return [
        Part(
            exact.visible(question.replace("\r\n", "\n")),
            exact.visible(reason),
            [] if value is None else list(map(_block, exact.blocks_of(value))),
            inputs,
        )
        for (question, reason, value), inputs in zip(shown, forms.inputs_by_part(request), strict=True)
    ]


def _block(block: exact.Block) -> ExactBlock:
    if not block.is_diff:
        lines = [ExactLine(" ", _spans("\n".join(line.text for line in block.lines)))]
    else:
        lines = [
            ExactLine(sign, [*_spans(before), *_spans(changed, is_changed=True), *_spans(after)])
            for sign, before, changed, after in exact.contrasted(block.lines)
        ]
    return ExactBlock(exact.visible(block.label), lines, block.is_diff)


def _spans(text: str, *, is_changed: bool = False) -> list[Span]:
    pieces = [(piece, is_escape) for piece, is_escape in exact.pieces(text) if piece]
    if len(pieces) > _MOST_SPANS:
        return [Span("".join(piece for piece, _ in pieces), changed=is_changed)]
    return [Span(piece, is_escape, is_changed) for piece, is_escape in pieces]
