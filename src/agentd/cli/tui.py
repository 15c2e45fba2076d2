"""`agentd tui`: the terminal client, on an agent that it starts or on one that is running."""

import asyncio
import gc
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from agentd.app.detached import NotStarted
from agentd.app.owned_daemon import owned_daemon
from agentd.app.sources import Sources
from agentd.base.errors import ConfigError
from agentd.base.text import printable
from agentd.cli import attaching, project
from agentd.cli.flags import all_options
from agentd.cli.invoke import complain
from agentd.runtime.access import Unreachable
from agentd.ui.client import Address, ErrorResponse

_ATTACHING = [each for each in attaching.OPTIONS if each.name != "tls_ca"]
_SETTINGS = all_options()
_SIGN_IN = "sign in with --bearer, or with --code and the digits that an operator's /pair shows."


@click.command(params=[*_ATTACHING, *_SETTINGS])
@click.option("--code", metavar="DIGITS", help="With --endpoint, sign in with the code that /pair shows.")
@click.option("--theme", type=click.Choice(["light", "dark"]), help="By default, as COLORFGBG says, or else dark.")
def command(code: str | None, theme: str | None, **values: Any) -> int:
    """Work with an agent in this terminal.

    \b
      agentd tui -c agent.yaml      Start one, which stops when you quit.
      agentd tui --endpoint URL     Attach to one, which goes on working.
    """
    address = attaching.attached(values, code, _SETTINGS)
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise ConfigError("agentd tui needs a terminal. From a script, use agentd runs.")
    is_light = theme == "light" if theme else _has_light_background()
    if address is None:
        return _launch(project.sources_from(values), is_light)
    return _attach(address, code, is_light)


def _has_light_background() -> bool:
    """Many terminals set this variable, which ends with the background's place in their palette."""
    return os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")


def _launch(sources: Sources, is_light: bool) -> int:
    try:
        with owned_daemon(sources) as daemon:
            ending = _attach(daemon.address, None, is_light, daemon.process.has_ended)
            if not daemon.process.has_ended():
                click.echo("Stopping the agent. Ctrl-C stops it at once.", err=True)
    except NotStarted as failure:
        complain(str(failure))
        return failure.code
    if code := daemon.process.wait():
        complain(f"the agent ended with exit code {code}. Its log is {daemon.log}")
    else:
        click.echo(printable(f"The agent has stopped. Its log is {daemon.log}"), err=True)
    return code or ending


def _attach(address: Address, code: str | None, is_light: bool, has_ended: Callable[[], bool] = lambda: False) -> int:
    from agentd.ui.terminal.app import attach

    gc.freeze()
    gc.enable()
    try:
        return asyncio.run(attach(address, code, has_ended, is_light=is_light))
    except ErrorResponse as refusal:
        is_stranger = refusal.status == 401 and not (code or address.token or address.cert)
        raise click.ClickException(_SIGN_IN if is_stranger else str(refusal)) from None
    except Unreachable as error:
        raise click.ClickException(str(error)) from None
