"""Showing and saving artifacts, for `agentd runs artifacts` and `agentd runs download`."""

import sys
from datetime import datetime
from pathlib import Path

import click
from msgspec import Struct

from agentd.base import artifacts
from agentd.base.artifacts import Artifact
from agentd.base.text import printable
from agentd.base.units import show_size
from agentd.cli.columns import columns
from agentd.runtime.control import ops

STDOUT = "-"


class Saved(Struct):
    """The result of `agentd runs download`."""

    artifact: Artifact
    path: str


def table(found: list[Artifact]) -> None:
    if not found:
        click.echo("No artifacts.")
        return
    click.echo(columns([("ID", "NAME", "SIZE", "MADE", "RUN", ""), *map(_row, found)]))


def _row(artifact: Artifact) -> tuple[str, ...]:
    notes = ["sensitive" if artifact.sensitive else "", artifact.taint and f"made after reading {artifact.taint}"]
    made = f"{datetime.fromisoformat(artifact.created).astimezone():%Y-%m-%d %H:%M}"
    return artifact.id, artifact.name, show_size(artifact.size), made, artifact.run, ", ".join(filter(None, notes))


def print_content(file: ops.ArtifactFile) -> None:
    """Prints a file. A pipe gets the very bytes, and a terminal no control character, which it might obey."""
    if sys.stdout.isatty():
        click.echo(printable(file.data.decode(errors="replace")))
    else:
        sys.stdout.buffer.write(file.data)


def save(file: ops.ArtifactFile, place: Path) -> Saved:
    """In a folder, under the artifact's own name, or else as the file that the user named. It replaces nothing."""
    write = artifacts.save if place.is_dir() else artifacts.write_new
    try:
        return Saved(file.artifact, str(write(place, file.artifact, file.data)))
    except OSError as error:
        raise click.ClickException(f"cannot write {error.filename or place}: {error.strerror}") from None


def tell_saved(saved: Saved) -> None:
    click.echo(printable(f"Saved {saved.path} ({show_size(saved.artifact.size)})."))


def tell_deleted(artifact: Artifact) -> None:
    click.echo(printable(f"Deleted {artifact.name}."))
