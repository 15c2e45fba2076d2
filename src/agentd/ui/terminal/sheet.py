"""A scrolling column of blocks, of which only those in sight are drawn, and only when they have changed.

Every screen is made of these, so a long conversation or list costs no more to show than a short one.
"""

import io
from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from agentd.base.text import printable
from agentd.ui.terminal.look import MUTED, RAISED, plain
from agentd.ui.terminal.markdown import STYLES

_CONSOLE = Console(file=io.StringIO(), markup=False, emoji=False, highlight=False, theme=STYLES)


class Block(NamedTuple):
    """One part of a sheet: a value, and the function that draws it."""

    key: Hashable
    draw: Callable[[Any], RenderableType]
    value: Any
    """It is drawn again when this is no longer equal, so never change one in place."""
    draw_open: Callable[[Any], RenderableType] | None = None
    """With its details, after a click."""


class _Drawing(NamedTuple):
    """A block's lines, as they were last drawn."""

    stamp: object
    lines: list[list[Segment]]
    """Not strips. Each of those holds seven caches, and every full garbage collection would stop to visit them all."""


_UNDRAWN = _Drawing(None, [[]])


def remark(text: str, style: str = MUTED) -> Block:
    return Block(text, lambda text: plain(text, style), text)


def fixed(key: Hashable, shown: RenderableType) -> Block:
    return Block(key, lambda shown: shown, shown)


class Sheet(ScrollView, can_focus=True):
    """A widget that scrolls through blocks."""

    @dataclass
    class NearEdge(Message):
        """It is time to fetch what lies beyond."""

        sheet: "Sheet"
        is_top: bool

    def __init__(self, id: str, *, follows: bool = False, can_focus: bool = True) -> None:
        """One that `follows` stays at its end as it grows, unless it was scrolled away."""
        super().__init__(id=id)
        self.can_focus = can_focus
        self.blocks: Sequence[Block] = ()
        self._follows = self._is_at_end = follows
        self._places: dict[Hashable, int] = {}
        self._drawn: dict[Hashable, _Drawing] = {}
        self._tops = [0]
        self._toggled: set[Hashable] = set()
        self._is_all_open = False
        self._is_arranging = False
        self._width = 0
        """The width at which it was last arranged."""
        self._style = Style()

    @property
    def is_drawn(self) -> bool:
        """It is not, until it has had a width."""
        return bool(self._drawn)

    def show(self, blocks: Sequence[Block]) -> None:
        """What was in sight stays where it was."""
        in_sight = self._in_sight() if self.scroll_y or self._follows else []
        self.blocks, self._places = blocks, {block.key: at for at, block in enumerate(blocks)}
        self._drawn = {key: drawn for key, drawn in self._drawn.items() if key in self._places}
        self._toggled &= self._places.keys()
        self._arrange(*next(((self._places[key], by) for key, by in in_sight if key in self._places), (0, 0)))

    def rewind(self) -> None:
        """To where it starts: its end if it follows, and else its top."""
        self._is_at_end = self._follows
        self._arrange(0, 0)

    def toggle_details(self) -> None:
        self._is_all_open, self._toggled = not self._is_all_open, set()
        self._rearrange()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.scrollable_content_region.width != self._width:
            # Textual sends neither Show nor Resize if any widget's region was read between a change and its layout.
            self.call_later(self._rearrange)
        self._style = self.rich_style  # It is worked out anew from every ancestor, which is too slow for each line.
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        line, width = self.scroll_offset.y + y, self.scrollable_content_region.width
        at = bisect_right(self._tops, line) - 1
        if at >= len(self.blocks) or (drawn := self._drawn.get(self.blocks[at].key)) is None:
            return Strip.blank(width, self._style)
        strip = Strip(drawn.lines[line - self._tops[at]]).adjust_cell_length(width)
        if self.text_selection and (span := self.text_selection.get_span(line)):
            start, end = (strip.index_to_cell_position(index) if index >= 0 else width for index in span)
            strip = Strip.join([strip.crop(0, start), self._tinted(strip.crop(start, end)), strip.crop(end)])
        return self._marked(strip, at).apply_style(self._style).apply_offsets(0, line)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        lines = (line for block in self.blocks for line in self._drawn.get(block.key, _UNDRAWN).lines)
        return selection.extract("\n".join("".join(each.text for each in line).rstrip() for line in lines)), "\n"

    def selection_updated(self, selection: Selection | None) -> None:
        self.refresh()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if not self._is_arranging:
            self._is_at_end = self._follows and new_value >= self.max_scroll_y
            self._rearrange()

    def on_resize(self) -> None:
        self._rearrange()

    def on_show(self) -> None:
        self._rearrange()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (line := self.scroll_offset.y + offset.y) < self._tops[-1]:
            self._on_block_clicked(bisect_right(self._tops, line) - 1)

    def _on_block_clicked(self, at: int) -> None:
        if self.blocks[at].draw_open and not self.text_selection:
            self._toggled ^= {self.blocks[at].key}
            self._rearrange()

    def _marked(self, strip: Strip, at: int) -> Strip:
        return strip

    def _tinted(self, strip: Strip) -> Strip:
        tint = Style(reverse=True) if self.app.no_color else Style(bgcolor=RAISED)
        return Strip(Segment.apply_style(strip, post_style=tint), strip.cell_length)

    def _in_sight(self) -> list[tuple[Hashable, int]]:
        """Each block's key, and how many of its lines are above the window."""
        top = self.scroll_offset.y
        first, last = (bisect_right(self._tops, line) for line in (top, top + self.size.height))
        return [(self.blocks[at].key, top - self._tops[at]) for at in range(first - 1, min(last, len(self.blocks)))]

    def _rearrange(self) -> None:
        self._arrange(*next(((self._places[key], by) for key, by in self._in_sight()), (0, 0)))

    def _arrange(self, at: int, by: int) -> None:
        """Scrolls to `by` lines into the block `at`, and draws a screen's worth on each side of there."""
        if self._is_at_end:
            at, by = len(self.blocks), 0
        width, reach = self.scrollable_content_region.width, self.app.size.height
        self._width = width
        for side in (range(at - 1, -1, -1), range(at, len(self.blocks))) if width > 0 else ():
            wanted = 2 * reach + abs(by)
            for each in side:
                if (wanted := wanted - len(self._draw(self.blocks[each], width))) < 0:
                    break
        heights = (len(self._drawn.get(block.key, _UNDRAWN).lines) for block in self.blocks)
        self._tops = list(accumulate(heights, initial=0))
        self._is_arranging = True
        self.virtual_size = Size(0, self._tops[-1])
        self.scroll_target_y = self.scroll_y = self._tops[at] + by
        self._is_arranging = False
        self.refresh()
        for is_top, distance in ((True, self.scroll_y), (False, self.max_scroll_y - self.scroll_y)):
            if width > 0 and distance < reach:
                self.post_message(self.NearEdge(self, is_top))

    def _draw(self, block: Block, width: int) -> list[list[Segment]]:
        is_open = block.draw_open is not None and self._is_all_open != (block.key in self._toggled)
        stamp = block.value, width, is_open
        if (drawn := self._drawn.get(block.key, _UNDRAWN)).stamp != stamp:
            shown = (block.draw_open if is_open and block.draw_open else block.draw)(block.value)
            lines = _CONSOLE.render_lines(shown, _CONSOLE.options.update_width(width), pad=False)
            drawn = self._drawn[block.key] = _Drawing(stamp, [_harmless(line) for line in lines or [[]]])
        return drawn.lines


class Picker(Sheet):
    """A sheet with a cursor."""

    ALLOW_SELECT = False
    BINDINGS = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "page(-1000000)", show=False),
        Binding("end", "page(1000000)", show=False),
        Binding("enter", "pick", "Open"),
    ]

    class Moved(Message):
        """The cursor is on another block."""

    class Picked(Message):
        """With Enter or a click."""

    _cursor = 0
    _is_empty = True
    _points_elsewhere = False

    @property
    def chosen(self) -> Block | None:
        return None if self._is_empty else self.blocks[self._cursor]

    def show(self, blocks: Sequence[Block], if_none: str = "") -> None:
        key, self._is_empty = self.chosen and self.chosen.key, not blocks
        super().show(blocks or [remark(if_none)])
        self._cursor = max(0, min(self._places.get(key, self._cursor), len(blocks) - 1))
        if key != (self.chosen and self.chosen.key):
            self.post_message(self.Moved())

    def action_move(self, steps: int) -> None:
        if self.chosen:
            self._points_elsewhere = False
            self._cursor = at = max(0, min(self._cursor + steps, len(self.blocks) - 1))
            height = len(self._draw(self.blocks[at], max(1, self.scrollable_content_region.width)))
            room = self.size.height or height  # It has no size while it is hidden.
            self._arrange(at, max(min(0, self.scroll_offset.y - self._tops[at]), height - room))
            self.post_message(self.Moved())

    def start_at(self, at: int) -> None:
        """The cursor is there at once, so that the next key moves it from there. The scroll waits for a layout."""
        self._cursor = max(0, min(at, len(self.blocks) - 1))
        self.call_after_refresh(self._scroll_down_to_cursor)

    def point_at(self, key: Hashable) -> None:
        """Moves the cursor to that block. If there is none, the cursor is hidden until it moves or has the focus."""
        if (at := self._places.get(key)) is not None and at != self._cursor:
            self.action_move(at - self._cursor)
        self._points_elsewhere = at is None
        self.refresh()

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, len(self._in_sight()) - 2))

    def action_pick(self) -> None:
        if self.chosen:
            self.post_message(self.Picked())

    def _scroll_down_to_cursor(self) -> None:
        self.rewind()
        self.action_move(0)

    def _on_block_clicked(self, at: int) -> None:
        self.action_move(at - self._cursor)
        self.action_pick()

    def _marked(self, strip: Strip, at: int) -> Strip:
        shows_cursor = self.chosen and (self.has_focus or not self._points_elsewhere)
        return self._tinted(strip) if shows_cursor and at == self._cursor else strip


def _harmless(line: list[Segment]) -> list[Segment]:
    """All that is shown passes here, so no drawing can let an escape through."""
    return [Segment(printable(each.text), each.style) for each in line]
