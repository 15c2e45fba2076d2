"""Which instance `start`, `stop`, `restart`, `status` and `logs` mean: one by its name, by `-c`, or this folder's."""

from collections.abc import Mapping
from typing import Any

import click

from agentd.app import instances
from agentd.app.instances import Found
from agentd.app.loading import load_without_secrets
from agentd.app.sources import Sources
from agentd.cli import flags, project
from agentd.cli.helping import HELP_ALL
from agentd.runtime.access import Denied
from agentd.runtime.boot.storage import folder_of

PARAMETERS = [click.Argument(["name"], required=False), flags.CONFIG, flags.ENV, HELP_ALL]
NEVER_STARTED = "it has not been started yet. Start it with agentd start"


def sources_from(values: Mapping[str, Any]) -> Sources:
    """The settings of the instance, when no name is given."""
    if not (sources := project.sources_from(values)).files:
        raise click.UsageError("There is no agentd.yaml here. Give -c FILE, or a name from agentd ps.")
    return sources


def find(values: Mapping[str, Any]) -> Found | None:
    """The instance that the arguments mean, or `None` if it has never been started. Raises `Denied`."""
    if name := values["name"]:
        if values["config"] or values["env"]:
            raise click.UsageError("Give a name, or -c and --env, and not both.")
        return instances.named(name)
    sources = sources_from(values)
    # Settings that are half edited must not keep a running instance from being seen, or stopped.
    if running := instances.running_from(sources):
        return running
    usual = folder_of(*load_without_secrets(sources, whole=False))
    return instances.placed_elsewhere(sources, usual) or instances.found_at(usual.path)


def require(values: Mapping[str, Any]) -> Found:
    """As `find`, but raises `Denied` if it has never been started."""
    if (found := find(values)) is None:
        raise Denied(NEVER_STARTED)
    return found
