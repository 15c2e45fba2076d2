"""The project in this folder, which a subcommand works on unless its flags name another agent.

A bare `agentd` never comes here: a job must not take on the settings of whichever folder it happens to run in.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentd.app.rust.variables import config_files
from agentd.app.sources import Sources
from agentd.cli import flags

CONFIG_FILE = Path("agentd.yaml")
ENV_FILE = Path(".env")


def sources_from(values: Mapping[str, Any]) -> Sources:
    """As `flags.sources_from`, but with `./agentd.yaml` in place of a missing `-c`, and then `./.env` for `--env`."""
    if _names_an_agent(values) or not CONFIG_FILE.is_file():
        return flags.sources_from(values)
    env = values.get("env") or ([ENV_FILE] if ENV_FILE.is_file() else [])
    return flags.sources_from({**values, "config": [CONFIG_FILE], "env": env})


def _names_an_agent(values: Mapping[str, Any]) -> bool:
    given = "config", "instruction_file", *map(flags.parameter, ("--instruction", "--agent.instruction"))
    places = map(flags.parameter, ("--agent.name", "--store.file.path"))
    return any(values.get(name) for name in (*given, *places)) or bool(config_files())
