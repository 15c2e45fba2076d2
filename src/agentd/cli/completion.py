"""`agentd completion`: the script that a shell needs, and the answers that it then asks for."""

import copy
import os
from importlib import import_module

import click
from click.shell_completion import CompletionItem, get_completion_class

from agentd.cli.subcommands import COMPLETING, SUBCOMMANDS

_SHELLS = "bash", "zsh", "fish"


class _Root(click.Group):
    """All of `agentd` as one group. Only the subcommand that has been typed is imported."""

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return _command_of(name) if name in SUBCOMMANDS else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = (CompletionItem(name, help=text) for name, text in SUBCOMMANDS.items() if name.startswith(incomplete))
        return [*names, *click.Command.shell_complete(self, ctx, incomplete)]


@click.command()
@click.argument("shell", type=click.Choice(_SHELLS), required=COMPLETING not in os.environ)
def command(shell: str | None) -> None:
    """Print the script that completes commands, flags and settings in a shell.

    \b
      eval "$(agentd completion bash)"    # in ~/.bashrc
      eval "$(agentd completion zsh)"     # in ~/.zshrc
      agentd completion fish | source     # in ~/.config/fish/config.fish
    """
    flags = [copy.copy(each) for each in _command_of("job").params if isinstance(each, click.Option)]
    for each in flags:
        if "." in each.opts[0]:  # A setting's own flag.
            each.hidden = False
    if completer := get_completion_class(shell or os.environ[COMPLETING].partition("_")[0]):
        made = completer(_Root("agentd", params=flags), {}, "agentd", COMPLETING)
        click.echo(made.source() if shell else made.complete())


def _command_of(module: str) -> click.Command:
    found: click.Command = import_module(f"agentd.cli.{module}").command
    return found
