"""Help that fits a screen. The rest of the flags are one step away."""

from typing import Any

import click

_SHOWS_ALL = "agentd.help_all"


class Rare(click.Option):
    """An option that only `--help-all` lists."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        return super().get_help_record(ctx) if ctx.meta.get(_SHOWS_ALL) else None


def _show_all(context: click.Context, _: click.Parameter, is_given: Any) -> None:
    if is_given and not context.resilient_parsing:
        context.meta[_SHOWS_ALL] = True
        click.echo(context.get_help())
        context.exit()


HELP_ALL = click.Option(
    ["--help-all"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_all,
    help="Show every flag: limits, logs, keys and more.",
)
