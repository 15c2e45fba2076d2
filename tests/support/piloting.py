"""The terminal client under Textual's pilot, read as a person would read it."""

import asyncio
import time
from contextlib import aclosing, asynccontextmanager

from textual import events

from agentd.runtime.control import ops
from agentd.ui.client import Address, Client
from agentd.ui.terminal.app import Terminal
from agentd.ui.terminal.pane import Session
from tests.support.command import PATIENCE

HOSTILE = "<b>h</b> ![i](http://127.0.0.1:9/i) [red]r[/red] [/] \x1b]0;t\x07 \x1b[2J [l](javascript:a) \u202e :tada:"
AS_TEXT = (
    "<b>h</b> ![i](http://127.0.0.1:9/i) [red]r[/red] [/] \\x1b]0;t\\x07 \\x1b[2J [l](javascript:a) \\u202e :tada:"
)


class Person:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def typed(self):
        return self.app.chat.composer.text

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline and self.app.is_running, self.screen
            await asyncio.sleep(0.03)

    async def sees(self, *words):
        await self.until(lambda: all(each in screen for screen in [self.screen] for each in words))
        return self.screen

    async def no_longer_sees(self, words):
        await self.until(lambda: words not in self.screen)

    async def press(self, *keys):
        """All in one burst, which is the hardest way."""
        await self._send(*(events.Key("space" if key == " " else key, key if len(key) == 1 else None) for key in keys))

    async def paste(self, text):
        await self._send(events.Paste(text))

    async def say(self, text):
        """As if it were typed, without the time that each key would take."""
        await self._send()
        composer = self.app.chat.composer
        if self.app.focused is composer:
            composer.insert(text)
            await self._send(events.Key("enter", "\r"))
        else:
            await self._send(events.Paste(text), events.Key("enter", "\r"))

    async def _send(self, *inputs):
        for each in inputs:
            self.app.keys.put_nowait(each)
        await self.until(lambda: not self.app.keys._unfinished_tasks or not self.app.is_running)

    async def begin(self, text):
        """In a new conversation."""
        await self.say("/new")
        await self.say(text)

    async def click(self, words):
        y, line = next((y, line) for y, line in enumerate((await self.sees(words)).splitlines()) if words in line)
        await self.pilot.click(offset=(line.index(words), y))


@asynccontextmanager
async def piloted(url, token=None, size=(80, 24), screen="chat"):
    """With no `screen`, it stays on the one on which it opens."""
    async with aclosing(Client(Address(url, token))) as client:
        app = Terminal(Session(client, await client.command(ops.GetSession())))
        async with app.run_test(size=size, notifications=True) as pilot:
            person = Person(pilot)
            if screen:
                app.action_show(screen)
            await person.until(lambda: app.chat.conversation.is_loaded or not app.chat.is_allowed)
            yield person
