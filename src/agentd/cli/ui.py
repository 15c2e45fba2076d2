"""`agentd ui`: the web client, on an agent that it starts or on one that is running."""

import asyncio
import gc
import signal
from contextlib import aclosing, suppress
from typing import Any

import click

from agentd.app.detached import NotStarted
from agentd.app.owned_daemon import owned_daemon
from agentd.app.sources import Sources
from agentd.base.errors import ConfigError
from agentd.base.text import printable
from agentd.base.urls import UNIX
from agentd.cli import attaching, project
from agentd.cli.flags import all_options
from agentd.cli.invoke import complain
from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.ui import browser
from agentd.ui.client import Address, Client, ErrorResponse

_ATTACHING = [each for each in attaching.OPTIONS if each.name in ("endpoint", "bearer")]
_SETTINGS = all_options()


@click.command(params=[*_ATTACHING, *_SETTINGS])
@click.option("--code", metavar="DIGITS", help="With --endpoint, sign in with the code that /pair shows.")
@click.option("--no-open", is_flag=True, help="Print the link, and open no browser.")
def command(code: str | None, no_open: bool, **values: Any) -> int:
    """Work with an agent in a browser.

    \b
      agentd ui -c agent.yaml      Start one, which stops with this command.
      agentd ui --endpoint URL     Attach to one, which goes on working.
    """
    if (address := attaching.attached(values, code, _SETTINGS)) is None:
        return launch(project.sources_from(values), opens=not no_open)
    gc.enable()
    _check_reach(address.endpoint, "--endpoint")
    url = browser.link(address.endpoint, asyncio.run(_sign_in(address, code)))
    if no_open or not browser.open_privately(url, complain):
        click.echo(url)
    else:
        _say(f"Opened {browser.link(address.endpoint)}")
    return 0


def launch(sources: Sources, *, opens: bool) -> int:
    """Runs a daemon until it ends, or Ctrl-C or SIGTERM. It forks, so call it before there is any thread."""
    try:
        with owned_daemon(sources) as daemon, suppress(KeyboardInterrupt):
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            gc.enable()
            _check_reach(daemon.address.endpoint, "a2a.listen")
            _say("The agent is at this link, which signs you in:")
            click.echo(url := browser.link(daemon.address.endpoint, daemon.address.token))
            _say(f"Its log is {daemon.log}\nCtrl-C stops it.")
            if opens:
                browser.open_soon(url, complain)
            daemon.process.wait()
    except NotStarted as failure:
        complain(str(failure))
        return failure.code
    if code := daemon.process.wait():
        complain(f"the agent ended with exit code {code}. Its log is {daemon.log}")
    return code


def _check_reach(endpoint: str, source: str) -> None:
    if endpoint.startswith(UNIX):
        raise ConfigError(f"{source}: a browser cannot reach a unix socket. Use agentd tui, or a port on loopback.")


async def _sign_in(address: Address, code: str | None) -> str | None:
    """Returns a token that is known to work, if one is needed."""
    try:
        async with aclosing(Client(address)) as client:
            token = address.token if code is None else (await client.pair(code)).token
            session = await client.command(ops.GetSession())
    except ErrorResponse as refusal:
        if refusal.status == 401 and code is None and address.token is None:
            return None  # The page asks.
        raise click.ClickException(str(refusal)) from None
    except Unreachable as error:
        raise click.ClickException(str(error)) from None
    if not session.web:
        raise click.ClickException("that agent's web client is off. Set interface.enabled, or use agentd tui.")
    return token


def _say(text: str) -> None:
    click.echo(printable(text), err=True)
