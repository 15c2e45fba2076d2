"""Signing a client in with a short code that an operator reads out. The journal keeps only a digest of each token."""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterable
from functools import partial

from agentd.base.values import Json
from agentd.journal.journal import Journal
from agentd.listener.limits import Unauthenticated
from agentd.runtime.access import OPERATOR, Denied, Forbidden, Principal
from agentd.runtime.control.ops import PairingCode, SignedIn
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.summaries import timestamp
from agentd.runtime.settings.network import PairingSettings
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log

CODE_LIFE = 60
MOST_MISSES = 5
MOST_SESSIONS = 100


class Pairing:
    """The open pairing code, and the sessions that earlier codes began."""

    def __init__(self, journal: Journal, inbox: Inbox, settings: Callable[[], Settings], log: Log) -> None:
        self._journal = journal
        self._inbox = inbox
        self._settings = settings
        self._log = log
        self._sessions: dict[str, Json] = {}
        self._rules: PairingSettings | None = None
        self._code = ""
        self._until = 0.0
        self._misses = 0

    async def load(self) -> None:
        self._sessions = await self._journal.items("session/")
        self.follow_settings()

    def follow_settings(self) -> None:
        """Turning pairing off, or changing its role, ends the open code and every session, for good."""
        rules = self._settings().interface.pairing
        if rules is self._rules:
            return
        if self._rules and (self._rules.enabled, self._rules.role) != (rules.enabled, rules.role):
            self._until = 0
        self._rules = rules
        if ended := [name for name, each in self._sessions.items() if not rules.enabled or each["role"] != rules.role]:
            self._inbox.submit(partial(self._end, ended))

    def new_code(self, who: Principal) -> PairingCode:
        """It replaces any earlier one, and so lifts a lock."""
        if who.is_paired:
            raise Forbidden("a paired client cannot make codes, or it could outlast its ttl. Use the operator's token")
        if not (rules := self._settings().interface.pairing).enabled:
            raise Denied("pairing is off. Set interface.pairing.enabled")
        self._code, self._until, self._misses = f"{secrets.randbelow(10**6):06}", time.time() + CODE_LIFE, 0
        return PairingCode(self._code, timestamp(self._until), rules.role)

    async def exchange(self, code: str) -> SignedIn:
        rules, given = self._settings().interface.pairing, code.replace(" ", "").encode()
        if self._misses >= MOST_MISSES:
            raise Unauthenticated(f"pairing is locked after {MOST_MISSES} wrong codes. Ask for a new one with /pair")
        is_open = rules.enabled and time.time() < self._until
        if not (is_open and secrets.compare_digest(given, self._code.encode())):
            if is_open:
                self._misses += 1
            raise Unauthenticated("the code is wrong, used or expired. An operator's /pair shows a new one")
        self._until, token = 0, secrets.token_urlsafe(32)
        session = {"role": rules.role, "until": time.time() + rules.ttl}

        async def keep() -> Json:
            by_expiry = sorted(self._sessions, key=lambda name: -self._sessions[name]["until"])
            await self._end(by_expiry[MOST_SESSIONS - 1 :])
            self._sessions[name := _digest(token.encode())] = session
            self._journal.put(f"session/{name}", session)
            self._log.info("client.paired", principal=str(self.principal(token.encode())))

        await self._inbox.submit(keep)
        return SignedIn(token, rules.role, timestamp(time.time() + rules.ttl))

    async def sign_out(self, token: bytes) -> bool:
        """Ends the token's session, and returns once that is saved. False if it has none."""
        if (who := self.principal(token)) is None:
            return False
        await self._inbox.submit(partial(self._end, [_digest(token)]))
        self._log.info("client.signed_out", principal=str(who))
        return True

    def principal(self, token: bytes) -> Principal | None:
        rules, name = self._settings().interface.pairing, _digest(token)
        session = self._sessions.get(name)
        if not (session and rules.enabled and session["role"] == rules.role and time.time() < session["until"]):
            return None
        if rules.role == "operator":
            return Principal(OPERATOR, via=f"paired:{name[:8]}", is_paired=True)
        return Principal(f"paired:{name[:8]}", rules.role, is_paired=True)

    async def _end(self, names: Iterable[str]) -> None:
        for name in names:
            self._sessions.pop(name, None)
            self._journal.put(f"session/{name}", None)


def _digest(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()
