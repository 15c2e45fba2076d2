"""Telling who a caller is, from its connection and its token, by the settings as they are now."""

import hashlib
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from secrets import compare_digest

from agentd.base.serving import bearer_of
from agentd.base.urls import is_loopback
from agentd.listener.auth.pairing import Pairing
from agentd.listener.http import Link
from agentd.listener.limits import Unauthenticated
from agentd.runtime.access import OPERATOR, Principal
from agentd.runtime.settings.network import PrincipalRule
from agentd.runtime.settings.root import Settings

_PROXIED = "forwarded", "via", "x-forwarded-", "x-real-ip", "cf-connecting-ip", "true-client-ip", "tailscale-"
"""How the names of the headers begin that proxies and tunnels add."""
_SIGN_IN = "sign in: send Authorization: Bearer TOKEN, or a certificate that is listed"


class Identity:
    """Finds the principal behind a connection and a token."""

    def __init__(self, settings: Callable[[], Settings], pairing: Pairing, launch_token: str | None) -> None:
        self._settings = settings
        self._pairing = pairing
        self._launch_token = launch_token
        self._was_launched = launch_token is not None

    @property
    def trusts_locals(self) -> bool:
        """Whether agentd's own user needs no credential."""
        return not (self._has_credentials or self._is_published or self._sandbox_in_reach)

    @property
    def _has_credentials(self) -> bool:
        return self._was_launched or self._settings().a2a.has_credentials

    @property
    def _is_published(self) -> bool:
        """A tunnel that adds no header brings strangers in as agentd's own user, so a public name is taken as one."""
        interface = self._settings().interface
        return any(url and not is_loopback(url) for url in (interface.public_url, *interface.origins))

    @property
    def _sandbox_in_reach(self) -> str | None:
        """A server whose sandboxed code can connect to the listener. It runs as agentd's own user."""
        settings = self._settings()
        if (place := settings.a2a.listen) is None or place.path:
            return None
        return next((each.name for each in settings.mcp.servers if each.lets_sandboxed_code_reach(place.port)), None)

    def of(self, link: Link, headers: Mapping[str, str]) -> Principal:
        """Raises `Unauthenticated`."""
        a2a, token = self._settings().a2a, bearer_of(headers)
        if _is(token, self._launch_token):
            return Principal(OPERATOR, via="launcher")
        if _is(token, a2a.bearer.value if a2a.bearer else None):
            return Principal(OPERATOR, via="bearer")
        for rule in a2a.principals:
            if principal := _matched(rule, link, token):
                return principal
        if token is not None:
            if paired := self._pairing.principal(token):
                return paired
            raise Unauthenticated("the token is wrong, or has expired")
        if link.names is not None and not a2a.principals:
            return Principal(OPERATOR, via=f"san:{next(iter(link.names), '')}")
        if self._has_credentials:
            raise Unauthenticated(_SIGN_IN)
        if self._is_published:
            raise Unauthenticated("sign in: with a public address under interface, every caller must. Set a2a.bearer")
        if server := self._sandbox_in_reach:
            raise Unauthenticated(
                f"sign in: the sandbox of {server} can reach this port, so every caller must. Set a2a.bearer"
            )
        if any(name.startswith(_PROXIED) for name in headers) or not link.is_own_user:
            raise Unauthenticated("sign in: only agentd's own user, with no proxy between, need not. Set a2a.bearer")
        return Principal(OPERATOR, via="local")

    async def sign_out(self, headers: Mapping[str, str]) -> bool:
        """Revokes a request's token, and says whether it could. One from the settings lasts until they change."""
        if (token := bearer_of(headers)) is None:
            return False
        if _is(token, self._launch_token):
            self._launch_token = None
            return True
        return await self._pairing.sign_out(token)


def _matched(rule: PrincipalRule, link: Link, token: bytes | None) -> Principal | None:
    match, shown = rule.match, list[str]()
    if match.san is not None:
        if not (names := [name for name in link.names or () if fnmatchcase(name, match.san)]):
            return None
        shown.append(f"san:{names[0]}")
    if match.uid is not None:
        if match.uid != link.uid:
            return None
        shown.append(f"uid:{link.uid}")
    if match.bearer is not None:
        if not _is(token, match.bearer.value):
            return None
        shown.append(f"bearer:{hashlib.sha256(match.bearer.value.encode()).hexdigest()[:12]}")
    return Principal(rule.name or "+".join(shown), rule.role, tuple(rule.grants), shown[0] if rule.name else "")


def _is(token: bytes | None, expected: str | None) -> bool:
    return token is not None and expected is not None and compare_digest(token, expected.encode())
