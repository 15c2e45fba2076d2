"""A value as a series of small pieces, so that a large one crosses a pipe with no long stretch at either end."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from agentd.base.collector import exempt
from agentd.base.large import weight
from agentd.base.values import Json

PIECE = 2**17
"""The most that a piece weighs."""
_MORE, _OPEN, _CLOSE = b"+", b">", b"<"
"""A piece adds to the open list, map or text; or opens the last item of that, which was sent empty; or closes it."""

Container = list[Json] | dict[str, Json]


def split(container: Container) -> Iterator[bytes]:
    """The pieces of what a list or a map holds."""
    items, count = iter(container.items() if isinstance(container, dict) else container), 16
    ahead: list[Json] = []
    while ahead := ahead + list(islice(items, max(0, count - len(ahead)))):
        batch = ahead[:count]
        if (heft := weight(batch, PIECE)) > PIECE and len(batch) > 1:
            count = len(batch) // 2
            continue
        del ahead[:count]
        if heft > PIECE:
            yield from _split_item(batch[0], isinstance(container, dict))
        else:
            yield _more(dict(batch) if isinstance(container, dict) else batch)
            count = max(1, len(batch) * PIECE * 3 // 4 // heft)


def _split_item(item: Json, is_pair: bool) -> Iterator[bytes]:
    key, value = item if is_pair else (None, item)
    kind = next((each for each in (str, dict, list) if isinstance(value, each)), None)
    first: Json = kind() if kind else value  # It is not divided if only its key is long.
    yield _more({key: first} if is_pair else [first])
    if kind:
        yield _OPEN
        if isinstance(value, str):
            yield from (_more([value[at : at + PIECE]]) for at in range(0, len(value), PIECE))
        else:
            yield from split(value)
        yield _CLOSE


def _more(items: Json) -> bytes:
    return _MORE + msgspec.json.encode(items)


class Joiner:
    """Puts the pieces of a list together again, in `items`."""

    def __init__(self) -> None:
        self.items: list[Json] = []
        self._open: list[Container] = [self.items]

    def add(self, piece: bytes) -> None:
        top = self._open[-1]
        if piece == _OPEN:
            last = top[_last_place(top)]
            self._open.append([] if isinstance(last, str) else last)
        elif piece == _CLOSE:
            self._open.pop()
            if isinstance((holder := self._open[-1])[place := _last_place(holder)], str):
                holder[place] = "".join(top)
        elif isinstance(top, dict):
            top.update(_items_in(piece))
        else:
            top.extend(_items_in(piece))


def _items_in(piece: bytes) -> Json:
    return exempt(msgspec.json.decode(piece[1:]), len(piece))


def _last_place(container: Container) -> Json:
    return next(reversed(container)) if isinstance(container, dict) else -1
