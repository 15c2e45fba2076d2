"""How quickly the web client answers, in Chromium, with a long conversation and a long list of runs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from benchmarks.contestants import Contestant
from benchmarks.errors import BenchmarkError
from benchmarks.figures.terminal import RUNS, TURNS, command, crowded_store, daemon
from benchmarks.measure import Figure

if TYPE_CHECKING:
    from playwright.sync_api import Page

_PAGE = 50
_DRAWN = """async ([selector, text]) => {
    const frame = () => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    const isThere = (node) => (node?.value ?? node?.textContent ?? "").includes(text);
    for (const end = Date.now() + 30_000; !isThere(document.querySelector(selector)); await frame()) {
        if (Date.now() > end) return false;
    }
    await frame();
    return true;
}"""


def answer_ms(page: "Page", act: Callable[[], object], selector: str, text: str) -> float:
    """From the act until a frame has been drawn with this text in the first such element."""
    began = time.perf_counter()
    act()
    if not page.evaluate(_DRAWN, [selector, text]):
        raise BenchmarkError(f"the web client did not show {text!r}")
    return (time.perf_counter() - began) * 1000


@contextmanager
def client() -> Iterator[tuple["Page", float]]:
    """Its page, and the time that it took to show the latest message."""
    from tests.support.browser import CHROMIUM, WIDE, chromium

    if not CHROMIUM:
        raise BenchmarkError("the web client's figures need chromium")
    with daemon(crowded_store().name) as url, chromium() as browser:
        page = browser.new_page(viewport=WIDE)
        yield page, answer_ms(page, lambda: page.goto(f"{url}/ui/#/chat"), ".turns", f"Question {TURNS - 1:04}")


def open_ms(_: Contestant) -> float:
    with client() as (_, milliseconds):
        return milliseconds


def chat_ms(_: Contestant) -> float:
    """With every message on the page, from a key until its letter is drawn."""
    with client() as (page, _):
        for first in range(TURNS - 20 - _PAGE, -_PAGE, -_PAGE):
            answer_ms(page, lambda: page.dispatch_event(".earlier", "click"), ".turn", f"Question {max(first, 0):04}")
        page.focus("textarea")
        keys = "abcdefghijklmnopqrst"
        return max(answer_ms(page, partial(page.keyboard.press, key), "textarea", key) for key in keys)


def runs_ms(_: Contestant) -> float:
    """From a key on Older until that page is drawn, through the whole list."""
    with client() as (page, _):
        runs = command(page.url.partition("/ui/")[0], "run.list", limit=0)
        answer_ms(page, lambda: page.click("a[href='#/runs']"), "table.runs", runs[0]["id"])
        page.get_by_role("link", name="Older").focus()
        older = partial(page.keyboard.press, "Enter")
        return max(answer_ms(page, older, "table.runs", runs[at]["id"]) for at in range(_PAGE, RUNS, _PAGE))


FIGURES = [
    Figure("web-open", f"The web client's start, on {2 * TURNS:,} messages", "ms", open_ms, (), target=None),
    Figure("web-chat", "Its slowest key, with them all on the page", "ms", chat_ms, (), 250, rounds=3),
    Figure("web-runs", f"Its slowest turn of a page of {RUNS:,} runs", "ms", runs_ms, (), 250, rounds=3),
]
