"""Regular expressions that are compiled at their first use. A long one takes milliseconds, which every start pays."""

import re
from typing import cast


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Use it through its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[str], _LazyPattern(source, flags))


class _LazyPattern:
    def __init__(self, source: str, flags: int) -> None:
        self._source = source
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        """Each method is kept once it has been asked for, so later calls cost no more than a compiled pattern's."""
        setattr(self, name, found := getattr(re.compile(self._source, self._flags), name))
        return found
