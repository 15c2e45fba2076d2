import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.units import parse_duration, parse_size, show_duration, show_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("250ms", 0.25), ("30s", 30), ("5m", 300), ("1h30m", 5400), ("2d", 172800), ("90", 90), (1.5, 1.5)],
)
def test_durations_are_read_in_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "size"),
    [("512MB", 512_000_000), ("1.5GiB", 3 * 2**29), ("2G", 2 * 10**9), ("8.2 MB", 8_200_000), (100, 100)],
)
def test_sizes_are_read_in_bytes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("parse", [parse_duration, parse_size])
@pytest.mark.parametrize("text", ["", "-1", "1,5", "1h30", "nan", float("inf"), True, None, [1], "9" * 400])
def test_anything_else_is_refused(parse, text):
    with pytest.raises(ValueError, match="Write it like"):
        parse(text)


@given(st.integers(1, 10**8))
def test_a_shown_duration_reads_back(seconds):
    assert parse_duration(show_duration(seconds)) == seconds


PIECES = st.sampled_from(["0", "7", "9" * 15, ".", " ", "ms", "s", "m", "h", "d", "k", "i", "B", "-", "e", "٣", "\n"])


@given(st.lists(PIECES, max_size=6).map("".join) | st.floats() | st.integers() | st.booleans() | st.none())
def test_anything_is_an_amount_that_can_be_shown_or_a_clear_error(value):
    for parse, show in (parse_duration, show_duration), (parse_size, show_size):
        try:
            amount = parse(value)
        except ValueError as error:
            assert str(error).startswith(repr(value))
        else:
            assert amount >= 0 and show(amount)
