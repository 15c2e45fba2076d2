import pytest

from agentd.workflow.agent.repetition import Repetition


def counts(turns):
    repetition = Repetition()
    return [repetition.count(turn) for turn in turns]


@pytest.mark.parametrize("cycle", ["a", "ab", "aab", "abcd"])
def test_a_cycle_reaches_six_only_as_its_sixth_round_ends(cycle):
    *before, last = counts("xyz" + cycle * 6)
    assert max(before) == 5 and last == 6


def test_a_change_starts_the_count_again():
    assert counts("aaaaabaa") == [1, 2, 3, 4, 5, 1, 1, 2]


def test_a_call_that_recurs_between_new_ones_is_not_a_cycle():
    assert set(counts("abacadaeafagah")) == {1}
