"""From a sandbox's paths to Landlock's rules.

Landlock only allows, and a rule covers all that is beneath it. So a granted folder that holds something protected is
split: it gets no rule itself, and each of its other entries gets one.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agentd.process.sandbox import installed
from agentd.process.sandbox.landlock import LIST, READ, WRITE
from agentd.process.sandbox.policy import Sandbox


def rules_for(sandbox: Sandbox, software: Iterable[Path], scratch: Path) -> list[tuple[Path, int]]:
    """Each path with its rights. Raises `OSError` for a grant that cannot be honoured."""
    hidden, writable = _places(sandbox.hidden), {real(each) for each in sandbox.write}
    for grant in map(Path, (*sandbox.read, *sandbox.write)):
        _check_grant(grant, hidden, writable)
    needed = {*map(Path, installed.SYSTEM), *software}
    implied = {real(each) for each in needed if os.access(each, os.F_OK) and not _is_redirected(each, writable)}
    unwritable = hidden | _places(sandbox.read_only)
    return [
        *_split(implied, READ, hidden | set(installed.private_system_files())),
        *_split({*map(real, sandbox.read), *writable}, READ, hidden),
        *_split(writable, WRITE, unwritable),
        *((real(each), READ | WRITE) for each in (*installed.DEVICES, scratch)),
    ]


def write_limits(sandbox: Sandbox) -> Iterator[str]:
    """A warning for each writable folder that is split, to follow "the sandbox"."""
    protected = sorted(_places([*sandbox.hidden, *sandbox.read_only]))
    for folder in map(real, sandbox.write):
        if reason := next((each for each in protected if folder in each.parents), None):
            yield (
                f"cannot add, remove or rename entries directly in {folder}, since that holds {reason}, which is "
                "protected. Move that out, or grant a folder beside it."
            )


def in_reach(paths: Iterable[Path], grants: Iterable[Path]) -> list[Path]:
    """Those of `paths` that hold one of the grants, or that one of them holds."""
    granted = set(map(real, grants))
    return [
        path
        for path in paths
        if any(is_within(place, granted) for place in _places([str(path)]))
        or any(real(path) in grant.parents for grant in granted)
    ]


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def is_within(path: Path, folders: Collection[Path]) -> bool:
    return path in folders or any(parent in folders for parent in path.parents)


def _places(paths: Iterable[str]) -> set[Path]:
    """Where these really are, and each link on the way there: replacing the link would replace what it leads to."""
    places = {place for path in map(Path, paths) for place in (real(path), *_links(path))}
    return {place for place in places if not place.is_relative_to("/proc")}  # There, it is a pipe such as /dev/fd/63.


def _links(path: Path) -> Iterator[Path]:
    return (real(each.parent) / each.name for each in (path, *path.parents) if os.path.islink(each))  # noqa: PTH114


def _is_redirected(path: Path, writable: Collection[Path]) -> bool:
    """Whether it leads out of the writable folders by a link in them, which the program may have made last time."""
    return any(is_within(link, writable) for link in _links(path)) and not is_within(real(path), writable)


def _check_grant(grant: Path, hidden: Collection[Path], writable: Collection[Path]) -> None:
    grant.stat()
    if is_within(real(grant), hidden):
        raise OSError(0, "it is agentd's own, and is always hidden", str(grant))
    if any(_is_redirected(grant, [folder]) for folder in writable):
        raise OSError(0, "it is a link that the program could change. Grant what it leads to", str(grant))


def _split(grants: Iterable[Path], rights: int, protected: Collection[Path]) -> Iterator[tuple[Path, int]]:
    """Rules that give `rights` to all of `grants` but what is `protected`. A split folder can still be listed."""
    holders = {parent for path in protected for parent in path.parents}
    files = set(map(_identity, protected))  # A rule holds for a file under each of its hard links.
    pending = [grant for grant in grants if not is_within(grant, protected)]
    while pending:
        if (path := pending.pop()) in holders:
            yield path, rights & LIST
            with suppress(OSError):
                pending += (entry for entry in path.iterdir() if entry not in protected and not entry.is_symlink())
        elif _identity(path) not in files:
            yield path, rights


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.lstat()
        return status.st_dev, status.st_ino
    return None
