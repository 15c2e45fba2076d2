"""The proof that an effect may be carried out. Whatever sends an effect takes this in its place."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from agentd.base.effects import Inline, Work

E_co = TypeVar("E_co", bound=Work | Inline, covariant=True)


class Authorized(ABC, Generic[E_co]):
    """An effect that has passed every check. The class is abstract, so that only `authorize` can give one."""

    @property
    @abstractmethod
    def effect(self) -> E_co: ...

    @property
    def counters(self) -> tuple[str, ...]:
        """Those of the rules with a `max_calls` that it counts towards."""
        return ()
