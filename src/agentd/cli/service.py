"""`agentd service`: print a systemd unit, so that agentd need be no service manager."""

import shlex
from typing import Any

import click

from agentd.app.loading import load
from agentd.app.unit import unit_for, unit_name, variables_left_behind
from agentd.base.text import printable
from agentd.cli import flags, project
from agentd.cli.helping import HELP_ALL
from agentd.cli.invoke import complain


@click.command(params=[flags.CONFIG, flags.ENV, HELP_ALL])
@click.option("--user", is_flag=True, help="For systemctl --user, which needs no root.")
def command(user: bool, **values: Any) -> None:
    """Print a systemd unit that runs this config as you, with the same store.

    It installs nothing. How to do that goes to stderr.

    \b
      agentd service --user
    """
    if not (sources := project.sources_from(values)).files:
        raise click.UsageError("There is no agentd.yaml here. Give -c FILE.")
    loaded = load(sources)
    click.echo(unit_for(loaded, is_users=user), nl=False)
    for warning in loaded.warnings:
        complain(f"warning: {warning}")
    if names := variables_left_behind(loaded):
        complain(f"warning: the service will not have this shell's {', '.join(names)}. Put each in an --env file.")
    given = [
        word for flag, name in (("-c", "config"), ("--env", "env")) for each in values[name] for word in (flag, each)
    ]
    again = shlex.join(["agentd", "service", *map(str, given)])
    click.echo(printable(_how_to_install(again, unit_name(loaded), user)), err=True)


def _how_to_install(again: str, name: str, is_users: bool) -> str:
    steps = [f"{again} | sudo tee /etc/systemd/system/{name}", f"sudo systemctl enable --now {name}"]
    if is_users:
        steps = [
            "mkdir -p ~/.config/systemd/user",
            f"{again} --user > ~/.config/systemd/user/{name}",
            f"systemctl --user enable --now {name}",
            "loginctl enable-linger    # So that it runs while you are logged out.",
        ]
    return "\nTo install it, stop the instance if it is running, and then:\n" + "\n".join(f"  {each}" for each in steps)
