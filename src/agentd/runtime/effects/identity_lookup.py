"""A short-lived child that gets one credential from a vendor's library.

Those libraries are large, block, and start programs of their own, so the supervisor loads none of them. This reads an
`Identity` from stdin, and writes a `Credential` or a `NoCredential`. AWS's secret key never leaves it.
"""

import gc
import hmac
import os
import sys
import time
from collections.abc import Iterator
from datetime import UTC
from pathlib import Path
from typing import Any, assert_never

import msgspec

from agentd.base.errors import explain
from agentd.base.identity import Credential, Identity, NoCredential, SigningKeys
from agentd.base.urls import check_url, is_loopback

_HOUR = 3600
_DAY = 24 * _HOUR
_TIMEOUT = 20
_AWS_METHODS = {
    "env": "env",
    "static": "env",
    "imds": "iam-role",
    "irsa": "assume-role-with-web-identity",
    "sso": "sso",
}
"""The provider in botocore's chain that each `source` stands for."""
_UNREACHABLE = {"ConnectionError", "TimeoutError", "HTTPClientError", "TransportError", "ServiceRequestError"}
"""The names under which the libraries raise, or wrap, a failure to reach an issuer."""


def main() -> None:
    gc.disable()
    identity = msgspec.json.decode(sys.stdin.buffer.readline(), type=Identity)
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as answer:
        for stream in (sys.stdout, sys.stderr):  # What a library or its programs print may hold a secret.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        answer.write(msgspec.json.encode(look_up(identity)) + b"\n")


def look_up(identity: Identity) -> Credential | NoCredential:
    try:
        match identity.kind:
            case "aws":
                return _from_aws(identity)
            case "google":
                return _from_google(identity)
            case "azure":
                return _from_azure(identity)
            case "oauth2":
                return _from_oauth2(identity)
            case _:
                assert_never(identity.kind)
    except Exception as error:  # Each library has errors of its own, and lets those of its plumbing through.
        problem, causes = " ".join((str(error) or explain(error)).split()), list(_causes(error))
        if any(map(_says_busy, causes)):
            return NoCredential(problem, "busy")
        is_unreachable = any(kind.__name__ in _UNREACHABLE for each in causes for kind in type(each).__mro__)
        return NoCredential(problem, "unreachable" if is_unreachable else "account")


def _from_aws(identity: Identity) -> Credential:
    from botocore.session import Session

    session = Session(profile=identity.profile)
    if not (region := identity.region or os.environ.get("AWS_REGION") or session.get_config_variable("region")):
        raise ValueError("no region is set. Give auth.region")
    session.set_config_variable("region", session.get_config_variable("region") or region)
    if (credentials := _aws_credentials(session, identity, region)) is None:
        raise ValueError(f"AWS's SDK found none in {identity.source or 'any of the places where it looks'}")
    keys = credentials.get_frozen_credentials()
    expires_within = getattr(credentials, "refresh_needed", lambda _: False)
    lasts = next((seconds for seconds in range(_HOUR, 0, -30) if not expires_within(seconds)), 1)
    days = {time.strftime("%Y%m%d", time.gmtime(time.time() + ahead)) for ahead in (0, _DAY)}
    by_day = {day: _signing_key(keys.secret_key, day, region, identity.service) for day in days}
    headers = {"x-amz-security-token": keys.token} if keys.token else {}
    return Credential(headers, lasts, SigningKeys(keys.access_key, region, identity.service, by_day))


def _aws_credentials(session: Any, identity: Identity, region: str) -> Any:
    from botocore.credentials import DeferredRefreshableCredentials, SSOCredentialFetcher
    from botocore.utils import JSONFileCache, SSOTokenLoader

    if identity.sso_start_url:
        logins = SSOTokenLoader(JSONFileCache(str(Path.home() / ".aws/sso/cache")))  # Where `aws sso login` writes.
        place = identity.sso_start_url, region, identity.role_name, identity.account_id
        fetcher = SSOCredentialFetcher(*place, session.create_client, logins)
        return DeferredRefreshableCredentials(fetcher.fetch_credentials, "sso")
    if identity.source is None:
        return session.get_credentials()
    return session.get_component("credential_provider").get_provider(_AWS_METHODS[identity.source]).load()


def _signing_key(secret: str, day: str, region: str, service: str) -> str:
    key = f"AWS4{secret}".encode()
    for part in (day, region, service, "aws4_request"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def _from_google(identity: Identity) -> Credential:
    import google.auth
    from google.auth.transport.requests import Request

    credentials, _ = google.auth.default(scopes=list(identity.scopes))
    credentials.refresh(Request())  # type: ignore[no-untyped-call]
    headers = {"authorization": f"Bearer {credentials.token}"}
    if credentials.quota_project_id:
        headers["x-goog-user-project"] = credentials.quota_project_id
    expiry = credentials.expiry
    return Credential(headers, expiry.replace(tzinfo=UTC).timestamp() - time.time() if expiry else _HOUR)


def _from_azure(identity: Identity) -> Credential:
    from azure.identity import DefaultAzureCredential

    chosen: dict[str, Any] = {"managed_identity_client_id": identity.client_id} if identity.client_id else {}
    token = DefaultAzureCredential(**chosen).get_token(*identity.scopes)
    return Credential({"authorization": f"Bearer {token.token}"}, token.expires_on - time.time())


class _Refusal(Exception):
    def __init__(self, status_code: int, text: str) -> None:
        super().__init__(f"the issuer answered HTTP {status_code}: {text}")
        self.status_code = status_code


class _Issuer(msgspec.Struct):
    token_endpoint: str


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = _HOUR


def _from_oauth2(identity: Identity) -> Credential:
    """The client proves itself in the form, and with Basic if that is refused. Servers differ in which they take."""
    url, scope = identity.token_url or _token_url_of(identity), " ".join(identity.scopes)
    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    client = {"client_id": identity.client_id, "client_secret": identity.client_secret}
    response = _request(identity, "POST", url, data=form | client)
    if response.status_code == 401:
        response = _request(identity, "POST", url, data=form, auth=tuple(client.values()))
    grant = msgspec.json.decode(_checked(response), type=_Grant, strict=False)
    return Credential({"authorization": f"Bearer {grant.access_token}"}, grant.expires_in)


def _token_url_of(identity: Identity) -> str:
    root = f"{str(identity.issuer).rstrip('/')}/.well-known"
    response = _request(identity, "GET", f"{root}/openid-configuration")
    if response.status_code == 404:
        response = _request(identity, "GET", f"{root}/oauth-authorization-server")
    check_url(url := msgspec.json.decode(_checked(response), type=_Issuer).token_endpoint)
    return url


def _request(identity: Identity, method: str, url: str, **options: Any) -> Any:
    import httpx2

    from agentd.base import tls

    trust = tls.context_for(url, identity.tls_ca)
    return httpx2.request(method, url, verify=trust, trust_env=not is_loopback(url), timeout=_TIMEOUT, **options)


def _checked(response: Any) -> bytes:
    if not response.is_success:
        raise _Refusal(response.status_code, response.text)
    return bytes(response.content)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _says_busy(error: BaseException) -> bool:
    """botocore keeps the status in a response, Azure's errors have it as ours do, and Google's say what it means."""
    match getattr(error, "response", None):
        case {"ResponseMetadata": {"HTTPStatusCode": int(status)}}:
            pass
        case _:
            status = getattr(error, "status_code", None) or 0
    return status >= 500 or status == 429 or getattr(error, "retryable", False)


if __name__ == "__main__":
    main()
