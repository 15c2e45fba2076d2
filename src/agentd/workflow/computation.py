"""A pure function of a run's data, which the runtime may work out in another process."""

from collections.abc import Callable
from typing import NamedTuple

from agentd.base.values import Json


class Computation(NamedTuple):
    """The function must be one that `pickle` can name: a module's own, or a method of a step or a template."""

    function: Callable[[Json], Json]
    argument: Json
