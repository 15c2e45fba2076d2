"""The figures that compare agentd with agent frameworks, as bars in an SVG that suits light and dark pages."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.contestants import AGENTD
from benchmarks.measure import Result
from benchmarks.report import rounded

CHARTED = "job", "turn", "durable-turn", "data-step", "memory"
_WIDTH, _LEFT, _LONGEST, _ROW = 640, 120, 450, 20
_STYLE = (
    "text{font:13px sans-serif;fill:#24292f} .title{font-weight:bold} rect{fill:#afb8c1} .ours{fill:#1a7f64}"
    "@media (prefers-color-scheme:dark){text{fill:#e6edf3} rect{fill:#59636e} .ours{fill:#2fbf96}}"
)


def chart(results: Sequence[Result]) -> str:
    rows = [row for result in results if result.figure.name in CHARTED for row in _rows(result)]
    placed = (f'<g transform="translate(0 {_ROW * at})">{row}</g>' for at, row in enumerate(rows, 1) if row)
    size = f'width="{_WIDTH}" height="{_ROW * len(rows)}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}><style>{_STYLE}</style>', *placed, "</svg>\n"])


def _rows(result: Result) -> Iterator[str]:
    yield f'<text class="title">{escape(result.figure.title)} ({escape(result.figure.unit)})</text>'
    for who, median in result.medians.items():
        length = _LONGEST * median / max(result.medians.values())
        yield (
            f'<text x="{_LEFT - 8}" text-anchor="end">{escape(who.name)}</text>'
            f'<rect class="{"ours" * (who is AGENTD)}" x="{_LEFT}" y="-12" width="{length:.0f}" height="15"/>'
            f'<text x="{_LEFT + length + 6:.0f}">{rounded(median)}</text>'
        )
    yield ""
