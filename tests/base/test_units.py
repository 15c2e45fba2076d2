import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.units import parse_duration, parse_size, show_duration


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
