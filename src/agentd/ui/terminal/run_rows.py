"""How a run's page draws a transcript, one pass of a step, and the run's artifacts."""

from collections.abc import Hashable, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace
from rich.text import Text

from agentd.base.artifacts import Artifact
from agentd.base.text import count
from agentd.base.units import show_cost, show_duration, show_size
from agentd.runtime.runs.page_views import (
    AgentInfo,
    AnyEntry,
    CallEntry,
    Excerpt,
    FileInfo,
    NoteEntry,
    StepDetail,
    ToldEntry,
    TranscriptPage,
    TurnEntry,
)
from agentd.ui.terminal import look
from agentd.ui.terminal.look import BLUE, FAINT, MUTED, RED, VIOLET, YELLOW, dotted, one_line
from agentd.ui.terminal.outline import (
    Download,
    Fold,
    Outline,
    RetryFrom,
    Row,
    ShowRun,
    ShowStep,
    ShowTranscript,
    link,
    passage,
)

ENTRIES = 100
PASSES = 50
_FOLDED = "tools", "history", "compaction"


def transcript(outline: Outline, page: TranscriptPage, agents: list[AgentInfo]) -> Iterator[Row]:
    if len(agents) > 1:
        is_open = outline.is_open("agents")
        yield Row("agents", one_line(_arrow(is_open), (f"{len(agents)} agents", "bold")), action=Fold("agents"))
        for each in agents if is_open else ():
            yield link(("agent", each.key), dotted(each.key, each.state, spent(each)), ShowTranscript(each.key), 2)
    if page.plan:
        yield Row("plan", one_line(("Plan", f"bold {BLUE}")))
        yield from passage("plan", page.plan, 2)
    if page.offset > ENTRIES:
        yield link("start", "The start", ShowTranscript(page.key, 0))
    if page.offset:
        yield link("earlier", f"{page.offset:,} earlier", ShowTranscript(page.key, max(0, page.offset - ENTRIES)))
    for at, entry in enumerate(page.entries, page.offset):
        yield from _entry(outline, (page.key, at), entry)
    if (later := page.total - page.offset - len(page.entries)) > 0:
        yield link("later", f"{later:,} later", ShowTranscript(page.key, page.offset + ENTRIES))
    if later > ENTRIES:
        yield link("end", "The end", ShowTranscript(page.key, (page.total - 1) // ENTRIES * ENTRIES))


def spent(agent: AgentInfo) -> str:
    return dotted(count(agent.turns, "turn"), count(agent.tokens, "token"), priced(agent.cost))


def priced(cost: float | None) -> str:
    return "" if cost is None else f"cost {show_cost(cost)}"


def step(outline: Outline, detail: StepDetail, wanted: ShowStep, may_retry: bool) -> Iterator[Row]:
    about = dotted(detail.kind, detail.description)
    state = (f"  {detail.state}", look.colour(detail.state))
    yield Row("head", one_line(look.mark(detail.state), " ", (detail.key, "bold"), state, (f"  {about}", MUTED)))
    if detail.error:
        yield from passage("error", detail.error, 2, RED)
    if detail.earlier_calls:
        yield Row("earlier", one_line((f"After {count(detail.earlier_calls, 'earlier call')}:", MUTED)), 2)
    for at, call in enumerate(detail.calls, 1):
        yield from _call(outline, (detail.key, at), call, at_first=bool(detail.error) and at == len(detail.calls))
    yield from _part(outline, "output", "Output", detail.output, 2)
    if detail.agent:
        yield link("transcript", "Read the transcript", ShowTranscript(detail.agent))
    if detail.retry_from and may_retry:
        yield link("retry", f"Retry from {detail.retry_from}…", RetryFrom(detail.retry_from))
    if sum(detail.outcomes.values()) > 1:
        yield from _passes(detail, wanted)


def artifacts(found: list[Artifact]) -> Iterator[Row]:
    for each in found:
        flags = "sensitive" if each.sensitive else "", each.taint and f"untrusted: made after {each.taint}"
        about = dotted(each.mime, show_size(each.size), *flags)
        yield Row(each.id, one_line((each.name, BLUE), (f"  {about}", MUTED)), action=Download(each.id))


def _passes(detail: StepDetail, wanted: ShowStep) -> Iterator[Row]:
    yield Row("passes", one_line(("Passes", "bold")))
    if wanted.state:
        yield link("all", f"All {sum(detail.outcomes.values()):,}", ShowStep(detail.key), 2)
    for state, amount in detail.outcomes.items():
        if state != wanted.state and len(detail.outcomes) > 1:
            yield link(("only", state), f"Only the {amount:,} {state}", ShowStep(detail.key, state), 2)
    if wanted.offset:
        yield link("before", "Earlier", ShowStep(detail.key, wanted.state, max(0, wanted.offset - PASSES)), 2)
    for each in detail.passes:
        name = (each.key, "bold" if each.key == detail.key else "")
        line = one_line(look.mark(each.state), " ", name, (f"  {each.state}", look.colour(each.state)))
        yield Row(("pass", each.key), line, 2, ShowStep(each.key, wanted.state, wanted.offset))
    if detail.later_passes:
        yield link(
            "after", f"{detail.later_passes:,} more", ShowStep(detail.key, wanted.state, wanted.offset + PASSES), 2
        )


def _entry(outline: Outline, key: Hashable, entry: AnyEntry) -> Iterator[Row]:
    match entry:
        case ToldEntry():
            is_open = outline.is_open(key, at_first=entry.what not in _FOLDED)
            yield Row(key, one_line(_arrow(is_open), (entry.title, "bold"), _warning(entry.untrusted)), 0, Fold(key))
            if is_open:
                yield from _source(key, "It may hold untrusted text", entry.untrusted, 2)
                yield from outline.excerpt((key, "text"), entry.text, 2)
                yield from _files(outline, key, entry.files, 2)
        case TurnEntry():
            yield Row(key, one_line((f"Turn {entry.number}", f"bold {BLUE}"), (f"  {_about_turn(entry)}", MUTED)))
            yield from outline.excerpt((key, "text"), entry.text, 2)
        case CallEntry():
            yield from _call(outline, key, entry, at_first=look.colour(entry.state) == RED)
        case NoteEntry():
            yield from outline.excerpt(key, entry.text, 0, look.colour(entry.status) if entry.status else MUTED)


def _about_turn(turn: TurnEntry) -> str:
    sent = f"{turn.input_tokens:,} in" + (f" ({turn.cached_tokens:,} cached)" if turn.cached_tokens else "")
    figures = sent, f"{turn.output_tokens:,} out", priced(turn.cost), show_duration(turn.seconds)
    return dotted(
        *figures, "" if turn.ending == "whole" else turn.ending, turn.model, f"{look.local(turn.ts):%H:%M:%S}"
    )


def _call(outline: Outline, key: Hashable, call: CallEntry, at_first: bool) -> Iterator[Row]:
    is_open = outline.is_open(key, at_first)
    state = {"completed": "", "unknown": "  may have run"}.get(call.state, f"  {call.state}")
    head = look.mark(call.state), " ", (call.tool, VIOLET), (state, look.colour(call.state)), _warning(call.untrusted)
    glimpse = f"  {look.squeezed(call.arguments.text)}" if call.arguments and not is_open else ""
    yield Row(key, one_line(*head, (glimpse, MUTED)), 2, Fold(key))
    if not is_open:
        if call.result:
            yield Row((key, "glimpse"), one_line(("└ ", FAINT), (look.squeezed(call.result.text), MUTED)), 4, Fold(key))
        return
    yield from _part(outline, key, "Arguments", call.arguments, 4)
    if decision := call.decision:
        said = decision.verdict + (f" by {decision.by}" if decision.by else "")
        yield from passage((key, "decision"), said + (f": {decision.text}" if decision.text else ""), 4, MUTED)
    yield from _part(outline, key, "As corrected", call.corrected, 4)
    yield from _source(key, "Untrusted text", call.untrusted, 4)
    yield from _part(outline, key, "Result", call.result, 4)
    yield from _part(outline, key, "What the tool returned", call.returned, 4)
    yield from _files(outline, key, call.files, 4)
    if call.subagent:
        yield link((key, "subagent"), "Read the subagent's transcript", ShowTranscript(call.subagent), 4)
    if call.run:
        yield link((key, "run"), f"Open the run {call.run}", ShowRun(call.run), 4)


def _part(outline: Outline, key: Hashable, label: str, excerpt: Excerpt | None, indent: int) -> Iterator[Row]:
    if excerpt is None:
        return
    if excerpt.text.startswith(("{", "[")) and not excerpt.whole:
        with suppress(ValueError):
            excerpt = replace(excerpt, text=msgspec.json.format(excerpt.text))
    yield Row((key, label), one_line((label, MUTED)), indent)
    yield from outline.excerpt((key, label, "text"), excerpt, indent + 2)


def _files(outline: Outline, key: Hashable, files: list[FileInfo], indent: int) -> Iterator[Row]:
    for at, each in enumerate(files):
        label = dotted(f"The file {each.name or 'with no name'}", each.media_type, show_size(each.size), "untrusted")
        yield from _part(outline, (key, at), label, each.text or Excerpt(""), indent)


def _source(key: Hashable, claim: str, untrusted: str | None, indent: int) -> Iterator[Row]:
    if untrusted:
        yield from passage((key, "source"), f"{claim}: {untrusted}.", indent, YELLOW)


def _arrow(is_open: bool) -> Text:
    return one_line(("▾ " if is_open else "▸ ", FAINT))


def _warning(untrusted: str | None) -> Text:
    return one_line(("  untrusted" if untrusted else "", YELLOW))
