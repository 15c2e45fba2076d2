"""Where agentd keeps what it stores."""

import os
from contextlib import suppress
from pathlib import Path


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "agentd"


def private_paths() -> list[Path]:
    """What every sandbox hides: the default stores, the logins, the dev daemon's files, and a `.env` here."""
    paths = [Path(".env")] if Path(".env").is_file() else []
    with suppress(RuntimeError):  # The user has no home.
        paths.append(state_folder())
        paths.append(Path.home() / ".local/state/agentd")
    return [path.absolute() for path in paths]
