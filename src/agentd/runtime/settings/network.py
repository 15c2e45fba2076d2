"""The `a2a`, `webhooks` and `interface` sections of the settings: the listeners, their callers, and peers."""

from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo

from agentd.base.urls import UNIX, check_url, is_loopback
from agentd.base.values import Json
from agentd.config.fields import (
    FilePath,
    Many,
    Section,
    Timeout,
    parsed,
    required,
    resolve_path,
    section,
    setting,
    text_of,
)
from agentd.config.origin import Text, origin_of
from agentd.config.secrets import Headers, Secret, Token, vault_of
from agentd.runtime.access import Role
from agentd.workflow.fields import Id

LINKS_PATH = "/decide/"
"""Where both listeners serve the links of requests."""
_LONGEST_SOCKET_PATH = 103


class Place(NamedTuple):
    """An address to listen on: a host and port, or a socket's path."""

    scheme: str
    host: str = "localhost"
    port: int = 0
    path: Path | None = None

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{UNIX}{self.path}" if self.path else f"{self.scheme}://{host}:{self.port}"

    @property
    def is_local(self) -> bool:
        return self.path is not None or is_loopback(self.url)


def _socket_path(value: str) -> Path:
    path = resolve_path(Text(value.strip().removeprefix(UNIX), origin_of(value))).absolute()
    if len(bytes(path)) > _LONGEST_SOCKET_PATH:
        raise ValueError(f"a socket's path may have {_LONGEST_SOCKET_PATH} bytes, and {path} has more.")
    return path


def _place(value: Json, _: object) -> Place:
    if text_of(value).strip().startswith(UNIX):
        return Place("http", path=_socket_path(value))
    try:
        parts = urlsplit(value.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port is None:
            raise ValueError
        if parts.path.strip("/") or parts.query or parts.username or not parts.hostname.encode("idna"):
            raise ValueError
    except ValueError:
        raise ValueError(f"{value!r} is not https://HOST:PORT, http://127.0.0.1:PORT or unix:///PATH.") from None
    place = Place(parts.scheme, parts.hostname, parts.port)
    if place.scheme == "http" and not place.is_local:
        raise ValueError(f"{place.url} is plain http:// off loopback. Use https:// with tls, or a local tunnel.")
    return place


def _peer_url(value: Json, info: ValidationInfo) -> Secret:
    if text_of(value).strip().startswith(UNIX):
        return Secret(f"{UNIX}{_socket_path(value)}")
    url = vault_of(info).named("url", value).strip()
    check_url(url)
    return Secret(url)


def _origin(origin: str) -> str:
    origin = origin.strip().lower().rstrip("/")
    parts = urlsplit(origin)
    if parts.scheme not in ("http", "https") or not parts.hostname or origin != f"{parts.scheme}://{parts.netloc}":
        raise ValueError(f"{origin!r} is not an origin. Write it like https://console.example.com.")
    return origin


def _public_url(url: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        is_plain = url.isascii() and url.isprintable() and not set(url) & set(" ?#@<>")
        if not (is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            raise ValueError
    except ValueError:
        raise ValueError(f"{url!r} is not https://HOST or https://HOST/PATH, in ASCII.") from None
    if parts.scheme == "http" and not is_loopback(url):
        raise ValueError(f"{url} is plain http:// off loopback, where others could read a link. Use https://.")
    return url


def _not_empty(token: Secret) -> Secret:
    if not token.value:
        raise ValueError("is empty.")
    return token


Listen = Annotated[Place, *parsed(_place, "URL", "string")]
Bearer = Annotated[Token, AfterValidator(_not_empty)]


class Certificate(Section):
    """A listener's TLS certificate and key."""

    cert: FilePath | None = setting(None, "The certificate chain, in PEM. A renewed one is picked up.")
    key: FilePath | None = setting(None, "Its private key.")


class Tls(Certificate):
    """A listener's TLS certificate and key, and the authority for its callers' certificates."""

    client_ca: FilePath | None = setting(None, "The authority that signs the certificates of callers.")


class Match(Section):
    """The credentials that identify a caller."""

    san: str | None = setting(None, "A glob over the names in a caller's certificate: DNS, URI, email or IP.")
    bearer: Bearer | None = setting(None, "A token.")
    uid: Annotated[int, Field(ge=0, strict=True)] | None = setting(None, "A user id, on a unix socket.")


class PrincipalRule(Section):
    """A rule that gives a role to the callers that it matches."""

    match: Match = required("What a caller must have. If it gives several, all of them.")
    role: Role = required("What it may do.")
    grants: Many[str] = setting([], "Globs over the workflows that a `user` or an `agent` may run.")
    name: Id | None = setting(None, "Owns its tasks, and is journaled. By default it comes from the credential.")


class Peer(Section):
    """Another A2A agent, to which this one may delegate."""

    name: Id = required("What steps and the model call it.")
    endpoint: Annotated[Secret, *parsed(_peer_url, "URL", "string")] = required("Its base URL, or `unix:///PATH`.")
    description: str = setting("", "What it is good for. The model is told this.")
    bearer: Bearer | None = setting(None, "The token to send it.")
    headers: Headers = setting({}, "Sent with each request.")
    client_cert: FilePath | None = setting(None, "The certificate to show it. A renewed one is picked up.")
    client_key: FilePath | None = setting(None, "That certificate's key, unless the same file holds it.")

    def __hash__(self) -> int:
        return hash(self.name)


class A2aSettings(Section):
    """The A2A listener, who may call it, and the peers that this agent may call."""

    listen: Listen | None = setting(None, "`https://HOST:PORT`, `http://` on loopback, or `unix:///PATH`.")
    tls: Tls = section()
    bearer: Bearer | None = setting(None, "A token whose holder is an operator.")
    principals: Many[PrincipalRule] = setting([], "Who else may call. The first match wins.")
    description: str = setting("", "What the agent's public card says of it.")
    tools: Many[str] | None = setting(None, "Globs that narrow the tools of a conversation, as a step's `tools` do.")
    peers: Many[Peer] = setting([], "The agents that this one may delegate to.")

    @property
    def has_credentials(self) -> bool:
        return bool(self.bearer or self.principals or self.tls.client_ca)


class WebhooksSettings(Section):
    """The listener for webhooks."""

    listen: Listen | None = setting(None, "Where `webhook` starts are served, in the form of `a2a.listen`.")
    tls: Certificate = section()


class PairingSettings(Section):
    """Signing a client in with a code."""

    enabled: bool = setting(False, "Let an operator's `/pair` show a code that signs another client in.")
    role: Role = setting("operator", "The role that it gives.")
    ttl: Timeout = setting("12h", "How long that client stays signed in.")


class InterfaceSettings(Section):
    """The web and terminal clients, and the page on which a request is decided."""

    enabled: bool = setting(False, "Serve the web client at `/ui/`.")
    debug: bool = setting(False, "Give the clients a screen for the live feed.")
    origins: Many[Annotated[str, AfterValidator(_origin)]] = setting(
        [], "Further origins, and so hosts, that the listener answers to, such as a proxy's."
    )
    public_url: Annotated[str, AfterValidator(_public_url)] | None = setting(
        None, "Where people reach `webhooks.listen` or `a2a.listen`. It gives each request a link."
    )
    pairing: PairingSettings = section()
