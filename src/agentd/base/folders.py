"""Where agentd keeps what it stores."""

import os
from pathlib import Path


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "agentd"


def private_paths() -> list[Path]:
    """What every sandbox hides: the default stores, the logins, the dev daemon's files, and a `.env` here."""
    usual = Path.home() / ".local/state/agentd"
    return [state_folder().absolute(), usual, *(path.absolute() for path in [Path(".env")] if path.is_file())]
