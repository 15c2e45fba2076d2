"""Signing a client in with a short code that an operator reads out. The journal keeps only a digest of each token."""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterable
from functools import partial

import msgspec
from msgspec.structs import replace

from agentd.base.times import timestamp
from agentd.base.values import Json, Value
from agentd.journal.journal import Journal
from agentd.listener.limits import Unauthenticated
from agentd.runtime.access import OPERATOR, Denied, Forbidden, Principal
from agentd.runtime.control.ops import PairingCode, SignedIn
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.settings.network import PairingSettings
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log

CODE_LIFE = 60
MOST_MISSES = 5
MOST_SESSIONS = 100
_OFFER = "pairing"
_SESSIONS = "session/"
_WRONG = "the code is wrong, used or expired. An operator's /pair shows a new one"


class _Offer(Value, frozen=True):
    """The latest code. It is stored, so that any replica can take it, and all count its misses together."""

    digest: str = ""
    until: float = 0
    misses: int = 0


class Pairing:
    """The open pairing code, and the sessions that earlier codes began."""

    def __init__(self, journal: Journal, inbox: Inbox, settings: Callable[[], Settings], log: Log) -> None:
        self.on_sign_out: list[Callable[[], None]] = []
        """Each is called when a session has ended at another replica."""
        self._journal = journal
        self._inbox = inbox
        self._settings = settings
        self._log = log
        self._sessions: dict[str, Json] = {}
        self._rules: PairingSettings | None = None
        journal.follow(_SESSIONS, self._take_in)

    async def load(self) -> None:
        self._sessions = await self._journal.items(_SESSIONS)
        self.follow_settings()

    def follow_settings(self) -> None:
        """Turning pairing off, or changing its role, ends the open code and every session, for good."""
        rules = self._settings().interface.pairing
        if rules is self._rules:
            return
        ended = [name for name, each in self._sessions.items() if not rules.enabled or each["role"] != rules.role]
        if ended or (self._rules and (self._rules.enabled, self._rules.role) != (rules.enabled, rules.role)):
            self._inbox.submit(partial(self._start_over, ended))
        self._rules = rules

    def new_code(self, who: Principal) -> PairingCode:
        """It replaces any earlier one, and so lifts a lock. Call it within a change."""
        if who.is_paired:
            raise Forbidden("a paired client cannot make codes, or it could outlast its ttl. Use the operator's token")
        if not (rules := self._settings().interface.pairing).enabled:
            raise Denied("pairing is off. Set interface.pairing.enabled")
        code, until = f"{secrets.randbelow(10**6):06}", time.time() + CODE_LIFE
        self._journal.put(_OFFER, _Offer(_digest_of_code(code, rules), until))
        return PairingCode(code, timestamp(until), rules.role)

    async def exchange(self, code: str) -> SignedIn:
        if not self._settings().interface.pairing.enabled:
            raise Unauthenticated(_WRONG)
        await self._open_offer()  # So that a stranger cannot hold up the loop unless a code is open.
        signed_in = await self._inbox.submit(partial(self._redeem, code.replace(" ", "")))
        self._log.info("client.paired", principal=str(self.principal(signed_in.token.encode())))
        return signed_in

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

    async def _open_offer(self) -> _Offer:
        """Raises `Unauthenticated`."""
        offer = msgspec.convert(await self._journal.get(_OFFER) or {}, _Offer)
        if offer.misses >= MOST_MISSES:
            raise Unauthenticated(f"pairing is locked after {MOST_MISSES} wrong codes. Ask for a new one with /pair")
        if time.time() >= offer.until:
            raise Unauthenticated(_WRONG)
        return offer

    async def _redeem(self, code: str) -> SignedIn:
        rules, offer = self._settings().interface.pairing, await self._open_offer()
        if not (rules.enabled and secrets.compare_digest(_digest_of_code(code, rules), offer.digest)):
            self._journal.put(_OFFER, replace(offer, misses=offer.misses + 1))
            raise Unauthenticated(_WRONG)
        self._journal.put(_OFFER, None)
        by_expiry = sorted(self._sessions, key=lambda name: -self._sessions[name]["until"])
        await self._end(by_expiry[MOST_SESSIONS - 1 :])
        token, until = secrets.token_urlsafe(32), time.time() + rules.ttl
        self._sessions[name := _digest(token.encode())] = {"role": rules.role, "until": until}
        self._journal.put(_SESSIONS + name, self._sessions[name])
        return SignedIn(token, rules.role, timestamp(until))

    async def _take_in(self, changed: dict[str, Json]) -> None:
        self._sessions = {name: each for name, each in (self._sessions | changed).items() if each is not None}
        if None in changed.values():
            for react in self.on_sign_out:
                react()

    async def _start_over(self, ended: list[str]) -> None:
        self._journal.put(_OFFER, None)
        await self._end(ended)

    async def _end(self, names: Iterable[str]) -> None:
        for name in names:
            self._sessions.pop(name, None)
            self._journal.put(_SESSIONS + name, None)


def _digest_of_code(code: str, rules: PairingSettings) -> str:
    """With its role, since a code outlasts a restart, and replicas take on new settings one by one."""
    return _digest(f"{rules.role} {code}".encode())


def _digest(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()
