"""The tests of significance, against values that can be worked out by hand."""

import pytest

from agentd.app.cases.noise import p_of_amounts, p_of_passes


@pytest.mark.parametrize(
    ("cases", "p"),
    [
        ([([1, 1, 1, 1], [0, 0, 0, 0])], 2 / 70),  # Fisher's tea tasting.
        ([([1, 1, 1, 0], [1, 0, 0, 0])], 34 / 70),
        ([([1], [0])] * 6 + [([1], [1])] * 50, 2 / 2**6),  # The sign test, in which ties do not count.
        ([([1, 1], [0, 0]), ([0, 0], [1, 1])], 1),
    ],
)
def test_the_chance_of_a_lead_in_passes_is_exact(cases, p):
    assert p_of_passes(cases) == pytest.approx(p)


def test_amounts_are_compared_within_each_case():
    assert p_of_amounts([([size + 1], [size]) for size in range(0, 10_000, 1000)]) < 0.01
    assert p_of_amounts([([1, 5, 9], [2, 4, 8])]) > 0.5
