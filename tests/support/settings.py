"""Loading settings in this process, from the same flags, files and variables that the command takes."""

import os
from pathlib import Path
from unittest.mock import patch

import pytest

from agentd.app.loading import load
from agentd.base.errors import ConfigError
from agentd.cli.flags import sources_from
from agentd.cli.job import command

URL = "https://model.example/v1"
JOB = ("--instruction", "Do the task.", "--intelligence", URL)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Each test of a module that imports this runs in an empty folder."""
    monkeypatch.chdir(tmp_path)


def write(name, content):
    """Writes a file in the current folder, and returns its name."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # On ext4, a file that was truncated is flushed to the disk as it is closed.
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def loader(*flags, **env):
    """Parses the flags once, and gives a function that loads the files as they then are."""
    in_environment = patch.dict(os.environ, env, clear=True)
    with in_environment:
        values = command.make_context("agentd", list(map(str, flags))).params
    return in_environment(lambda: load(sources_from(values)))


def loaded(*flags, **env):
    return loader(*flags, **env)()


def settings(*flags, **env):
    return loaded(*flags, **env).settings


def problems(*flags, **env):
    with pytest.raises(ConfigError) as caught:
        loaded(*flags, **env)
    return list(caught.value.problems)


def problem(*flags, **env):
    [only] = problems(*flags, **env)
    return only
