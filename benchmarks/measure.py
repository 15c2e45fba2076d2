"""What a figure is, how it is sampled, and when its target is missed."""

import statistics
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.contestants import AGENTD, Contestant


@dataclass(frozen=True)
class Figure:
    """A cost, so lower is better, unless it `is_gain`."""

    name: str
    title: str
    unit: str
    sample: Callable[[Contestant], float]
    """Takes one measurement, and raises `BenchmarkError` if the contestant did not do the work."""
    peers: tuple[Contestant, ...]
    target: float | None
    """The most that agentd may cost, as a multiple of the best peer, or in its own unit if there is none."""
    rounds: int = 5
    is_gain: bool = False
    """If so, `target` is the least that agentd must reach."""


@dataclass(frozen=True)
class Result:
    figure: Figure
    medians: Mapping[Contestant, float]

    @property
    def ratio(self) -> float | None:
        if AGENTD not in self.medians or not self.figure.peers:
            return None
        return self.medians[AGENTD] / min(self.medians[peer] for peer in self.figure.peers)

    @property
    def missed(self) -> bool:
        cost = self.ratio or self.medians.get(AGENTD)
        if cost is None or (target := self.figure.target) is None:
            return False
        return cost < target if self.figure.is_gain else cost > target


def measure(figure: Figure, contestants: Sequence[Contestant], rounds: int) -> Result:
    """Sample the contestants in turn, rotating who goes first, so that drift in load falls on all alike."""
    samples: dict[Contestant, list[float]] = {contestant: [] for contestant in contestants}
    order = deque(contestants)
    for number in range(1, rounds + 1):
        for contestant in order:
            samples[contestant].append(figure.sample(contestant))
        order.rotate()
        latest = ", ".join(f"{contestant.name} {values[-1]:.3g}" for contestant, values in samples.items())
        print(f"{figure.name} {number}/{rounds} ({figure.unit}): {latest}", file=sys.stderr)
    return Result(figure, {contestant: statistics.median(values) for contestant, values in samples.items()})
