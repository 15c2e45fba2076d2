"""`agentd store`: look after an instance's store."""

import asyncio
from pathlib import Path

import click

from agentd.app.sources import Sources
from agentd.app.store_copy import copy_store
from agentd.base.text import count, printable
from agentd.cli import flags, project
from agentd.cli.helping import HELP_ALL
from agentd.cli.reporting import refusals


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Look after an instance's store.

    \b
      agentd store copy -c old.yaml --to new.yaml
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@command.command(params=[flags.CONFIG, flags.ENV, HELP_ALL])
@click.option(
    "--to",
    type=click.Path(path_type=Path, readable=False),
    multiple=True,
    required=True,
    metavar="FILE",
    help="The settings that name the new store. Later files win.",
)
def copy(config: tuple[Path, ...], env: tuple[Path, ...], to: tuple[Path, ...]) -> None:
    """Copy a stopped instance into an empty store, and verify the copy.

    \b
      agentd store copy -c old.yaml --to new.yaml
    """
    source = project.sources_from({"config": config, "env": env})
    if not source.files:
        raise click.UsageError("Give the instance to copy, with -c FILE.")
    with refusals():
        runs = asyncio.run(copy_store(source, Sources(files=to, env_files=source.env_files)))
    click.echo(printable(f"Copied and verified the instance, with {count(runs, 'run')}. Start it with {to[0]}."))
    click.echo("The original keeps its data. Do not start it too, or its unfinished runs will run twice.")
