"""Whether a difference between two configs is more than chance would give.

Both tests ask how often the difference would be as large if, within each case, the trials were dealt to the two
configs at random. So a hard case is only ever compared with itself. Both sides must have as many trials of it.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from math import comb

SIGNIFICANT = 0.05
_SHUFFLES = 2000

Pair = tuple[Sequence[float], Sequence[float]]
"""One case's trials, under each config."""


def p_of_passes(cases: Sequence[Pair]) -> float:
    """The exact, two-sided Cochran-Mantel-Haenszel test, on trials that are 1 or 0. For one case it is Fisher's."""
    chances, observed = {0: 1.0}, 0
    for ours, theirs in cases:
        size, passes = len(ours), int(sum(ours) + sum(theirs))
        observed += int(sum(ours) - sum(theirs))
        widened = defaultdict[int, float](float)
        for won in range(max(0, passes - size), min(size, passes) + 1):
            chance = comb(size, won) * comb(size, passes - won) / comb(2 * size, passes)
            for lead, before in chances.items():
                widened[lead + 2 * won - passes] += before * chance
        chances = widened
    return min(1.0, sum(chance for lead, chance in chances.items() if abs(lead) >= abs(observed)))


def p_of_amounts(cases: Sequence[Pair]) -> float:
    """A two-sided permutation test on the totals. Its shuffles are seeded, so the same trials give the same answer."""
    observed = abs(sum(sum(ours) - sum(theirs) for ours, theirs in cases))
    pools = [[*ours, *theirs] for ours, theirs in cases]
    total, dice = sum(map(sum, pools)), random.Random(0)
    leads = (2 * sum(sum(dice.sample(pool, len(pool) // 2)) for pool in pools) - total for _ in range(_SHUFFLES))
    return (1 + sum(abs(lead) >= observed - 1e-9 * total for lead in leads)) / (1 + _SHUFFLES)
