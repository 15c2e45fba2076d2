import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.errors import ConfigError
from agentd.config.document import read_document
from agentd.config.origin import Origin
from agentd.config.parsing import MAX_KEY, parse_document
from tests.support.settings import problem, write
from tests.support.settings import scratch_folder as scratch_folder

scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text()
keys = st.text().filter(lambda key: len(json.dumps(key)) <= MAX_KEY)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4), max_leaves=10
)


def read(content, name="a.yaml"):
    return read_document(Path(write(name, content)))


@given(values, st.sampled_from([None, 2, "\t"]))
def test_json_reads_as_it_was_written(value, indent):
    assert parse_document(json.dumps({"a": value}, indent=indent), Origin()) == {"a": value}


@given(st.text("ab:-? \n\t[]{},&*!|>'\"%#<\\.0", max_size=25))
def test_any_text_is_read_or_refused_with_its_place(text):
    try:
        parse_document(text, Origin("a.yaml", 1))
    except ConfigError as error:
        assert str(error).startswith("a.yaml:")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("on", "on"),
        ("no", "no"),
        ("007", "007"),
        ("2026-01-01", "2026-01-01"),
        ("1:30", "1:30"),
        (".", "."),
        ("-.", "-."),
        (".e1", ".e1"),
        ("'5'", "5"),
        ("!!str 5", "5"),
        ("5", 5),
        ("0.5", 0.5),
        (".5", 0.5),
        ("1e3", 1000.0),
        ("True", True),
        ("~", None),
        ("{url: http://host}", {"url": "http://host"}),
    ],
)
def test_a_scalar_means_what_it_looks_like(written, value):
    assert read(f"on: {written}") == {"on": value}


@pytest.mark.parametrize(
    "content", [b"\xef\xbb\xbfa: |\r\n  caf\xc3\xa9\r\n", "---\na: |\n  café\n...\n", "a: |\n  café\n---\n"]
)
def test_a_byte_order_mark_line_endings_and_document_markers_change_nothing(content):
    assert read(content) == {"a": "café\n"}


def test_a_folded_block_is_its_lines_joined_by_spaces():
    assert read("a: >\n  one\n  two\n\n  three\n") == {"a": "one two\nthree\n"}


def test_json_may_have_comments_and_trailing_commas():
    table = read('{ // one\n/* two\n*/ "a": "https://x/*y*/",\n}', "a.json")
    assert (table, table.origins["a"].line) == ({"a": "https://x/*y*/"}, 3)


def test_json_text_may_hold_what_yaml_takes_for_a_line_break():
    value = {"a": "x \u2028 y\x85\x7f"}
    assert read(json.dumps(value, ensure_ascii=False), "a.json") == value


@pytest.mark.parametrize("value", ['[8080 "x"]', "NaN", "'x'"])
def test_broken_json_is_not_read_as_yaml_text(value):
    with pytest.raises(ConfigError, match=r"a\.json:2: is not valid JSON"):
        read(f'{{\n"a": {value}}}', "a.json")


def test_merged_keys_give_way_to_written_ones():
    assert read("a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}")["b"] == {"x": 1, "y": 3}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
REFUSALS = {
    "alias bomb": (BOMB, r":6: is too large"),
    "long text repeated": (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 600}]", ":2: is too large"),
    "deep brackets": ("a: " + "[" * 1_000_000, ":1: is nested more than 50"),
    "deep dashes": ("- " * 100_000, ":1: is nested more than 50"),
    "deep aliases": (
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
        "is nested more than 50",
    ),
    "long key": ("k" * 1025 + ": 1", ":1: .*A key can be at most 1,024"),
    "long second key": ("a: 1\n" + "k" * 1025 + ": 1", ":2: .*A key can be at most 1,024"),
    "long key in braces": (json.dumps({"k" * 1023: 1}), ":1: .*A key can be at most 1,024"),
    "alias of itself": ("a: &a [*a]", r":1: \*a names no earlier anchor"),
    "over 10 MiB": (b"#" * (10 * 2**20 + 1), ": is over the limit of 10 MiB"),
    "repeated key": ("a: 1\na: 2", r":2: the key 'a' is given twice \(first at a.yaml:1"),
    "second document": ("a: 1\n---\nb: 2", ":2: starts a second document"),
    "tag": ("a: !!python/name:os.getcwd", ":1: the tag .* is not supported"),
    "tab": ("a:\n\tb: 1", ":2: .*Indent with spaces"),
    "no-break space": ("a:\xa01\nb: 2", ":2: .*no-break space"),
    "curly quotes": ("a: 1\nb: “npx”", ":2: has curly quotes"),
    "bare reference": ("a: {{secret:KEY}}", ':1: .* in "quotes"'),
    "list": ("- a", ":1: must hold a mapping"),
    "latin-1": (b"a: 1\nb: caf\xe9", ":2: is not UTF-8"),
    "utf-16": ("a: 1".encode("utf-16-le"), ": .*Save it as UTF-8"),
    "control character": ("a: 1\nb: \x1b", ":2: holds the control character 0x1b"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_document_is_refused_with_its_line_and_cause(case):
    content, message = REFUSALS[case]
    with pytest.raises(ConfigError, match=f"^a.yaml.*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("path", "message"), [("gone.yaml", "No such file"), (".", "Is a directory"), ("/dev/zero", "over the limit")]
)
def test_what_is_not_a_config_file_is_refused(path, message):
    assert message in problem("-c", path)
