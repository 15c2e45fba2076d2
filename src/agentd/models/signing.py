"""Putting a lent credential on a request, with AWS's Signature Version 4 if it has keys for that."""

import hashlib
import hmac
import time
from urllib.parse import quote

import httpx2

from agentd.base.identity import Credential, SigningKeys
from agentd.models.errors import ModelError

_ALGORITHM = "AWS4-HMAC-SHA256"


def with_credential(credential: Credential, request: httpx2.Request) -> httpx2.Request:
    request.headers.update(credential.headers)
    if credential.signing:
        request.headers["x-amz-date"] = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        request.headers["authorization"] = _signature(credential.signing, request)
    return request


def _signature(keys: SigningKeys, request: httpx2.Request) -> str:
    """Other headers stay unsigned, since a proxy may change them."""
    stamp = request.headers["x-amz-date"]
    if (key := keys.by_day.get(day := stamp[:8])) is None:
        raise ModelError("account", "the clock was set to another day since the signing keys were made")
    names = sorted(name for name in request.headers if name in ("host", "content-type") or name.startswith("x-amz-"))
    path, _, query = request.url.raw_path.decode().partition("?")
    pairs = sorted(pair.partition("=")[::2] for pair in query.split("&") if pair)
    canonical = [
        request.method,
        quote(path, safe="/~"),  # It is encoded already, and every service but S3 encodes it again.
        "&".join(map("=".join, pairs)),
        "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in names),
        ";".join(names),
        hashlib.sha256(request.content).hexdigest(),
    ]
    scope = f"{day}/{keys.region}/{keys.service}/aws4_request"
    signed = "\n".join([_ALGORITHM, stamp, scope, hashlib.sha256("\n".join(canonical).encode()).hexdigest()])
    signature = hmac.digest(bytes.fromhex(key), signed.encode(), "sha256").hex()
    return f"{_ALGORITHM} Credential={keys.access_key}/{scope}, SignedHeaders={';'.join(names)}, Signature={signature}"
