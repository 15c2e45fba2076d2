"""Standing work that only one process may do at a time, such as keeping a subscription."""

from collections.abc import Callable, Iterable


class Duties:
    """Says which duties are this process's. One that works alone has them all, and a fleet shares them out."""

    def offer(self, names: Callable[[], Iterable[str]]) -> None:
        """`names` gives the duties that there are now. It is asked in each pass of the loop, so it must be quick."""

    def is_ours(self, name: str) -> bool:
        """It can change in any pass. Within a change that was submitted to the inbox, it is sure."""
        return True
