"""The models' cloud identities: each gets a credential when a call first needs one, and again before that runs out.

A child does the asking (`identity_lookup.py`). Nothing is renewed while no call is made, so an idle daemon stays idle.
"""

import asyncio
import os
import re
import sys
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import msgspec

from agentd.base.identity import Credential, Identity, NoCredential
from agentd.base.text import clip
from agentd.base.units import show_duration
from agentd.process.child import SpawnError
from agentd.process.kernel import Kernel, Program, python_environment
from agentd.runtime.settings.intelligence import EndpointSettings, ModelSettings
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log

TIMEOUT = 45.0
_PROGRAM = "agentd.runtime.effects.identity_lookup"
_PATIENCE_WITH_ANOTHER_WAY = 10.0
_AFTER_A_FAILURE = 2.0
_RENEWED_BEFORE = 300.0
_LONGEST_PROBLEM = 1000
_SCOPES = {
    "google": ("https://www.googleapis.com/auth/cloud-platform",),
    "azure": ("https://cognitiveservices.azure.com/.default",),
}
_SECRET_VARIABLES = (
    *("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    *("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD", "IDENTITY_HEADER"),
)
"""The libraries read these for themselves, so no setting has told the redactor of them."""
_SECRET_HEADERS = "authorization", "x-amz-security-token"
_AWS_REGION = r"\.([a-z]{2}(?:-[a-z]+)+-[0-9]+)\.(?:vpce\.)?(?:amazonaws\.com|api\.aws)"

Lent = Credential | NoCredential | None
"""What an endpoint has for one call. It is `None` if it has no `auth`."""


class _Holder:
    """One identity's latest credential, and the attempt to get the next."""

    def __init__(self, identity: Identity) -> None:
        self.identity = identity
        self.attempt: asyncio.Task[None] | None = None
        self.failure: NoCredential | None = None
        self._credential: Credential | None = None
        self._got_at = 0.0
        self._next_try = 0.0, 0.0
        """From and until when no attempt is made. It has both ends, since the clock may be set back."""

    def usable(self, now: float) -> Credential | None:
        return self._credential if self._credential and 0 <= now - self._got_at < self._credential.lasts else None

    def is_due(self, now: float) -> bool:
        return self.attempt is None and not self._next_try[0] <= now < self._next_try[1]

    def take(self, found: Credential | NoCredential, now: float) -> None:
        if isinstance(found, NoCredential):
            self.failure, self._next_try = found, (now, now + _AFTER_A_FAILURE)
        else:
            self.failure, self._credential, self._got_at = None, found, now
            self._next_try = now, now + found.lasts - min(_RENEWED_BEFORE, found.lasts / 2)

    def doubt(self) -> None:
        """Has the credential renewed soon, whatever it said of itself."""
        since, until = self._next_try
        self._next_try = since, min(until, since + _AFTER_A_FAILURE)


class Identities:
    """The identities of every model's endpoints. Those that are alike share a credential."""

    def __init__(
        self, kernel: Kernel, owner: asyncio.TaskGroup, log: Log, clock: Callable[[], float] = time.time
    ) -> None:
        self._kernel = kernel
        self._owner = owner
        self._log = log
        self._clock = clock
        self._attempts: set[asyncio.Task[None]] = set()
        self._of_model: dict[str, list[_Holder | None]] = {}

    def configure(self, settings: Settings) -> None:
        """Every credential is got afresh, so a reload takes up a new login or key file."""
        holders: dict[Identity, _Holder] = {}
        self._of_model = {}
        for name, model in settings.intelligence.named().items():
            identities = [identity_of(each, model, settings.tls_ca) for each in model.endpoints]
            if any(identities):
                self._of_model[name] = [holders.setdefault(it, _Holder(it)) if it else None for it in identities]
        for variable in _SECRET_VARIABLES if holders else ():
            self._log.redactor.rotate(variable, os.environ.get(variable, ""))

    async def lend(self, model: str) -> tuple[Lent, ...]:
        """For each of the model's endpoints as they are now, or empty if none has an identity.

        If the call has some other way to go, it waits only briefly, and not at all for an identity that has failed.
        """
        if not (holders := self._of_model.get(model)):
            return ()
        now = self._clock()
        for holder in filter(None, holders):
            if holder.is_due(now):
                holder.attempt = self._owner.create_task(self._renew(holder))
                self._attempts.add(holder.attempt)
                holder.attempt.add_done_callback(self._attempts.discard)
        has_a_way = any(each is None or each.usable(now) for each in holders)
        awaited = {each.attempt for each in holders if each and each.attempt and not (has_a_way and each.failure)}
        if awaited:
            await asyncio.wait(awaited, timeout=_PATIENCE_WITH_ANOTHER_WAY if has_a_way else None)
        now, late = self._clock(), NoCredential("it is still on its way", "unreachable")
        return tuple((each.usable(now) or each.failure or late) if each else None for each in holders)

    def doubt(self, model: str) -> None:
        """An endpoint of the model has failed, perhaps because its credential was revoked."""
        for holder in filter(None, self._of_model.get(model, ())):
            holder.doubt()

    def close(self) -> None:
        for attempt in self._attempts:
            attempt.cancel()

    async def _renew(self, holder: _Holder) -> None:
        kind, redactor = holder.identity.kind, self._log.redactor
        try:
            found = await self._look_up(holder.identity)
        finally:
            holder.attempt = None
        if isinstance(found, Credential):
            for name in found.headers.keys() & _SECRET_HEADERS:
                redactor.rotate(f"model-{kind}-token", found.headers[name].removeprefix("Bearer "))
            self._log.debug("identity.renewed", kind=kind, duration_ms=round(found.lasts * 1000))
        else:
            found = NoCredential(clip(redactor.with_stars(found.problem), _LONGEST_PROBLEM), found.trouble)
            if holder.failure is None:
                self._log.warn("identity.error", kind=kind, error=found.problem)
        holder.take(found, self._clock())

    async def _look_up(self, identity: Identity) -> Credential | NoCredential:
        """The child has all of our environment, since a helper such as `az` may need any of it."""
        program = Program([sys.executable, "-P", "-m", _PROGRAM], os.environ | python_environment())
        try:
            async with asyncio.timeout(TIMEOUT), self._kernel.spawn(program, patience=0, grace=0) as child:
                child.write(msgspec.json.encode(identity) + b"\n")
                answer = await child.stdout.read()
            found: Credential | NoCredential = msgspec.json.decode(answer, type=Credential | NoCredential)
        except TimeoutError:
            return NoCredential(f"none came within {show_duration(TIMEOUT)}", "unreachable")
        except SpawnError as error:
            return NoCredential(f"its library could not be started: {error}", "unreachable")
        except msgspec.DecodeError:
            return NoCredential("its library stopped without an answer", "unreachable")
        return _checked(found) if isinstance(found, Credential) else found


def _checked(credential: Credential) -> Credential | NoCredential:
    """An HTTP client would quote a bad header in its error."""
    if not all(value.isascii() and value.isprintable() for value in credential.headers.values()):
        return NoCredential("the token cannot be sent in an HTTP header")
    if not credential.lasts > 0:
        return NoCredential("the token has expired already. Check this machine's clock")
    return msgspec.structs.replace(credential, lasts=min(credential.lasts, 24 * 3600))


def identity_of(endpoint: EndpointSettings, model: ModelSettings, tls_ca: str | None) -> Identity | None:
    if (auth := model.access_to(endpoint).auth) is None:
        return None
    region = re.search(_AWS_REGION, urlsplit(endpoint.url.value).hostname or "")
    return Identity(
        auth.kind,
        auth.scopes or _SCOPES.get(auth.kind, ()),
        auth.region or (region[1] if region else None),
        auth.service,
        auth.source,
        auth.profile,
        auth.sso_start_url,
        auth.account_id,
        auth.role_name,
        issuer=auth.issuer.value if auth.issuer else None,
        token_url=auth.token_url.value if auth.token_url else None,
        client_id=auth.client_id,
        client_secret=auth.client_secret.value if auth.client_secret else None,
        tls_ca=tls_ca,
    )
