"""Replies as Markdown and nothing more. HTML and images stay as they were written, and a link shows where it leads."""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown as rich
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.table import Table
from rich.theme import Theme

from agentd.base.text import printable
from agentd.ui.terminal.look import BLUE, FAINT, GREEN, MUTED, RED, SURFACE, VIOLET, YELLOW, plain

LONGEST = 100_000
_DEEPEST = 12
_PARSER = MarkdownIt("js-default")
_TOKEN_COLOURS = {
    "Comment": MUTED,
    "Keyword": VIOLET,
    **dict.fromkeys(("Name.Tag", "Name.Function", "Name.Class", "Name.Builtin"), BLUE),
    **dict.fromkeys(("Literal.String", "Generic.Inserted"), GREEN),
    "Literal.Number": YELLOW,
    "Generic.Deleted": RED,
}
_SYNTAX = ANSISyntaxTheme({tuple(kind.split(".")): Style(color=colour) for kind, colour in _TOKEN_COLOURS.items()})

STYLES = Theme(
    {
        **{f"markdown.h{level}": f"bold {BLUE}" if level < 3 else "bold" for level in range(1, 7)},
        **dict.fromkeys(("markdown.item.bullet", "markdown.item.number", "markdown.block_quote"), MUTED),
        **dict.fromkeys(("markdown.hr", "markdown.table.border"), FAINT),
        "markdown.code": VIOLET,
        "markdown.link": BLUE,
        "markdown.link_url": f"underline {MUTED}",
        "markdown.table.header": "bold",
    }
)


def markdown(text: str) -> RenderableType:
    """What is too long to parse quickly, or too deep to fit, is shown as it is."""
    if len(text) > LONGEST:
        return plain(text)
    tokens = _PARSER.parse(printable(text))
    if not tokens or any(token.level > _DEEPEST for token in tokens):
        return plain(text)
    for token in (each for each in tokens if each.children):
        token.children = list(_as_text(token.children or []))
    made = _Markdown("", hyperlinks=False)
    made.parsed = tokens
    return made


def code(text: str, language: str) -> Syntax:
    text = printable(text)
    lexer = language if len(text) <= LONGEST else "text"
    return Syntax(text, lexer, theme=_SYNTAX, background_color=SURFACE, word_wrap=True, padding=(0, 1))


def _as_text(tokens: list[Token]) -> Iterator[Token]:
    """An entity, such as `&#x202e;`, is a character only after parsing."""
    for token in tokens:
        if token.type == "image":
            yield Token("text", "", 0, content=printable(f"![{token.content}]({token.attrs['src']})"))
        elif token.type == "softbreak":
            yield Token("hardbreak", "br", 0)
        elif token.markup != "autolink":
            yield token.copy(content=printable(token.content))


class _Heading(rich.Heading):
    LEVEL_ALIGN = dict.fromkeys(rich.Heading.LEVEL_ALIGN, "left")


class _Code(rich.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield code(str(self.text).rstrip(), self.lexer_name)


class _Table(rich.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Markdown(rich.Markdown):
    elements = rich.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }
