"""A few seeds for every run of the suite. `python -m tests.simulation` tries more."""

import pytest

from tests.simulation.crashes import simulate
from tests.simulation.faults import simulate_faults

pytestmark = pytest.mark.timeout(600)
SEEDS = [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in (*range(3, 24), 27, 30))]
"""The last two have the variants that the others lack."""


@pytest.mark.parametrize("seed", SEEDS)
def test_a_crash_at_any_write_changes_no_outcome_repeats_no_effect_and_loses_nothing(seed):
    assert simulate(seed) > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_at_any_effect_is_waited_out_or_retried_with_the_same_outcome_and_no_change_made_twice(seed):
    simulate_faults(seed)
