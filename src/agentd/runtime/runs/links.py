"""The links with which a person decides one request, with no sign-in.

A link is signed, and nothing is stored for it. It works for as long as its request is open, across restarts, and no
longer. Its token has three parts: the instance's prefix, the request's id, and the signature.
"""

import base64
import hmac
import secrets

from agentd.base.effects import AskPerson
from agentd.base.redaction import Redactor
from agentd.base.values import Json, canonical
from agentd.runtime.runs.manager import Runs
from agentd.runtime.settings.network import LINKS_PATH
from agentd.workflow.people import request_id

_KEY = "links/key"


class Links:
    """Makes the link of a request, and finds the request of a link."""

    def __init__(self, runs: Runs, public_url: str | None) -> None:
        self._runs = runs
        self._public_url = public_url
        self._key = b""
        runs.journal.follow(_KEY, self._take_in)

    async def load(self) -> None:
        """Reads the signing key, or stages a new one.

        The prefix is redacted as a secret is. So a model that reads the chat where a link was posted cannot use it.
        That also holds at a replica which makes no links itself.
        """
        journal = self._runs.journal
        if self._public_url is None and not journal.is_shared:
            return
        if (key := await journal.get(_KEY)) is None and self._public_url is not None:
            journal.put(_KEY, key := secrets.token_hex(32))
        await self._take_in({"": key})

    def url(self, run: str, key: str, request: AskPerson) -> str | None:
        """`None` without `interface.public_url`, or once the request has closed.

        Redaction breaks a link, so add it to a message after that.
        """
        summary = self._runs.live.get(run)
        if self._public_url is None or summary is None or key not in summary.waits or request.until <= self._runs.now:
            return None
        return f"{self._public_url}{LINKS_PATH}{self._token(run, key)}"

    def find(self, token: str) -> tuple[str, str, AskPerson] | None:
        """The run, the key and the request that a token was made for, if that request is still open."""
        if not (self._key and token.isascii() and token.count("-") == 2):
            return None
        for (run, key), wait in self._runs.waiters.on("person", token.split("-")[1]).items():
            if isinstance(wait, AskPerson) and hmac.compare_digest(token, self._token(run, key)):
                return (run, key, wait) if wait.until > self._runs.now else None
        return None

    async def _take_in(self, changed: dict[str, Json]) -> None:
        if (key := changed[""]) and bytes.fromhex(key) != self._key:
            self._key = bytes.fromhex(key)
            self._runs.redactor.learn(Redactor([("link", self._prefix())]))

    def _token(self, run: str, key: str) -> str:
        """A run's id can be used again once it is pruned, and a key after a retry. So more than those is signed."""
        summary = self._runs.live[run]
        request = summary.waits[key]
        assert isinstance(request, AskPerson)
        signature = self._signed([run, int(summary.started_at * 1000), key, request.reopenings], length=26)
        return f"{self._prefix()}-{request_id(run, key, request)}-{signature}"

    def _prefix(self) -> str:
        return self._signed("prefix", length=16)

    def _signed(self, value: object, length: int) -> str:
        """In letters and digits, which no chat client reads as markup. Each holds five bits."""
        assert self._key, "the key has not been loaded"
        return base64.b32encode(hmac.digest(self._key, canonical(value), "sha256")).decode().lower()[:length]
