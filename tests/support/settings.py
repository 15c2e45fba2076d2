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
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def loaded(*flags, **env):
    with patch.dict(os.environ, env, clear=True):
        return load(sources_from(command.make_context("agentd", list(map(str, flags))).params))


def settings(*flags, **env):
    return loaded(*flags, **env).settings


def problems(*flags, **env):
    with pytest.raises(ConfigError) as caught:
        loaded(*flags, **env)
    return list(caught.value.problems)


def problem(*flags, **env):
    [only] = problems(*flags, **env)
    return only
