"""Provenance: whether data has been touched by untrusted text, and where each address in it came from.

These records are stored in journals and in memory: never rename a field.
"""

from typing import Protocol

from agentd.base.addresses import Address
from agentd.base.values import Value


class Sighting(Value, frozen=True):
    """What a run has seen of one address."""

    first_seen: str = ""
    """Where, in words for a person. It is empty if only a model has written the address."""
    is_known: bool = False
    """It has a known origin: trusted text, a whole field of a result, or an approval."""
    is_link: bool = False
    """It is a URL that was read exactly so, and may be followed."""
    is_given: bool = False
    """It is a whole field of a payload, which the operator's own steps may pass on."""
    was_sent: bool = False
    """It was passed to a tool while it was unknown, so a result that holds it may be an echo."""


class Provenance(Value, frozen=True):
    """The label on data that passes from one run to another, directly or through memory."""

    taint: str = ""
    """The first untrusted text that its run had read, in words for a person. It is empty if there was none."""
    addresses: dict[str, Sighting] = {}
    """What that run had seen of the addresses in the data, by their keys."""
    by_model: bool = False
    """A tainted model may have written the data."""
    is_trusted: bool = False
    """The data is a person's own words, so every address in it is known."""
    root: str = ""
    """The run whose model began this work, and whose `max_calls` it shares."""


TRUSTED = Provenance(is_trusted=True)


class Caller(Protocol):
    """The agent or step that makes a call, as `authorize` sees it."""

    @property
    def taint(self) -> str:
        """The first untrusted text that can have reached it, or nothing."""

    @property
    def has_model_text(self) -> bool:
        """Whether a tainted model may have written any of its run's data."""

    def sighting(self, address: Address) -> Sighting: ...

    def is_from_model(self, address: Address) -> bool:
        """Whether a tainted model can have written the address."""


class Stranger:
    """A `Caller` of which nothing is known, so that the worst is assumed."""

    taint = "text from outside"
    has_model_text = True

    def sighting(self, address: Address) -> Sighting:
        return Sighting()

    def is_from_model(self, address: Address) -> bool:
        return True


STRANGER = Stranger()
