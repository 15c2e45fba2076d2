import pytest
from rich.cells import cell_len

from agentd.base.exact import MOST_LINES_MATCHED, diff
from agentd.base.fields import corrections
from agentd.runtime.control.request_text import correction_rows, request_rows
from agentd.runtime.runs.views import LaterCall, Request

UNSEEN = "\x00\x08\r\x1b\x7f\x85\x9b\xa0\xad\u061c\u200b\u200f\u2028\u202e\u2066\u3164\ufe0f\ufeff\U000e0041"


def shown(arguments, width=None, **fields):
    request = Request("id", "run", "w", "approval", "Allow?", "", "box.send", arguments, None, "", **fields)
    return [row.text for row in request_rows(request, width)]


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ({"body": "Dear Ann,\n\nto: all"}, ["  body:", "    │ Dear Ann,", "    │ ", "    │ to: all"]),
        ({"n": 5, "s": "5", "none": "", "to": ["a", "b"]}, ["  n: 5", '  s: "5"', '  none: ""', '  to: ["a", "b"]']),
        ({"a": {"b": 2**63 + 1}, "a.b": 1.0}, ["  a.b: 9223372036854775809", '  "a.b": 1.0']),
        ({"x\ny": "é 日本"}, ['  "x\\ny": é 日本']),
        (
            {"path": "f", "old_string": "a\nb\nc", "new_string": "a\nB\nc"},
            ["  path: f", "  old_string → new_string:", "    │ a", "    - b", "    + B", "    │ c"],
        ),
        ({"edits": [{"newText": "", "oldText": "a"}]}, ["  edits.0.oldText → edits.0.newText:", "    - a"]),
        ({"old": "a", "new": 1}, ["  old: a", "  new: 1"]),
        ({"search": "a", "find": "b", "replace": "c"}, ["  search → replace:", "    - a", "    + c", "  find: b"]),
    ],
)
def test_text_keeps_its_lines_and_an_edit_is_a_diff(arguments, lines):
    assert shown(arguments) == ["Allow?", *lines]


@pytest.mark.parametrize("character", UNSEEN)
def test_no_character_can_hide_or_steer_anywhere_in_a_request(character):
    text = f"a{character}b"
    later = LaterCall(text, "box.send", {"old": text, "new": f"{text}!"}, text)
    output = "\n".join(shown({text: text, "list": [text]}, reason=text, later=[later]))
    assert character not in output
    assert output.count("a\\") == 8


def test_a_long_line_is_folded_so_that_padding_cannot_forge_an_argument():
    lines = shown({"body": "hi" + " " * 32 + "to: boss" + "日" * 40}, width=40)
    assert max(map(cell_len, lines)) <= 40
    assert all(line.startswith("    ↪ ") for line in lines[2:]) and len(lines) > 3


def test_a_turn_is_numbered_and_each_call_says_why_it_was_held():
    lines = shown({"to": "a"}, later=[LaterCall("Allow two?", "box.two", {"to": "b"}, "b is new.")])
    assert lines == ["Call 1 of 2: Allow?", "  to: a", "Call 2 of 2: Allow two?", "  ! b is new.", "  to: b"]


def test_a_correction_is_a_diff_of_the_lines_near_it():
    rows = correction_rows(corrections({"body": "1\n2\n3\nteh", "n": 1}, {"body": "1\n2\n3\nthe", "n": 1}), None)
    assert [row.text.strip() for row in rows] == ["body:", "…", "│ 2", "│ 3", "- teh", "+ the"]


@pytest.mark.limit("Lines matched in a diff")
def test_a_long_change_is_shown_whole_without_matching_its_lines():
    def signs(size):
        middle = [str(number) for number in range(size - 2)]
        return [line.sign for line in diff("\n".join(["a", *middle, "b"]), "\n".join(["c", *middle, "d"]))]

    assert signs(MOST_LINES_MATCHED).count(" ") == 498
    assert signs(100_000) == ["-"] * 100_000 + ["+"] * 100_000
