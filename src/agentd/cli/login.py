"""`agentd login`: sign in to an MCP server that takes OAuth."""

import asyncio
import sys
import threading
from contextlib import suppress
from typing import Any

import click

from agentd.app.loading import load_server
from agentd.base.text import count, printable
from agentd.base.urls import is_loopback
from agentd.cli import flags, project


@click.command(params=[flags.CONFIG, flags.ENV, *flags.REMOTE_SERVERS, flags.option("--tls-ca")])
@click.argument("server")
@click.option("--scope", "scopes", multiple=True, metavar="SCOPE", help="Ask for this scope too.")
@click.option("--logout", is_flag=True, help="Revoke the tokens, and delete them.")
def command(server: str, scopes: tuple[str, ...], logout: bool, **values: Any) -> None:
    """Sign in to an MCP server, in a browser. SERVER is its name in the settings, or its URL.

    \b
      agentd login crm -c agent.yaml
      agentd login https://crm.example/mcp

    From then on, each agent of this user that dials that URL is signed in, even one that is running.
    """
    if scopes and logout:
        raise click.UsageError("--logout takes no --scope.")
    chosen, settings, redactor = load_server(project.sources_from(values), server)
    from agentd.tools.login import Login, LoginFailed

    login = Login(chosen, settings.mcp, settings.tls_ca, redactor)
    try:
        if logout:
            _say(asyncio.run(login.end()))
        else:
            threading.Thread(target=_relay_pasted_address, daemon=True).start()
            _say(f"logged in to {chosen.name}, which offers {count(asyncio.run(login.begin(scopes)), 'tool')}")
    except LoginFailed as error:
        raise click.ClickException(redactor.with_stars(str(error))) from None


def _say(text: str) -> None:
    click.echo(f"agentd: {printable(text)}", err=True)


def _relay_pasted_address() -> None:
    """A browser on another machine cannot reach this one's loopback, so its last request is made from here."""
    import httpx2

    if sys.stdin.isatty():
        _say("if your browser is on another machine, it will end on a page that cannot load. Paste its address here.")
    with suppress(OSError, ValueError):
        for address in filter(None, map(str.strip, sys.stdin)):
            with suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError):
                if is_loopback(address) and httpx2.get(address, trust_env=False).is_success:
                    return
            _say("that is not the address. It starts with http://, and holds code= and state=.")
