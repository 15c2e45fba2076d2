"""How Chat draws a task: what was asked, each reply and call on the way, and how it ended."""

from collections.abc import Iterator
from contextlib import suppress

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.styled import Styled
from rich.text import Text

from agentd.base.text import clip
from agentd.base.values import Json, as_text, parse_json
from agentd.runtime.runs.views import CallItem, Decided, FileInfo, Holdup, QuestionItem, ReplyItem, TaskView
from agentd.ui.terminal import look
from agentd.ui.terminal.look import BLUE, FAINT, MUTED, RED, SURFACE, VIOLET, YELLOW, beside, dotted, one_line, plain
from agentd.ui.terminal.markdown import code, markdown
from agentd.ui.terminal.sheet import Block

_SPINNER = "◐◓◑◒"
_INDENT = 0, 0, 0, 2


def blocks(task: TaskView, frame: int) -> Iterator[Block]:
    id, was_call = task.id, False
    questions = {item.key for item in task.items if isinstance(item, QuestionItem)}
    yield Block((id, "asked"), asked, task.text)
    if task.files:
        yield Block((id, "files"), _files, task.files)
    for item in task.items:
        key = id, item.key, type(item)
        if isinstance(item, QuestionItem):
            yield Block(key, _question, item)
        elif isinstance(item, CallItem):
            if item.tool == "ask_human" and item.key in questions:
                continue
            if not was_call:
                yield Block((*key, "gap"), plain, "")
            yield Block(key, _call, item, _call_in_full)
        elif task.workflow != "conversation":
            yield Block(key, _step_reply, item)
        elif item.text.strip():
            yield Block(key, reply, item.text)
        was_call = isinstance(item, CallItem)
    if task.answer not in (None, ""):
        yield Block((id, "answer"), reply, task.answer)
    if task.ended:
        yield Block((id, "end"), _ending, task)
    else:
        yield Block((id, "end"), _progress, (task, frame if task.status == "running" else 0))


def asked(text: str) -> RenderableType:
    return Group("", Padding(beside(Text("> ", f"bold {BLUE}"), plain(text, "bold")), 0, style=f"on {SURFACE}"))


def _files(files: list[FileInfo]) -> RenderableType:
    return beside(Text("  + ", BLUE), plain(", ".join(each.name or each.media_type for each in files), MUTED))


def reply(said: Json) -> RenderableType:
    return Padding(markdown(said) if isinstance(said, str) else code(look.indented(said), "json"), (1, 0, 0, 2))


def _step_reply(item: ReplyItem) -> RenderableType:
    step = one_line((item.key.rpartition("/")[0], FAINT))
    return Padding(Group(step, Styled(markdown(item.text), MUTED)), (1, 0, 0, 2))


def _call(item: CallItem) -> RenderableType:
    said = dotted(_decided(item.decision), look.squeezed(item.result or "") if _has_result(item) else "")
    style = MUTED if item.state == "completed" else look.colour(item.state)
    said = said or ("it may or may not have run" if item.state == "unknown" else "")
    head = one_line("  ", look.mark(item.state), " ", (item.tool, VIOLET), "  ", (_brief(item), MUTED))
    return Group(head, one_line(("    └ ", FAINT), (said, style))) if said else head


def _call_in_full(item: CallItem) -> RenderableType:
    state = dotted(item.state, _decided(item.decision))
    parts: list[RenderableType] = []
    if arguments := item.arguments:
        with suppress(ValueError):
            arguments = look.indented(parse_json(arguments))
        parts.append(code(arguments, "json"))
    if item.result:
        parts.append(beside(Text("└ ", FAINT), plain(item.result.rstrip(), MUTED)))
    head = one_line("  ", look.mark(item.state), " ", (item.tool, VIOLET), "  ", (state, MUTED))
    return Group(head, Padding(Group(*parts), (0, 0, 0, 4)))


def _has_result(item: CallItem) -> bool:
    """That of a call which was turned down only repeats the decision."""
    return not item.decision or item.decision.verdict == "approved"


def _brief(call: CallItem) -> str:
    with suppress(ValueError):
        if isinstance(arguments := parse_json(call.arguments or ""), dict):
            return "  ".join(f"{name}={clip(look.squeezed(as_text(each)), 60)}" for name, each in arguments.items())
    return look.squeezed(call.arguments or "")


def _decided(decision: Decided | None, verdict: str = "") -> str:
    if not decision:
        return ""
    by = f" by {decision.by}" if decision.by else ""
    return f"{verdict or decision.verdict}{by}" + (f": {decision.text}" if decision.text else "")


def _question(item: QuestionItem) -> RenderableType:
    lines: list[RenderableType] = [beside(Text("? ", f"bold {YELLOW}"), plain(item.text))]
    if decision := item.decision:
        is_answer = decision.verdict == "approved" and decision.text
        lines.append(beside(Text("  └ ", FAINT), plain(_decided(decision, "answered" if is_answer else ""), MUTED)))
    return Padding(Group(*lines), (1, 0, 0, 2))


def _progress(value: tuple[TaskView, int]) -> RenderableType:
    task, frame = value
    sign, colour = look.mark(task.status)
    if task.status == "running":
        sign = _SPINNER[frame % len(_SPINNER)]
    if task.holdup:
        return Group("", beside(Text(f"  {sign} ", YELLOW), _holdup(task.holdup)))
    doing = look.waits(task) or ("working" if task.status == "running" else task.status)
    return Group("", one_line((f"  {sign} {doing}", colour), (f"  {look.cost(task)}", MUTED)))


def _holdup(holdup: Holdup) -> RenderableType:
    times = dotted(f"since {look.when(holdup.since)}", f"{holdup.then} {look.when(holdup.until)}")
    return Group(plain(holdup.why, YELLOW), plain(times, MUTED))


def _ending(task: TaskView) -> RenderableType:
    advice = "/resend sends it again" if task.can_resend else ""
    about = one_line(("  " + dotted(look.cost(task), f"#{task.id}", advice), FAINT))
    if task.status == "completed":
        return about
    sign, colour = look.mark(task.status)
    status = Text.assemble(plain(task.status, "bold"), plain(f": {task.error}" if task.error else ""))
    status.style = RED if colour == RED else MUTED
    return Group("", Padding(beside(Text(f"{sign} ", colour), status), _INDENT), about)
