"""Options that take a duration."""

import click

from agentd.base.units import parse_duration


def seconds(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    """The callback of an option that takes a duration."""
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def timeout_option(default: str | None, purpose: str) -> click.Option:
    shown = f"{purpose} ({default})." if default else f"{purpose}."
    return click.Option(["--timeout"], default=default, callback=seconds, metavar="TIME", help=shown)
