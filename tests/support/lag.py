"""With `--lag`, the clients' commands and the terminal's drawings come late, as on a busy machine.

A test that acts or looks before it has seen what it needs then fails at once, and not one day in CI.
"""

import asyncio
import random
import time

from textual.screen import Screen

from agentd.ui.client import Client
from agentd.ui.terminal.app import Terminal
from agentd.ui.terminal.pane import Refresher

_DELAYS = [0, 0, 0.05, 0.4]
_LAYOUT_DELAY = 0.7

IN_THE_BROWSER = """{
    const send = fetch, later = setTimeout, delays = DELAYS; // A test may stop the page's clock afterwards.
    const dawdle = () => new Promise((go) => later(go, 1000 * delays[Math.floor(Math.random() * delays.length)]));
    window.fetch = async (...request) => {
        await dawdle();
        return send(...request).finally(dawdle);
    };
}""".replace("DELAYS", str(_DELAYS))


def slow_the_terminal(monkeypatch):
    command, update, make_refresher, due = Client.command, Screen._on_timer_update, Refresher.__init__, {}

    async def late_command(client, *arguments, **options):
        await asyncio.sleep(random.choice(_DELAYS))
        answer = await command(client, *arguments, **options)
        await asyncio.sleep(random.choice(_DELAYS))
        return answer

    def late_update(screen):
        """Its timer goes on calling until the update is made."""
        delay = _LAYOUT_DELAY if isinstance(screen.app, Terminal) else 0
        if due.setdefault(screen, time.monotonic() + delay) <= time.monotonic():
            del due[screen]
            update(screen)

    def make_tired_refresher(refresher, owner, read, rest=0.05):
        """A slow read is followed by as long a rest."""
        make_refresher(refresher, owner, read, rest + 2 * random.choice(_DELAYS))

    monkeypatch.setattr(Refresher, "__init__", make_tired_refresher)
    monkeypatch.setattr(Client, "command", late_command)
    monkeypatch.setattr(Screen, "_on_timer_update", late_update)
