"""Rows of text, lined up for a person."""

from collections.abc import Iterable, Sequence

from agentd.base.text import printable


def columns(rows: Iterable[Sequence[object]]) -> str:
    from rich.cells import cell_len

    cells = [["-" if cell is None else printable(" ".join(str(cell).split())) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    padded = ((cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)) for row in cells)
    return "\n".join("  ".join(row).rstrip() for row in padded)
