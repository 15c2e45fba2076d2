"""The three clouds on one loopback port: their issuers, their metadata servers and their models. All keys are made up.

`Cloud.env` points each vendor's library here, and makes this their proxy too, so nothing can leave the machine.
"""

import json
import struct
import threading
import time
import zlib
from collections import deque
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import Session
from botocore.validate import validate_parameters

ACCESS_KEY, SECRET_KEY = "AKIAMADEUP0000000000", "made-up-secret-key-0123456789"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
EVENT_STREAM = "application/vnd.amazon.eventstream"


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    data: bytes

    @property
    def body(self):
        return json.loads(self.data)

    @property
    def form(self):
        return dict(parse_qsl(self.data.decode()))


class Response(NamedTuple):
    body: object
    status: int = 200
    headers: dict = {}


def frame(kind, payload, sort="event"):
    """One message of an event stream."""
    named = {":message-type": sort, f":{sort}-type": kind, ":content-type": "application/json"}
    headers = b"\x01n\x04\0\0\0\x07"  # One that is a number, and not text.
    for name, value in named.items():
        headers += bytes([len(name)]) + name.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


def converse_stream(*blocks, reason="end_turn", **usage):
    """Each block is a list of its deltas, after its start if it is a call."""
    frames = [frame("messageStart", {"role": "assistant", "p": "abc"})]
    for index, block in enumerate(blocks):
        for piece in block:
            is_start = "name" in piece.get("toolUse", ())
            kind, field = ("contentBlockStart", "start") if is_start else ("contentBlockDelta", "delta")
            frames.append(frame(kind, {"contentBlockIndex": index, field: piece}))
        frames.append(frame("contentBlockStop", {"contentBlockIndex": index}))
    usage = {"inputTokens": 5, "outputTokens": 7, "totalTokens": 12} | usage
    frames += frame("messageStop", {"stopReason": reason}), frame("metadata", {"usage": usage})
    return streamed(*frames)


def streamed(*frames):
    return Response(b"".join(frames), headers={"content-type": EVENT_STREAM})


@cache
def bedrock_operation(name):
    return Session().get_service_model("bedrock-runtime").operation_model(name)


def problem_with_signature(request, region="eu-west-1", service="bedrock"):
    """Signs the request again with botocore, and compares."""
    fields = dict(part.split("=", 1) for part in request.headers["authorization"].partition(" ")[2].split(", "))
    signed = {name: request.headers[name] for name in fields["SignedHeaders"].split(";")}
    if not {"host", *(name for name in request.headers if name.startswith("x-amz-"))} <= signed.keys():
        return "a header that must be signed is not"
    again = AWSRequest(request.method, f"http://{request.headers['host']}{request.path}", signed, request.data)
    again.context["timestamp"] = request.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), service, region)
    expected = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
    return None if (fields["Signature"], fields["Credential"]) == (expected, signer.scope(again)) else "it differs"


class Cloud:
    """Each token that it issues has the next number. A model takes the next of `replies`, or else says `Hello.`."""

    def __init__(self, folder):
        self.tokens, self.asked, self.calls, self.strays = [], [], [], []
        self.replies, self.issuer_failures = deque(), deque()
        self.lasts = 3600
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://{(host := f'127.0.0.1:{self._server.server_port}')}"
        self.env = {
            **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], self.url),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
            **dict.fromkeys(["HOME", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR"], str(folder)),
            **dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"], host),
            "GCE_METADATA_MTLS_MODE": "none",
            "NO_GCE_CHECK": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_MAX_ATTEMPTS": "1",
            "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": self.url,
            "IDENTITY_ENDPOINT": f"{self.url}/msi",
            "IDENTITY_HEADER": "made-up-identity-header",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert self.strays == []

    def _handler(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                data = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                body, status, more = answer(Request(self.command, self.path, headers, data))
                sent = body.encode() if isinstance(body, str) else body
                sent = sent if isinstance(sent, bytes) else json.dumps(sent).encode()
                kind = "text/plain" if isinstance(body, str) else "application/json"
                self.send_response(status)
                for name, value in ({"content-type": kind, "metadata-flavor": "Google"} | more).items():
                    self.send_header(name, value)
                self.send_header("content-length", str(len(sent)))
                self.end_headers()
                self.wfile.write(sent)

            do_GET = do_POST = do_PUT = do_CONNECT = respond

            def log_message(self, *_):
                pass

        return Handler

    def _answer(self, request):
        path = request.path.partition("?")[0]
        if not path.startswith("/"):
            self.strays.append(request.path)
            return Response("", 403)
        if path.endswith(("/converse", "/converse-stream", "/chat/completions", "awPredict")):
            self.calls.append(request)
            return self._model(request, path)
        if (plain := self._metadata(request, path)) is not None:
            return Response(plain)
        if path.endswith("/models"):
            return Response("", 404)
        self.asked.append(request)
        if self.issuer_failures:
            return self.issuer_failures.popleft()
        self.tokens.append(f"made-up-token-{len(self.tokens) + 1:04}")
        return Response(self._grant(path, self.tokens[-1], time.time() + self.lasts))

    def _metadata(self, request, path):
        if path.endswith("/service-accounts/default/"):
            return {"email": "default", "scopes": []}
        return {
            "/latest/api/token": "session",
            "/latest/meta-data/iam/security-credentials/": "role",
            "/computeMetadata/v1/project/project-id": "project",
            "/computeMetadata/v1/universe/universe-domain": "googleapis.com",
            "/issuer/.well-known/openid-configuration": {"token_endpoint": f"{self.url}/token"},
            "/": "" if request.method == "GET" else None,
        }.get(path)

    def _grant(self, path, token, until):
        expiry = f"{datetime.fromtimestamp(until, UTC):%Y-%m-%dT%H:%M:%SZ}"
        keys = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY, "Expiration": expiry}
        if path.endswith("/security-credentials/role"):
            return keys | {"Code": "Success", "Token": token}
        if path == "/federation/credentials":
            sso = {"accessKeyId": ACCESS_KEY, "secretAccessKey": SECRET_KEY, "sessionToken": token}
            return {"roleCredentials": sso | {"expiration": int(until * 1000)}}
        if path == "/":
            fields = "".join(f"<{name}>{value}</{name}>" for name, value in (keys | {"SessionToken": token}).items())
            result = "AssumeRoleWithWebIdentityResult"
            return f"<Response><{result}><Credentials>{fields}</Credentials></{result}></Response>"
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.lasts, "expires_on": int(until)}

    def _model(self, request, path):
        if "/converse" in path:
            try:
                given = request.body | {"modelId": unquote(path.split("/")[-2])}
                validate_parameters(given, bedrock_operation("ConverseStream").input_shape)
            except Exception as error:
                return Response({"message": str(error)}, 400)
        if self.replies:
            reply = self.replies.popleft()
            return reply(request) if callable(reply) else reply
        if "/converse" in path:
            return converse_stream([{"text": "Hello."}])
        if path.endswith("awPredict"):
            content = [{"type": "text", "text": "Hello."}]
            return Response({"type": "message", "content": content, "stop_reason": "end_turn"})
        return Response({"choices": [{"index": 0, "message": {"content": "Hello."}, "finish_reason": "stop"}]})
