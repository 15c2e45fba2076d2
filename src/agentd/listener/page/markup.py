"""The page's HTML. Every string is escaped as it goes in, so only `tag` can make markup."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from agentd.base.exact import Block, Line, blocks_of, blocks_of_corrections, contrasted, pieces, visible
from agentd.base.units import show_duration
from agentd.base.values import Json
from agentd.listener.api.forms import Form, inputs_by_part
from agentd.listener.api.inbox import TITLES, buttons_of
from agentd.runtime.control import ops
from agentd.runtime.runs.request_views import Input
from agentd.runtime.runs.views import Request

_STYLE = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
STYLE_HASH = f"sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}"
"""What lets the page's one style sheet through its content security policy."""

_LINE_TAGS = {"-": "del", "+": "ins", " ": "span", "…": "span"}
_VOID = {"meta", "input"}
_COLUMNS = 32
_MOST_ROWS = 14


class Html(str):
    """Markup, which is not escaped again."""


def tag(name: str, /, *children: "str | Iterable[str] | None", **attributes: str | bool) -> Html:
    """An element, such as `p.dim` for a paragraph of that class."""
    name, *classes = name.split(".")
    attributes |= {"class": " ".join(classes) or False}
    written = (
        key if value is True else f'{key}="{escape(value)}"' for key, value in attributes.items() if value is not False
    )
    parts = (part for child in children if child for part in ([child] if isinstance(child, str) else child))
    inside = "".join(part if isinstance(part, Html) else escape(part) for part in parts)
    return Html(f"<{' '.join([name, *written])}>" + ("" if name in _VOID else f"{inside}</{name}>"))


def request_page(request: Request, agent: str, seconds_left: float, submitted: Form, problem: str = "") -> str:
    """With a `problem`, it is the form as it was `submitted`, so that nothing typed is lost."""
    yes, no = buttons_of(request)
    reason = Input("reason", "", f"Reason to {no.split()[0].lower()} (optional)", "")
    form = tag(
        "form",
        _calls(request, submitted) if request.tool else _question(request, submitted),
        tag("button.primary", yes, name="verdict", value="approve"),
        tag("div.refusal", _input(reason, submitted), tag("button", no, name="verdict", value="reject")),
        method="post",
        autocomplete="off",
    )
    left = show_duration(seconds_left // 60 * 60 or round(seconds_left))
    return _document(
        TITLES[request.kind],
        tag("p.dim", _exact(f"{agent} · {request.workflow} · expires in {left}")),
        problem and tag("p.problem", _exact(problem[0].upper() + problem[1:]), role="alert"),
        form,
        tag("p.dim.small", f"Request {request.id} of run {request.run}"),
    )


def decided_page(request: Request, verdict: ops.Verdict) -> str:
    results = [(request.tool, verdict.verdict, verdict.corrections)]
    results += [(each.tool, each.verdict, each.corrections) for each in verdict.later]
    verdicts = {made for _, made, _ in results}
    if request.kind == "open":
        title = "Answered" if verdicts == {"approved"} else "Declined"
    else:
        title = "Decided" if len(verdicts) > 1 else verdict.verdict.capitalize()
    cards = (
        tag(
            "section",
            tag("h2", _exact(tool or request.question)),
            tag(f"p.{made}", f"{made.capitalize()}, with your changes" if changes else made.capitalize()),
            map(_block, blocks_of_corrections(changes)),
        )
        for tool, made, changes in results
        if request.kind != "open"
    )
    return _document(title, tag("p.dim", "It is saved. You can close this page."), *cards)


def notice_page(title: str, text: str) -> str:
    return _document(title, tag("p.dim", text))


def _document(title: str, *content: str) -> str:
    """A chat client shows the title in its preview, so that says nothing of the request."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="referrer", content="no-referrer"),
        tag("title", title),
        tag("style", Html(_STYLE)),
    )
    return "<!doctype html>" + tag("html", head, tag("body", tag("main", tag("h1", title), content)), lang="en")


def _calls(request: Request, submitted: Form) -> Iterator[Html]:
    calls = [(request.question, request.reason, request.arguments)]
    calls += [(each.question, each.reason, each.arguments) for each in request.later]
    for number, ((question, reason, arguments), inputs) in enumerate(
        zip(calls, inputs_by_part(request), strict=True), 1
    ):
        heading = tag("h2", _exact(question))
        if request.later:
            is_ticked = not submitted or f"call{number}" in submitted
            heading = tag("label.tick", tag("input", type="checkbox", name=f"call{number}", checked=is_ticked), heading)
        why = reason and tag("p.reason", _exact(reason))
        yield tag("section", heading, why, _shown(arguments), _editor(inputs, submitted))


def _question(request: Request, submitted: Form) -> Html:
    heading, [inputs] = tag("h2", _exact(request.question)), inputs_by_part(request)
    if request.kind == "confirmation" and request.draft is not None:
        return tag("section", heading, _shown(request.draft), _editor(inputs, submitted))
    return tag("section", heading, (_input(each, submitted) for each in inputs))


def _editor(inputs: list[Input], submitted: Form) -> Html | None:
    """It is apart from what is shown, since an input cannot show invisible characters."""
    if not inputs:
        return None
    controls = (_input(each, submitted) for each in inputs)
    return tag("details", tag("summary", "Correct it"), controls, open=bool(submitted))


def _input(each: Input, submitted: Form) -> Html:
    """Never a one-line input, in which Enter would press the first button."""
    text = submitted.get(each.id, each.text)
    if each.control == "choice":
        choices = each.choices if each.text in each.choices else (each.text, *each.choices)
        options = (tag("option", visible(choice), value=choice, selected=choice == text) for choice in choices)
        control = tag("select", options, name=each.id, id=each.id)
    else:
        rows = min(sum(len(line) // _COLUMNS + 1 for line in text.split("\n")), _MOST_ROWS)
        control = tag("textarea", f"\n{text}", name=each.id, id=each.id, rows=str(rows))  # A first newline is dropped.
    label = tag("label.name", _exact(each.label), " (required)" if each.required else None, **{"for": each.id})
    return tag("div.field", label, each.advice and tag("p.dim.small", _exact(each.advice)), control)


def _shown(value: Json) -> Iterator[Html]:
    return map(_block, blocks_of(value))


def _block(block: Block) -> Html:
    if block.is_diff:
        body = tag("div.text.diff", _diff_lines(block.lines))
    else:
        body = tag("div.text", _exact("\n".join(line.text for line in block.lines)))
    return tag("div.field", tag("p.name", _exact(block.label)), body)


def _diff_lines(lines: list[Line]) -> Iterator[Html]:
    for sign, before, changed, after in contrasted(lines):
        content = tag("span", _exact(before), changed and tag("b", _exact(changed)), _exact(after))
        yield tag(_LINE_TAGS[sign], tag("i", sign), content)


def _exact(text: str) -> list[str]:
    return [
        tag("mark", piece, title="An invisible character") if is_escape else piece for piece, is_escape in pieces(text)
    ]
