"""The line that says which runs are listed: words to search for, and `name:value` for each other filter."""

from dataclasses import asdict, dataclass, replace
from typing import Self

from agentd.runtime.control import ops

_NAMED = "workflow", "status", "since", "until"
_STATUSES = None, "unsuccessful", "running", "waiting", "completed"
_RANGES = None, "1h", "24h", "7d", "30d"


@dataclass(frozen=True)
class Filters:
    """The filters of `run.page` and `run.retry`, as they are sent. The listener checks them."""

    workflow: str | None = None
    status: str | None = None
    since: str | None = None
    until: str | None = None
    search: str = ""

    @classmethod
    def read(cls, line: str) -> Self:
        named, words = dict[str, str](), []
        for word in line.split():
            name, _, value = word.partition(":")
            if name in _NAMED and value:
                named[name] = value
            else:
                words.append(word)
        return cls(**named, search=" ".join(words))

    @classmethod
    def of_link(cls, query: dict[str, str]) -> Self:
        return cls(**{name: value for name, value in query.items() if name in (*_NAMED, "search")})

    def __str__(self) -> str:
        named = (f"{name}:{value}" for name in _NAMED if (value := getattr(self, name)))
        return " ".join([*named, self.search]).strip()

    def with_next_status(self) -> Self:
        return replace(self, status=_after(self.status, _STATUSES))

    def with_next_range(self) -> Self:
        return replace(self, since=_after(self.since, _RANGES), until=None)

    def page(self, limit: int, cursor: str | None = None) -> ops.PageRuns:
        return ops.PageRuns(limit, cursor, **asdict(self))

    def retry(self) -> ops.RetryRuns:
        return ops.RetryRuns(**asdict(self))


def _after(value: str | None, values: tuple[str | None, ...]) -> str | None:
    return values[(values.index(value) + 1) % len(values)] if value in values else None
