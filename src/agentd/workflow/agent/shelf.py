"""Results too large for the model's context: it sees their ends, and can page through the rest."""

_NOTE_ROOM = 160


class Shelf:
    """Nothing that it hands out is over `limit` bytes."""

    def __init__(self, limit: int, can_page: bool) -> None:
        self._limit = limit
        self._room = limit - _NOTE_ROOM
        self._can_page = can_page
        self._results: dict[str, bytes] = {}

    def __bool__(self) -> bool:
        return bool(self._results)

    def fit(self, name: str, text: str) -> str:
        data = text.encode()
        if len(data) <= self._limit:
            return text
        head, tail = _boundary(data, self._room * 3 // 4), _boundary(data, len(data) - self._room // 4)
        note = f"{tail - head} of {len(data)} bytes left out."
        if self._can_page:
            self._results[name] = data
            note += f' To read on, call result_read with {{"id": "{name}", "offset": {head}}}.'
        return f"{data[:head].decode()}\n[{note}]\n{data[tail:].decode()}"

    def page(self, name: str, offset: int) -> str:
        """Raises `ValueError` if there is no such result or place in it."""
        if name not in self._results:
            raise ValueError(f"No result has the id {name!r}. The ids are: {', '.join(self._results)}.")
        data = self._results[name]
        if offset >= len(data):
            raise ValueError(f"The result has only {len(data)} bytes.")
        start, end = _boundary(data, offset), _boundary(data, offset + self._room)
        note = "End of the result." if end == len(data) else f'{len(data) - end} bytes more, from "offset": {end}.'
        return f"{data[start:end].decode()}\n[{note}]"


def _boundary(data: bytes, offset: int) -> int:
    """The start of the UTF-8 character at `offset`."""
    offset = min(offset, len(data))
    while offset < len(data) and data[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset
