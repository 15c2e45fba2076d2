from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given

from agentd.base.large import LARGE, is_large, weight
from agentd.base.pieces import PIECE, Joiner, split
from tests.support import fuzzing

ROWS = [{"id": n, "tags": ["a", None, 1.5, 2**70]} for n in range(5000)]
TEXT = 'é"\\😀\n' * PIECE


@pytest.mark.parametrize(
    "value",
    [
        None,
        "",
        [],
        {},
        ROWS,
        TEXT,
        [1, TEXT, "", TEXT, {}],
        {"a": {"b": [ROWS, TEXT]}, "c": 1},
        {str(n): n for n in range(20_000)},
    ],
    ids=range(9),
)
def test_a_value_comes_through_whole_in_small_pieces(value):
    joiner = Joiner()
    for piece in split([value]):
        assert len(piece) < 4 * PIECE
        joiner.add(piece)
    assert msgspec.json.encode(joiner.items) == msgspec.json.encode([value])


def test_a_large_value_is_told_without_being_walked():
    class Unwalkable(list):
        def __iter__(self):
            raise AssertionError("it was walked")

    assert is_large({"rows": Unwalkable([0] * LARGE)})
    assert weight({"rows": [0] * 100}, LARGE) < LARGE


@given(fuzzing.values(keys=("a", "b", "k" * 100), words=['é"\\😀' * 40]))
def test_any_value_comes_through_whole(value):
    joiner = Joiner()
    with patch("agentd.base.pieces.PIECE", 64):
        for piece in split([value]):
            joiner.add(piece)
    assert joiner.items == [value]
