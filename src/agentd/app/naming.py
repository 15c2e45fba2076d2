"""An instance's name, which says where its store is. Two layerings of config files must never share a store."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agentd.app.settings import Settings
from agentd.config.origin import Table
from agentd.journal.folder import Folder, default_folder
from agentd.runtime.boot.layers import Layers

_STORE_NAMERS = ("agent", "name"), ("store", "file", "path"), ("store", "postgres", "url"), ("store", "mcp", "server")


def name_of(settings: Settings, files: Sequence[Path]) -> str:
    if settings.agent.name or not files:
        return settings.agent.name or "default"
    if settings.store.is_on_a_server:  # The same on every machine that may take the store over.
        return _stem(files[0])
    first, own = _name_from(files[:1]), _name_from(files)
    if settings.store.file.path:
        return first
    apart = f"{first}-alone" if own == first else own
    if _has_store(apart):
        return apart
    # A store with no owner is from when the first file alone named it, and goes to whoever opens it next.
    is_ours = _owner_of(first) in ("", own) if _has_store(first) else own == first
    return first if is_ours else apart


def layers_of(settings: Settings, raw: Table, files: Sequence[Path]) -> Layers:
    if not files:
        return Layers()
    sources = [_source_of(raw, path) for path in _STORE_NAMERS if raw.get_path(path)]
    if not sources:
        first, own = _name_from(files[:1]), _name_from(files)
        is_taken = _owner_of(first) not in ("", first, own)
        return Layers(owner=own, taken=default_folder(first) if is_taken else None)
    places = {str(path): place for place, path in enumerate(files, 1)}
    named_by = max(places.get(source, len(files)) for source in sources)  # A flag or a variable is above them all.
    is_named_by_a_stem = settings.store_kind == "postgres" and not settings.agent.name
    namer = Path(os.path.normpath(files[0].absolute())) if is_named_by_a_stem else None
    return Layers(above=tuple(path.name for path in files[named_by:]), namer=namer)


def _source_of(raw: Table, path: Sequence[str]) -> str:
    section: Table = raw.get_path(path[:-1])
    return section.origins[path[-1]].source


def _name_from(files: Sequence[Path]) -> str:
    paths = b"\0".join(os.fsencode(os.path.normpath(path.absolute())) for path in files)
    return f"{_stem(files[0])}-{hashlib.sha256(paths).hexdigest()[:8]}"


def _stem(path: Path) -> str:
    return re.sub(r"[^\w-]+", "-", path.absolute().stem)[:64]


def _has_store(name: str) -> bool:
    with suppress(OSError):
        return Folder(default_folder(name)).database.exists()
    return False


def _owner_of(name: str) -> str:
    with suppress(OSError):
        return Folder(default_folder(name)).owner.read_text(errors="replace")
    return ""
