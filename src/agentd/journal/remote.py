"""The `mcp` store, on a server that offers only `state.put`, `state.get`, `state.list` and `state.delete`.

Such a server has no transactions, so a write is one `put` to the key `log`, which holds the recent changes.
Once it is large, they are moved to keys of their own. Each `put` there takes the very next `seq`, so it
succeeds only for a writer that has seen the one before. That is how a newer supervisor fences an older.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from agentd.base.values import Json, Value
from agentd.journal.store import FORMAT, Changes, StoreUnavailable, StoreUnusable, check_format

T = TypeVar("T")
Call = Callable[[str, dict[str, Json]], Awaitable[Json]]
"""Calls one of the server's tools. Raises `StoreUnavailable`."""

TOOLS = "state.put", "state.get", "state.list", "state.delete"
_LONGEST_LOG = 32 * 2**10
_PART = 2**18
"""A longer value is stored in parts, since servers cap a request at a few megabytes."""
_AT_ONCE = 16
_TAKEOVER_ATTEMPTS = 50


class _Versioned(Value, frozen=True):
    format: int


class _Log(_Versioned, frozen=True):
    writer: str = ""
    seq: int = 0
    changes: dict[str, str | None] = {}


class McpStore:
    def __init__(self, call: Call, name: str) -> None:
        self._call = call
        self._root = f"agentd/{name}/"
        self._writer = secrets.token_hex(8)
        self._seq = 0
        self._recent: dict[str, str | None] = {}

    async def open(self) -> None:
        """Takes the store over from any other supervisor."""
        for _ in range(_TAKEOVER_ATTEMPTS):
            log = await self._read_log()
            self._seq = log.seq
            if await self._write_log(log.changes):
                return
        raise StoreUnavailable(f"cannot take over {self._root}log: the state server keeps refusing its next seq")

    async def peek(self) -> None:
        """Lets it be read as it is now, without taking it over."""
        self._recent = (await self._read_log()).changes

    async def confirm(self) -> None:
        """Raises `StoreUnusable` if it has been taken over, as the next write would."""
        if (await self._read_log()).writer != self._writer:
            raise self._taken_over()

    async def get(self, key: str) -> str | None:
        return self._recent[key] if key in self._recent else await self._get(f"data/{key}")

    async def keys(self, prefix: str, limit: int | None = None) -> list[str]:
        recent = {key: value for key, value in self._recent.items() if key.startswith(prefix)}
        moved = (key.removeprefix("data/") for key in await self._list(f"data/{prefix}"))
        return sorted(key for key in {*moved, *recent} if recent.get(key, "") is not None)[:limit]

    async def scan(self, prefix: str) -> dict[str, str]:
        values = await _each(self.get, keys := await self.keys(prefix))
        return {key: value for key, value in zip(keys, values, strict=True) if value is not None}

    async def write(self, changes: Changes) -> None:
        if not await self._write_log(self._recent | dict(changes)):
            raise self._taken_over()
        if sum(len(key) + len(value or "") for key, value in self._recent.items()) > _LONGEST_LOG:
            with suppress(StoreUnavailable):  # The write is safe in the log, and the next will try again.
                await self._move_out()

    def _taken_over(self) -> StoreUnusable:
        return StoreUnusable(f"a newer supervisor has taken over the store {self._root}, so this one stops")

    async def _read_log(self) -> _Log:
        if (text := await self._get("log")) is None:
            return _Log(FORMAT)
        try:
            check_format(msgspec.json.decode(text, type=_Versioned).format, f"{self._root}log")
            return msgspec.json.decode(text, type=_Log)
        except msgspec.DecodeError as error:
            raise StoreUnusable(f"{self._root}log is damaged ({error}).") from None

    async def _write_log(self, changes: dict[str, str | None]) -> bool:
        log = _Log(FORMAT, self._writer, self._seq + 1, changes)
        # A refusal may be of our own write, sent again because its answer was lost.
        if not await self._put("log", msgspec.json.encode(log).decode(), log.seq) and await self._read_log() != log:
            return False
        self._seq, self._recent = log.seq, changes
        return True

    async def _move_out(self) -> None:
        async def move(key: str) -> None:
            if (value := self._recent[key]) is None:
                await self._delete(f"data/{key}")
            else:
                await self._put(f"data/{key}", value, self._seq)

        await _each(move, self._recent)
        replaced = {"log", *(f"data/{key}" for key in self._recent)}
        parts = ((part, *part.split("/", 2)[1:]) for part in await self._list("parts/"))
        await _each(
            self._delete,
            [part for part, tag, key in parts if key in replaced and int(tag.partition(".")[0]) < self._seq],
        )
        self._recent = {}

    async def _get(self, key: str, torn: Json = None) -> str | None:
        """Parts that have gone are no damage if the value was replaced while they were read."""
        match (await self._ask("state.get", key=key)).get("state"):
            case None:
                return None
            case {"text": str(text)}:
                return text
            case {"parts": list(parts)} if parts != torn:
                texts = await _each(self._get, parts)
                return await self._get(key, torn=parts) if None in texts else "".join(map(str, texts))
        raise StoreUnusable(f"{self._root}{key} is damaged, or was not written by agentd.")

    async def _put(self, key: str, text: str, seq: int, writer: str = "") -> bool:
        state: Json = {"text": text}
        if len(text) > _PART:
            parts = {f"parts/{seq}.{writer or self._writer}.{at}/{key}": at for at in range(0, len(text), _PART)}
            await _each(lambda part: self._put(part, text[parts[part] : parts[part] + _PART], seq), parts)
            state = {"parts": list(parts)}
        return (await self._ask("state.put", key=key, seq=seq, state=state)).get("ok") is True

    async def _list(self, prefix: str) -> list[str]:
        keys = (await self._ask("state.list", prefix=prefix)).get("keys")
        if not isinstance(keys, list):
            raise StoreUnusable("the state server's state.list must answer with {keys}.")
        return [key.removeprefix(self._root) for key in keys if key.startswith(self._root + prefix)]

    async def _delete(self, key: str) -> None:
        await self._call("state.delete", {"key": self._root + key})

    async def _ask(self, tool: str, **arguments: Json) -> dict[str, Json]:
        rooted = {name: self._root + arguments[name] for name in ("key", "prefix") if name in arguments}
        if not isinstance(answer := await self._call(tool, arguments | rooted), dict):
            raise StoreUnusable(f"the state server's {tool} must answer with a JSON object.")
        return answer


class Taken(Exception):
    """The key already has another value."""


class WriteOnce(McpStore):
    """For keys that any replica of a fleet may write, but only once. It is never opened, and so fences nobody."""

    async def write(self, changes: Changes) -> None:
        """Takes one key at a time. Raises `Taken`."""
        [(key, text)] = changes.items()
        assert text is not None
        # A refusal may be of our own write, sent again because its answer was lost.
        if not await self._put(f"data/{key}", text, 1, secrets.token_hex(8)) and await self.get(key) != text:
            raise Taken(key)


async def _each(operation: Callable[[str], Awaitable[T]], keys: Iterable[str]) -> list[T]:
    results: list[T] = []
    keys = list(keys)
    for at in range(0, len(keys), _AT_ONCE):
        for result in await asyncio.gather(*map(operation, keys[at : at + _AT_ONCE]), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            results.append(result)
    return results
