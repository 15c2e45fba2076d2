"""A cloud identity for a model: what to ask its library for, and the short-lived credential that a worker is lent."""

from typing import Literal

from agentd.base.values import Value

IdentityKind = Literal["aws", "google", "azure", "oauth2"]
AwsSource = Literal["env", "static", "imds", "irsa", "sso"]
NO_CREDENTIAL = "its auth gave no credential"


class Identity(Value, frozen=True):
    """The `auth` of a model, with its defaults filled in. It may hold a secret, so no worker is given it."""

    kind: IdentityKind
    scopes: tuple[str, ...] = ()
    region: str | None = None
    service: str = ""
    source: AwsSource | None = None
    profile: str | None = None
    sso_start_url: str | None = None
    account_id: str | None = None
    role_name: str | None = None
    issuer: str | None = None
    token_url: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    tls_ca: str | None = None


class SigningKeys(Value, frozen=True):
    """Keys for AWS's Signature Version 4, in hex, by the day as `YYYYMMDD`.

    Each is derived from the secret key, and is of no use on another day, in another region or for another service.
    """

    access_key: str
    region: str
    service: str
    by_day: dict[str, str]


class Credential(Value, frozen=True, tag=True):
    """Headers for each request, and perhaps keys to sign it with. It `lasts` this many seconds from when it was got."""

    headers: dict[str, str]
    lasts: float
    signing: SigningKeys | None = None


class NoCredential(Value, frozen=True, tag=True):
    """Why none could be got. It counts as the same `trouble` with the endpoint itself would."""

    problem: str
    trouble: Literal["busy", "unreachable", "account"] = "account"
