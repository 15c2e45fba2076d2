"""Noticing that a service's files have changed. A stack has one watcher for all of them."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from glob import escape
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from watchfiles import Change, DefaultFilter, awatch

from agentd.base.errors import explain
from agentd.stack.live.wiring import Job

_MAX_NEW_FOLDERS = 1000
_MAX_FAILURES = 3
_NOISE = DefaultFilter()
"""It knows the caches, dependencies and editors' files that are never worth a restart."""


class Glob(NamedTuple):
    """A pattern of paths, split where its first wildcard is."""

    base: Path
    """The part with no wildcard."""
    rest: tuple[str, ...]

    @classmethod
    def of(cls, folder: str, pattern: str) -> "Glob":
        parts = Path(pattern).parts
        plain = list(takewhile(lambda part: escape(part) == part, parts))
        return cls(Path(os.path.realpath(Path(folder, *plain))), parts[len(plain) :])

    def matches(self, path: Path) -> bool:
        """To match a folder is to match all that is in it."""
        if not path.is_relative_to(self.base):
            return False
        names = path.relative_to(self.base).parts
        if any(name in _NOISE.ignore_dirs for name in names) or not _NOISE(Change.modified, path.name):
            return False
        reached = {0}  # How many of the names the parts so far may have used.
        for part in self.rest:
            if part == "**":
                reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
        return bool(reached)

    @property
    def anchor(self) -> Path:
        """The nearest folder that exists, to be watched."""
        return next(folder for folder in (self.base, *self.base.parents) if os.path.isdir(folder))  # noqa: PTH112


class Watch(NamedTuple):
    """The files that one service is restarted for."""

    folder: str
    wanted: list[Glob]
    unwanted: list[Glob]
    tell: Callable[[str, bool], None]
    """Is given what happened, and whether that is trouble with watching itself."""

    @classmethod
    def of(cls, job: Job, tell: Callable[[str, bool], None]) -> "Watch":
        service = job.service
        watch = cls(service.folder, [], [], tell)
        if job.runtime and service.dockerfile and service.context:
            watch.wanted.extend(Glob(Path(path).resolve(), ()) for path in (service.context, service.dockerfile))
        for pattern in service.watch:
            globs = watch.unwanted if pattern.startswith("!") else watch.wanted
            globs.append(Glob.of(service.folder, pattern.removeprefix("!")))
        return watch

    def matches(self, path: Path) -> bool:
        return any(each.matches(path) for each in self.wanted) and not any(each.matches(path) for each in self.unwanted)


class Watcher:
    """Follows the file system for all of a stack's watches, and tells each of its own changes."""

    def __init__(self) -> None:
        self._watches: Sequence[Watch] = ()
        self._anchors: set[Path] = set()
        self._failures = 0
        self._stop = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def watch(self, watches: Sequence[Watch]) -> None:
        """When it returns, no later change can be missed."""
        self._watches = [watch for watch in watches if watch.wanted]
        self._aim()
        await asyncio.sleep(0)

    async def close(self) -> None:
        self._watches = ()
        self._stop.set()
        await asyncio.gather(*self._tasks)

    def _aim(self, *, again: bool = False) -> None:
        """Watches the folders that exist now, if they are not those that are being watched."""
        anchors = {glob.anchor for watch in self._watches for glob in watch.wanted}
        if again or anchors != self._anchors:
            earlier, self._anchors, self._stop = self._stop, anchors, asyncio.Event()
            if anchors:
                self._tasks.add(task := asyncio.create_task(self._run(anchors, self._stop)))
                task.add_done_callback(self._tasks.discard)
            asyncio.get_running_loop().call_soon(earlier.set)

    async def _run(self, anchors: set[Path], stop: asyncio.Event) -> None:
        try:
            async for changes in awatch(*anchors, watch_filter=None, stop_event=stop, ignore_permission_denied=True):
                self._failures = 0
                self._aim(again=any((Change.deleted, str(anchor)) in changes for anchor in anchors))
                await asyncio.sleep(0)
                paths = {path for change in changes for path in _files_of(*change)}
                existing_first = sorted(paths, key=lambda path: (not os.path.lexists(path), path))
                for watch in self._watches:
                    if path := next(filter(watch.matches, existing_first), None):
                        watch.tell(f"{os.path.relpath(path, os.path.realpath(watch.folder))} changed", False)
        except Exception as error:  # A folder went as it was read, a name is not UTF-8, or the system's limit is met.
            self._failures += 1
            if is_over := self._failures >= _MAX_FAILURES:
                self._anchors = set()
            else:
                self._aim(again=True)
            what = "its files are no longer watched" if is_over else "a change to its files may have been missed"
            for watch in self._watches:
                watch.tell(f"{what}: {explain(error)}", True)


def _files_of(change: Change, path: str) -> Iterator[Path]:
    """What was in a new folder before it came to be watched raises no event of its own."""
    if not Path(path).is_dir():
        yield Path(path)
    elif change is not Change.modified and Path(path).name not in _NOISE.ignore_dirs:
        for folder, folders, files in islice(os.walk(path), _MAX_NEW_FOLDERS):
            folders[:] = [name for name in folders if name not in _NOISE.ignore_dirs]
            yield from (Path(folder, name) for name in files)
