import html
import json
import re
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.effects import Sleep
from agentd.base.events import Resolved
from agentd.base.messages import Attachment
from agentd.base.outcomes import Catalogue, Decision, Tool, ToolOutput
from agentd.base.redaction import Redactor, StreamRedactor

SECRET = "pa\"ss/wörd <1&2> 😀's"


def in_json(text):
    return json.dumps(text)[1:-1].replace("/", "\\/")


def all_in_codes(text):
    return "".join(f"\\u{unit:04X}" for unit in memoryview(text.encode("utf-16-le")).cast("H"))


ECHOES = {
    "plain": SECRET,
    "python's json": json.dumps(SECRET)[1:-1],
    "php's json": in_json(SECRET),
    "go's json": json.dumps(SECRET, ensure_ascii=False)[1:-1].replace("<", "\\u003c").replace("&", "\\u0026"),
    "every character as a code": all_in_codes(SECRET),
    "json three deep": in_json(in_json(in_json(SECRET))),
    "python's repr": ascii(SECRET)[1:-1],
    "a path": quote(SECRET),
    "a query": quote(SECRET, safe=""),
    "lower-case hex": re.sub("%..", lambda match: match[0].lower(), quote(SECRET, safe="")),
    "a form": quote_plus(SECRET),
    "a url in a url": quote(quote(SECRET, safe="")),
    "a url in json": in_json(quote(SECRET)),
    "json in a url": quote(in_json(SECRET), safe=""),
    "html": html.escape(SECRET),
    "csv": SECRET.replace('"', '""'),
    "yaml in single quotes": SECRET.replace("'", "''"),
}


@pytest.mark.parametrize("echo", ECHOES.values(), ids=ECHOES)
def test_a_secret_is_found_however_it_is_echoed(echo):
    redactor = Redactor([("KEY", SECRET)])
    assert redactor.with_stars({echo: [f"<{echo}>", 1, True]}) == {"***": ["<***>", 1, True]}
    assert redactor.marker_in(redactor.with_markers(echo)) == "[redacted:KEY]"


@pytest.mark.limit("Levels of escaping through which a secret is found")
def test_a_secret_that_is_escaped_more_deeply_is_found_once_it_is_decoded():
    redactor, deep = Redactor([("KEY", "ab/cd+ef12345")]), in_json(in_json(in_json(in_json("ab/cd+ef12345"))))
    assert (redactor.with_markers(deep), redactor.with_markers(json.loads(f'"{deep}"'))) == (deep, "[redacted:KEY]")


def test_a_value_under_eight_characters_is_not_searched_for():
    assert Redactor([("A", "1234567"), ("B", "87654321")]).with_stars(["1234567", 87654321]) == ["1234567", "***"]


def test_a_secret_that_holds_another_goes_whole():
    assert Redactor([("A", "abcdefgh"), ("B", "abcdefgh-tail")]).with_markers("abcdefgh-tail") == "[redacted:B]"


def test_an_image_is_left_whole():
    output = ToolOutput("AAAAAAAA", attachments=(Attachment("image/png", "iVBORAAAAAAAAw=="),))
    assert Redactor([("KEY", "AAAAAAAA")]).with_markers(output) == ToolOutput(
        "[redacted:KEY]", attachments=output.attachments
    )


def test_only_the_latest_values_of_a_rotating_secret_are_kept():
    redactor = Redactor([("KEY", "a-fixed-secret")])
    for number in range(100):
        redactor.rotate("token", f"token-{number:03}")
    marked = redactor.with_markers("a-fixed-secret token-083 token-084 token-099")
    assert marked == "[redacted:KEY] token-083 [redacted:token] [redacted:token]"


AROUND = st.text('\\/"%&ua0é\n')


@given(st.text('ab/+"\\%&41né😀', min_size=8, max_size=12), AROUND, AROUND, st.randoms())
def test_no_spelling_in_json_parses_to_the_secret(core, before, after, random):
    secret = f"Z{core}Y"
    spelt = "".join(random.choice([in_json, all_in_codes])(character) for character in before + secret + after)
    [marked] = Redactor([("KEY", secret)]).with_markers([f'"{spelt}"'])
    assert "Z" not in marked.replace("\\u005A", "Z")
    assert "[redacted:KEY]" in marked


def test_the_json_around_a_secret_is_left_as_it_was():
    text = r'{"a": "\/\u00e9 100%ab\/cd+ef12345\n", "b": "\u0061b/cd+ef12345\\"}'
    marked = Redactor([("KEY", "ab/cd+ef12345")]).with_markers(text)
    assert marked == r'{"a": "\/\u00e9 100%[redacted:KEY]\n", "b": "[redacted:KEY]\\"}'


def shown_of(pieces, redactor):
    """What is let out of a text that arrives in these pieces, and what only at its end."""
    stream = StreamRedactor(redactor)
    return "".join(map(stream.add, pieces)), stream.flush()


@pytest.mark.parametrize("echo", ECHOES.values(), ids=ECHOES)
def test_no_part_of_a_secret_is_let_out_while_it_arrives(echo):
    shown = shown_of(f"It is {echo}!" + " So" * 6, Redactor([("KEY", SECRET)]))
    assert shown == ("It is [redacted:KEY]! So ", "So So So So So")


@given(st.lists(st.text("ab %20\\né\n", min_size=8, max_size=14), min_size=1, max_size=3), st.data())
def test_a_text_is_redacted_the_same_however_it_is_cut_into_pieces(secrets, data):
    redactor = Redactor((f"K{number}", secret) for number, secret in enumerate(secrets))
    echoes = [spell(secret) for secret in secrets for spell in (str, quote, in_json)]
    text = "".join(data.draw(st.lists(st.sampled_from([*echoes, " ", "a", " x y z "]), min_size=1, max_size=8)))
    size = data.draw(st.integers(1, 9))
    shown, held = shown_of((text[at : at + size] for at in range(0, len(text), size)), redactor)
    assert shown + held == redactor.with_markers(text)


@pytest.mark.parametrize("secret", ["sk-live-0123456789", "correct horse battery", "пароль-от-базы"])
def test_what_is_held_back_does_not_tell_a_right_guess_at_a_secret_from_a_wrong_one(secret):
    right, wrong = Redactor([("KEY", secret)]), Redactor([("KEY", secret[::-1])])
    guesses = ["one two three " * 5 + secret[:size] for size in range(len(secret))]
    assert [shown_of(guess, right) for guess in guesses] == [shown_of(guess, wrong) for guess in guesses]


@pytest.mark.parametrize(
    ("secrets", "text", "held"),
    [
        ([], "Once upon a ti", ""),
        (["12345678"], "Once upon a ti", "ti"),
        (["12345678"], "Once upon a ", ""),
        (["Bearer 12345678"], "Once upon a ti", "a ti"),
        (["12345678"], "むかしむかし", ""),
    ],
    ids=["no secret", "a word", "a space", "a secret of two words", "a script with no spaces"],
)
def test_as_many_words_are_held_back_as_a_secret_has(secrets, text, held):
    assert shown_of(text, Redactor(("KEY", each) for each in secrets))[1] == held


def test_secrets_that_overlap_leave_no_part_of_either():
    assert Redactor([("A", "abcdefgh"), ("B", "efghijkl")]).with_stars("<abcdefghijkl>") == "<***>"


def test_a_secret_that_is_a_word_in_its_own_marker_is_marked_once():
    redactor = Redactor([("db-password", "password")])
    assert redactor.with_markers(redactor.with_markers("a password")) == "a [redacted:db-password]"


def test_a_marker_is_found_in_a_url():
    assert Redactor([("KEY", SECRET)]).marker_in(quote("/x/[redacted:KEY]")) == "[redacted:KEY]"


@pytest.mark.parametrize(
    ("secret", "record"),
    [
        ("postgres", Resolved("postgres_dump/call", ToolOutput("ok"))),
        ("postgres", Catalogue((Tool("postgres", "postgres_query", "", {}),), instructions={"postgres": "Ask."})),
        ("approved", Decision("approved")),
        ("12345678", Sleep(1712345678.0)),
    ],
)
def test_what_a_record_is_routed_by_is_left_whole(secret, record):
    assert Redactor([("KEY", secret)]).with_markers(record) == record


def test_what_is_not_json_is_searched_too():
    odd = object()
    assert Redactor([("KEY", "12345678")]).with_stars([odd, "\ud83d12345678", 12345678.0]) == [
        odd,
        "\ud83d***",
        "***.0",
    ]


@pytest.mark.limit
@pytest.mark.parametrize("unit", ["\\", "%25", "&amp;", "\\u005c", "aaaaaaa", "[redacted:"])
def test_a_long_run_of_escapes_or_near_misses_is_got_through(unit):
    redactor, text = Redactor([("KEY", "a" * 40 + "/b")]), unit * (300_000 // len(unit))
    assert redactor.with_stars(f"{text} {'a' * 40}\\/b") == f"{text} ***"
    assert redactor.marker_in(text) is None
