"""Lives one seed's life whole, and then again from just before and just after each of its writes."""

from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

from agentd.app.simulator.life import begin_life
from agentd.workflow import computing
from tests.simulation.audit import assert_same_ends, audit
from tests.simulation.generator import generate
from tests.simulation.outside import SeededOutside
from tests.support.world import checked_settings, now

_DOWNTIME = 7200
"""Longer than every timer, and than a run's deadline."""


@contextmanager
def seeded(seed):
    ids = (f"run{number:06}" for number in count())
    stride = (2, 5, 500, 500)[seed % 4]  # A short one puts writes in the middle of what is usually one advance.
    reads_much = (lambda *_: True) if seed % 3 == 2 else computing.reads_much  # Then a data step is work too.
    with (
        patch("agentd.runtime.runs.manager.new_run_id", ids.__next__),
        patch("agentd.workflow.execution.STRIDE", stride),
        patch("agentd.workflow.computing.reads_much", reads_much),
    ):
        yield


async def lived(beginning, **how):
    async with beginning as life:
        await life.live()
        return await audit(life, **how)


def simulate(seed):
    """Raises `AssertionError`, or returns how many crashes were survived."""
    settings, points = checked_settings(**generate(seed)), []
    with seeded(seed):
        expected = now(lived(begin_life(SeededOutside(seed, settings), crash_points=points)))
        crashes = [(point, 0) for point in points] + [(point, _DOWNTIME) for point in points[::5]]
        for point, downtime in crashes:
            try:
                found = now(lived(point.restart(downtime)))
                # Downtime fires timers, and a restart may give a lone slot to another run: both change what happens.
                if not (downtime or found.has_lasting_doubt or settings.limits.max_runs == 1):
                    assert_same_ends(found, expected)
            except Exception as error:
                error.add_note(f"After a crash {point.moment}, and {downtime}s down.")
                raise
    return len(crashes)
