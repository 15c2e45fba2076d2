"""Keeping a store to one layering of config files, so that staging's runs never go on under production's settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.base.errors import ConfigError
from agentd.journal.folder import Folder

if TYPE_CHECKING:  # The settings are checked, and may be refused, before these are loaded.
    from agentd.journal.journal import Journal
    from agentd.telemetry.log import Log


@dataclass(frozen=True)
class Layers:
    """How the config files bear on the choice of a store."""

    owner: str = ""
    """Stands for all of the files, if no setting names the store."""
    above: tuple[str, ...] = ()
    """If a setting names it, the names of the files that are laid over that one."""
    taken: Path | None = None
    """The store that an earlier version would have used for these files, if other files have opened it since."""
    namer: Path | None = None
    """The file whose stem names a schema in PostgreSQL, if `agent.name` does not. Many files have one stem."""

    def mark(self, folder: Folder, name: str, log: "Log") -> None:
        """Makes a default folder theirs. Hold its lock."""
        if not self.owner or folder.owner.exists():
            return
        if not name.startswith(self.owner):
            problem = f"{folder.path} was named for the first -c file alone. From now on it is for these files only."
            log.warn("config.warning", problem=problem)
        elif self.taken:
            problem = (
                f"these files start a new store, since {self.taken}, which they shared before the upgrade, went to "
                "another list of -c files. If its runs are theirs, stop both, and set store.file.path for each."
            )
            log.warn("config.warning", problem=problem)
        folder.owner.touch(0o600)
        folder.owner.write_text(self.owner)

    async def check(self, journal: "Journal") -> None:
        """Raises `ConfigError` if one file has taken the place of another. One may be added, or left out."""
        if self.namer:
            await _check_namer(self.namer, journal)
        ours, theirs = set(self.above), set(await journal.get("layers") or ())
        if ours - theirs and theirs - ours:
            old, new = (" and ".join(sorted(names)) for names in (theirs - ours, ours - theirs))
            raise ConfigError(
                f"this store was used with {old}, and its runs and memory must not pass to {new}. "
                f"In {new}, set agent.name or store.file.path: to another store, or to this one if it is meant."
            )
        if ours - theirs:
            journal.put("layers", sorted(ours))


async def _check_namer(namer: Path, journal: "Journal") -> None:
    ours, theirs = namer.as_uri(), await journal.get("namer")
    if theirs is None:
        journal.put("namer", ours)
    elif theirs != ours:
        raise ConfigError(
            f"this store was made for {theirs}, and only the file's name ties {namer} to it. Set agent.name: to "
            f"{namer.stem} if this is the same agent, and otherwise to a name of its own."
        )
