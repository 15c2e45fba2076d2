import pytest
from rich.console import Console

from agentd.ui.terminal.markdown import LONGEST, STYLES, markdown


def shown(text, width=60):
    lines = Console(width=width, theme=STYLES).render_lines(markdown(text))
    assert not any(each.style and each.style.link for line in lines for each in line)
    return "\n".join("".join(each.text for each in line).strip() for line in lines).strip()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# A\n**b** `c`\nd", "A\n\nb c\nd"),
        ("[here](https://a.example) <https://b.example>", "here (https://a.example) https://b.example"),
        ("<script>x</script>\n<!-- unseen -->", "<script>x</script>\n<!-- unseen -->"),
        ("[![i](https://a.example/i)](file:///x)", "[![i](https://a.example/i)](file:///x)"),
        ("a&#x202e;b&#13;c", "a\\u202eb\\rc"),
        ("```[/]\n\x1b[31m[b]\n```", "\\x1b[31m[b]"),
        ("[unused]: https://a.example", "[unused]: https://a.example"),
    ],
)
def test_markdown_is_rendered_and_all_else_is_text(text, expected):
    assert shown(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "> " * 150 + "needle",
        "- " * 40 + "needle",
        "*a* " * (LONGEST // 4) + "needle",
        "|a|b|\n|-|-|\n|" + "x" * 200 + "|needle|",
        "|a" * 40 + "|\n" + "|-" * 40 + "|\n" + "|needle" * 40 + "|",
    ],
    ids=["quotes", "lists", "long", "cell", "columns"],
)
def test_nothing_is_lost_of_what_does_not_fit(text):
    assert "needle" in shown(text).replace("\n", "")
