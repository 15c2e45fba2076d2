"""A few seeds for every run of the suite. `python -m tests.simulation` tries more."""

import pytest

from tests.simulation.simulator import simulate


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 24))])
def test_a_crash_at_any_write_changes_no_outcome_repeats_no_effect_and_loses_nothing(seed):
    assert simulate(seed) > 0
