"""The systemd unit for a config. It runs the instance as this user, with the store that it has now."""

import math
import os
import pwd
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from agentd.app.instances import own_variables, spelt, stop_timeout
from agentd.app.loading import Loaded
from agentd.base.errors import ConfigError
from agentd.base.status import EXIT_CODES

_KEPT_VARIABLES = "PATH", "HOME", "XDG_STATE_HOME", "PYTHONPATH"
"""They say where the programs and the store are, and hold no secret."""


def unit_name(loaded: Loaded) -> str:
    return f"agentd-{re.sub(r'[^A-Za-z0-9_.-]', '-', loaded.name)}.service"


def unit_for(loaded: Loaded, *, is_users: bool) -> str:
    """The text of the unit, for `systemctl --user` if it `is_users`. Raises `ConfigError`."""
    settings, sources = loaded.settings, loaded.sources
    files = [word for path in spelt(sources.files) for word in ("-c", path)]
    env_files = [word for path in spelt(sources.env_files) for word in ("--env", path)]
    arguments = (word.replace("$", "$$") for word in ("-P", "-m", "agentd", *files, *env_files))
    kept = (f"{name}={os.environ[name]}" for name in _KEPT_VARIABLES if os.environ.get(name))
    instead, invalid = settings.lifecycle.exit_code_map, EXIT_CODES["invalid_config"]
    restarts = [
        "ExecReload=/bin/kill -HUP $MAINPID",
        "Restart=on-failure",
        "RestartSec=5",
        "# Bad settings do not get better.",
        f"RestartPreventExitStatus={instead.get('invalid_config', instead.get(str(invalid), invalid))}",
    ]
    lines = [
        "[Unit]",
        f"Description=agentd: {loaded.name}",
        *([] if is_users else ["Wants=network-online.target", "After=network-online.target"]),
        "",
        "[Service]",
        f"Type={'exec' if settings.is_daemon else 'oneshot'}",
        *([] if is_users else [f"User={_user()}"]),
        f"WorkingDirectory={_literal(str(Path.cwd()))}/",  # A space or a backslash at the end would be lost.
        *(f"Environment={_words([each])}" for each in kept),
        f"ExecStart={_words([sys.executable, *arguments])}",
        *(restarts if settings.is_daemon else []),
        "",
        "# Only agentd is sent SIGTERM, so that its servers stay up while it drains. SIGKILL goes to everything.",
        "KillMode=mixed",
        f"TimeoutStopSec={math.ceil(stop_timeout(settings))}",
        "# For security.cgroup. A child that is killed for its memory must not stop the service.",
        "Delegate=yes",
        "OOMPolicy=continue",
        "NoNewPrivileges=yes",
        "",
        "[Install]",
        f"WantedBy={'default' if is_users else 'multi-user'}.target",
    ]
    return "\n".join(lines) + "\n"


def variables_left_behind(loaded: Loaded) -> list[str]:
    """The settings and secrets that come from this shell. A unit is there for all to read, so it takes none of them."""
    secrets = (name for name, value in os.environ.items() if loaded.redactor.with_stars(value) != value)
    return sorted({*own_variables(), *secrets} - {*_KEPT_VARIABLES} - loaded.dotenv.keys())


def _user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def _literal(text: str) -> str:
    if not text.isprintable():
        raise ConfigError(f"a unit cannot hold {text!r}, which has a character that cannot be printed.")
    return text.replace("%", "%%")


def _words(words: Iterable[str]) -> str:
    def quoted(word: str) -> str:
        is_plain = re.fullmatch(r"[\w./:=+@%-]+", word, re.ASCII)
        return word if is_plain else '"' + re.sub(r'[\\"]', r"\\\g<0>", word) + '"'

    return " ".join(quoted(_literal(word)) for word in words)
