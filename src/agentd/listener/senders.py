"""The senders of webhooks: how each proves itself, names a delivery, wraps its body and wants to be answered."""

import base64
import hashlib
import hmac
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar
from urllib.parse import parse_qsl

from starlette.responses import PlainTextResponse, Response

from agentd.base.serving import bearer_of
from agentd.base.values import Json, as_text, parse_json
from agentd.config.credentials import is_credential
from agentd.listener.limits import Unauthenticated, answer
from agentd.runtime.access import Denied
from agentd.runtime.control.webhooks import DeliveryId
from agentd.workflow.steps.network import Auth, Hmac, standard_key

TOLERANCE = 300
"""How many seconds a signed timestamp may be from our clock."""
_MOST_FIELDS = 10_000
_FORM = "application/x-www-form-urlencoded"
_LONGEST_SSL_CHECK = 1024

Headers = Mapping[str, str]


@dataclass(frozen=True)
class Received:
    """A request, with its body as it arrived."""

    headers: Headers
    query: Mapping[str, str]
    raw: bytes

    @cached_property
    def is_form(self) -> bool:
        return self._media_type == _FORM and self.raw.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] not in (b"{", b"[")

    @cached_property
    def parsed(self) -> Json:
        """`curl -d` calls JSON a form too. Raises `Denied`."""
        text = self.raw.decode("utf-8-sig", "replace")
        try:
            if self.is_form:
                return dict(parse_qsl(text, True, max_num_fields=_MOST_FIELDS))
            return parse_json(text) if text and self._media_type.endswith(("json", _FORM)) else text
        except ValueError as error:
            raise Denied(f"the body cannot be read: {error}") from None

    @cached_property
    def unwrapped(self) -> Json:
        """The body, or if it is a form with a field `payload`, the JSON in that. Raises `Denied`."""
        if not (self.is_form and "payload" in self.parsed):
            return self.parsed
        try:
            return parse_json(self.parsed["payload"])
        except ValueError as error:
            raise Denied(f"the form's payload cannot be read: {error}") from None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.raw or as_text(dict(self.query)).encode()).hexdigest()

    def field(self, name: str) -> str:
        """A text field of the body, or nothing."""
        value = self.parsed.get(name) if isinstance(self.parsed, dict) else None
        return value if isinstance(value, str) else ""

    @property
    def _media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


class Sender:
    """Any sender, with nothing to prove. Each subclass changes what its sender does differently."""

    signature_headers: tuple[str, ...] = ()
    """A request must have one of these. None of them reaches the run."""
    waits_for_output: ClassVar[bool] = True
    """Whether, under `respond: sync`, a refusal serves it better than a run that is held back."""

    def __init__(self, secret: str = "") -> None:
        self._secret = secret

    def check_headers(self, headers: Headers) -> None:
        """Checks what can be checked before the body is read. Raises `Unauthenticated`."""
        if self.signature_headers and not any(name in headers for name in self.signature_headers):
            raise Unauthenticated(f"sign the body, in {self.signature_headers[0]}")

    def probe(self, request: Received) -> Response | None:
        """As `handshake`, for a test that the sender does not sign."""
        return None

    def verify(self, request: Received) -> None:
        """Raises `Unauthenticated`."""

    def handshake(self, request: Received) -> Response | None:
        """The answer to a request that only tests the address, and so starts no run."""
        return None

    def identify(self, request: Received) -> DeliveryId:
        if key := request.headers.get("idempotency-key"):
            return DeliveryId(key, fingerprint=request.digest)
        return DeliveryId(request.headers.get("x-github-delivery", ""))

    def body(self, request: Received) -> Json:
        return request.unwrapped if "x-github-event" in request.headers else request.parsed

    def payload(self, request: Received) -> Json:
        headers = {
            name: value
            for name, value in request.headers.items()
            if name == "idempotency-key" or not (is_credential(name) or name in self.signature_headers)
        }
        return {"body": self.body(request), "headers": headers, "query": {**request.query}}

    def respond(self, result: dict[str, Json], status: int) -> Response:
        return Response(status_code=status) if status == 204 else answer(result, status)

    def _sign(self, *parts: bytes) -> bytes:
        return hmac.digest(self._secret.encode(), b"".join(parts), "sha256")


class BearerSender(Sender):
    """Any sender that has a token."""

    def check_headers(self, headers: Headers) -> None:
        if not hmac.compare_digest(bearer_of(headers) or b"", self._secret.encode()):
            raise Unauthenticated("send the token, as Authorization: Bearer TOKEN")


class HmacSender(Sender):
    """Any sender that signs the body alone."""

    def __init__(self, secret: str, rule: Hmac) -> None:
        super().__init__(secret)
        self.signature_headers = (rule.header.lower(),)
        self._prefixes = ("sha256=", "") if rule.prefix is None else (rule.prefix,)

    def verify(self, request: Received) -> None:
        digest = self._sign(request.raw)
        forms = digest.hex(), digest.hex().upper(), base64.b64encode(digest).decode()
        expected = [prefix + form for prefix in self._prefixes for form in forms]
        _check_signature([request.headers[self.signature_headers[0]]], *expected)


class GitHub(Sender):
    """GitHub signs the body, but not the time, the delivery's id or the event's name."""

    signature_headers = ("x-hub-signature-256",)
    waits_for_output = False

    def verify(self, request: Received) -> None:
        _check_signature([request.headers["x-hub-signature-256"]], f"sha256={self._sign(request.raw).hex()}")

    def handshake(self, request: Received) -> Response | None:
        return answer({"run": None}) if request.headers.get("x-github-event") == "ping" else None

    def identify(self, request: Received) -> DeliveryId:
        key = request.headers.get("x-github-delivery") or request.digest
        return DeliveryId(key, signed=request.digest, event=request.headers.get("x-github-event", ""))

    def body(self, request: Received) -> Json:
        return request.unwrapped


class Standard(Sender):
    """Standard Webhooks signs the id, the time and the body. Svix sends the same under its own names."""

    signature_headers = "webhook-signature", "svix-signature"
    waits_for_output = False

    def check_headers(self, headers: Headers) -> None:
        if "webhook-challenge" not in headers:
            super().check_headers(headers)

    def probe(self, request: Received) -> Response | None:
        """The challenge is signed with a key derived from ours, so the answer is no signature of a delivery."""
        if (challenge := request.headers.get("webhook-challenge")) is None:
            return None
        key = hmac.digest(standard_key(self._secret), b"wev-v1", "sha256")
        return Response(None, 204, {"webhook-challenge-response": _v1(key, challenge.encode("latin-1"))})

    def verify(self, request: Received) -> None:
        id, timestamp, signatures = (self._header(request, name) for name in ("id", "timestamp", "signature"))
        if not id:
            raise Unauthenticated("send the delivery's id, in webhook-id")
        signed = f"{id}.{timestamp}.".encode("latin-1") + request.raw
        _check_signature(signatures.split(), _v1(standard_key(self._secret), signed))
        _check_time(timestamp)

    def identify(self, request: Received) -> DeliveryId:
        return DeliveryId(self._header(request, "id"))

    def body(self, request: Received) -> Json:
        return request.parsed

    def _header(self, request: Received, name: str) -> str:
        return request.headers.get(f"webhook-{name}") or request.headers.get(f"svix-{name}", "")


class GitLab(Standard):
    """GitLab sends a secret token as it is. With a signing token, `whsec_...`, it follows Standard Webhooks."""

    def check_headers(self, headers: Headers) -> None:
        token = headers.get("x-gitlab-token", "").encode("latin-1")
        if not (self._is_signed(headers) or hmac.compare_digest(token, self._secret.encode())):
            raise Unauthenticated("send the secret token, in X-Gitlab-Token")

    def probe(self, request: Received) -> Response | None:
        return None

    def verify(self, request: Received) -> None:
        if self._is_signed(request.headers):
            super().verify(request)

    def identify(self, request: Received) -> DeliveryId:
        """Events that set each other off share a UUID, so that alone does not tell them apart."""
        if key := request.headers.get("webhook-id") or request.headers.get("idempotency-key"):
            return DeliveryId(key)
        uuid = request.headers.get("x-gitlab-event-uuid")
        return DeliveryId(f"{uuid}/{request.digest}" if uuid else "")

    def _is_signed(self, headers: Headers) -> bool:
        return self._secret.startswith("whsec_") and "webhook-signature" in headers and "webhook-id" in headers


class Slack(Sender):
    """Slack signs the time and the body. Events come as JSON, and slash commands and interactions as forms."""

    signature_headers = ("x-slack-signature",)
    waits_for_output = False

    def check_headers(self, headers: Headers) -> None:
        """Its test of a certificate may be unsigned, and only the body shows that a request is one."""

    def probe(self, request: Received) -> Response | None:
        is_check = len(request.raw) <= _LONGEST_SSL_CHECK and request.is_form and request.field("ssl_check") == "1"
        return Response() if is_check else None

    def verify(self, request: Received) -> None:
        super().check_headers(request.headers)
        timestamp = request.headers.get("x-slack-request-timestamp", "")
        digest = self._sign(f"v0:{timestamp}:".encode("latin-1"), request.raw)
        _check_signature([request.headers["x-slack-signature"]], f"v0={digest.hex()}")
        _check_time(timestamp)

    def handshake(self, request: Received) -> Response | None:
        if request.field("type") == "url_verification":
            return answer({"challenge": request.field("challenge")})
        return None

    def identify(self, request: Received) -> DeliveryId:
        """A command or an interaction has no id of its own, but its body holds a new `trigger_id` each time."""
        return DeliveryId(request.field("event_id") or request.digest)

    def body(self, request: Received) -> Json:
        """Without `token`, which is Slack's older credential."""
        body = request.unwrapped
        return {name: value for name, value in body.items() if name != "token"} if isinstance(body, dict) else body

    def respond(self, result: dict[str, Json], status: int) -> Response:
        """Slack takes only 200 for an acknowledgement, and shows a command's answer to the person who gave it."""
        if "error" in result:
            return answer(result, status, {"x-slack-no-retry": "1"})
        output = result.get("output")
        if output is None:
            return Response()
        return answer(output) if isinstance(output, dict) else PlainTextResponse(as_text(output))


class Stripe(Sender):
    """Stripe signs the time and the body, once with each secret that is live. A retry keeps the event's `id`."""

    signature_headers = ("stripe-signature",)
    waits_for_output = False

    def verify(self, request: Received) -> None:
        fields = [each.strip().partition("=") for each in request.headers["stripe-signature"].split(",")]
        timestamp = next((value for name, _, value in fields if name == "t"), "")
        digest = self._sign(f"{timestamp}.".encode("latin-1"), request.raw)
        _check_signature((value for name, _, value in fields if name == "v1"), digest.hex())
        _check_time(timestamp)

    def identify(self, request: Received) -> DeliveryId:
        return DeliveryId(request.field("id") or request.digest)

    def body(self, request: Received) -> Json:
        return request.parsed


_SENDERS = {
    "bearer": BearerSender,
    "github": GitHub,
    "gitlab": GitLab,
    "slack": Slack,
    "stripe": Stripe,
    "standard": Standard,
}
_MARKS = {"x-github-event", "x-gitlab-event"}.union(*(each.signature_headers for each in _SENDERS.values()))


def sender_for(auth: Auth, secret: str) -> Sender:
    return HmacSender(secret, auth.hmac) if auth.hmac else _SENDERS[auth.scheme](secret)


def looks_like_a_delivery(headers: Headers) -> bool:
    return any(name in headers for name in _MARKS)


def _v1(key: bytes, signed: bytes) -> str:
    return f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"


def _check_signature(given: Iterable[str], *expected: str) -> None:
    if not any(hmac.compare_digest(each.encode("latin-1"), right.encode()) for each in given for right in expected):
        raise Unauthenticated("the signature does not match the body. Check that both sides have the same secret")


def _check_time(timestamp: str) -> None:
    if not (timestamp.isdecimal() and len(timestamp) < 20):
        raise Unauthenticated("the timestamp is not a whole number of seconds")
    if (distance := abs(time.time() - int(timestamp))) > TOLERANCE:
        raise Unauthenticated(f"its timestamp is {distance:,.0f} s off, and the limit is {TOLERANCE}. Check the clocks")
