"""How a request is drawn: who asks and why, and all that a yes would allow.

Each line of a text has a sign in its margin, so nothing in an argument can pass for another argument.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from agentd.runtime.runs.request_views import ExactBlock, ExactLine, Part, RequestCard, Span
from agentd.ui.terminal.look import BLUE, FAINT, GREEN, MUTED, RED, YELLOW, beside, fitted, plain
from agentd.ui.terminal.sheet import Block

_COLOURS = {"-": RED, "+": GREEN}
_WIDEST_LABEL = 13

Draw = Callable[[Any], RenderableType]
Changes = Sequence[Sequence[ExactBlock]]
"""For each part of a request, the diffs of what a person has corrected."""


def blocks(card: RequestCard, changes: Changes, rejected: set[int], *, has_background: bool) -> list[Block]:
    facts = [("Asked by", card.asker), *([("Why", card.why)] if card.why else [])]
    facts += [(each.label, each.text) for each in card.background if has_background]
    drawn: list[tuple[Draw, object]] = [(_fact, each) for each in facts]
    for number, part in enumerate(card.parts, 1):
        if has_background or number > 1:
            drawn.append((plain, ""))
        drawn += _part(part, f"Call {number} of {card.calls}: " if card.calls > 1 else "", number in rejected)
        if changes and changes[number - 1]:
            drawn += [(_note, "Your changes:"), *(each for block in changes[number - 1] for each in _block(block))]
    if not card.calls and (hint := _hint(card)):
        drawn.append((_dim, hint))
    return [Block((card.id, at, draw), draw, value) for at, (draw, value) in enumerate(drawn)]


def is_a_form(card: RequestCard) -> bool:
    """Whether it is an open question whose answer is more than one line of words."""
    inputs = card.parts[0].inputs
    return card.kind == "open" and (len(inputs) > 1 or any(each.control in ("list", "json") for each in inputs))


def _hint(card: RequestCard) -> str:
    """The form says what the schema wants better than the schema does."""
    [part] = card.parts
    if part.blocks:
        return ""
    if is_a_form(card) or (part.inputs and card.kind == "confirmation"):
        labels = (f"{each.label} (required)" if each.required else each.label for each in part.inputs)
        return f"Its form has: {', '.join(labels)}"
    choices = part.inputs[0].choices if part.inputs else ()
    return f"Answer one of: {', '.join(choices)}" if choices else card.hint


def _part(part: Part, place: str, is_rejected: bool) -> Iterator[tuple[Draw, object]]:
    yield _question, place + part.question
    if is_rejected:
        yield _note, "It is not ticked, so it will be rejected."
    if part.reason:
        yield _note, part.reason
    for block in part.blocks:
        yield from _block(block)


def _block(block: ExactBlock) -> Iterator[tuple[Draw, object]]:
    lines = block.lines if block.is_diff else [ExactLine(" ", each) for each in _split(block.lines[0].spans)]
    if len(lines) == 1 and not block.is_diff and len(block.label) <= 30:
        yield _field, (block.label, lines[0].spans)
        return
    yield _label, block.label
    yield from ((_line, line) for line in lines)


def _split(spans: list[Span]) -> list[list[Span]]:
    lines: list[list[Span]] = [[]]
    for span in spans:
        first, *rest = span.text.split("\n")
        lines[-1].append(Span(first, span.invisible))
        lines += ([Span(each)] for each in rest)
    return lines


def _text(spans: list[Span], colour: str = "") -> Text:
    text = Text(style=colour, overflow="fold")
    for span in spans:
        style = f"reverse {YELLOW}" if span.invisible else "bold underline" if span.changed else ""
        text.append(plain(span.text).plain, style)
    return text


def _fact(fact: tuple[str, str]) -> RenderableType:
    return beside(fitted(fact[0], _WIDEST_LABEL, FAINT), plain(fact[1], MUTED))


def _question(text: str) -> RenderableType:
    return plain(text, "bold")


def _dim(text: str) -> RenderableType:
    return plain(text, MUTED)


def _note(text: str) -> RenderableType:
    return beside(Text("  ! ", YELLOW), plain(text, YELLOW))


def _label(label: str) -> RenderableType:
    return beside(Text("  "), plain(f"{label}:", BLUE))


def _field(field: tuple[str, list[Span]]) -> RenderableType:
    return beside(plain(f"  {field[0]}: ", BLUE), _text(field[1]))


def _line(line: ExactLine) -> RenderableType:
    colour = _COLOURS.get(line.sign, "")
    return beside(Text(f"    {'│' if line.sign == ' ' else line.sign} ", colour or FAINT), _text(line.spans, colour))
