"""An OAuth authorization server on loopback, which also stands guard in front of an MCP server.

Its consent page says yes at once, unless `denies`. Each refresh token works once.
"""

import base64
import hashlib
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import jwt


class Authority:
    def __init__(self, upstream):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.issuer = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.issuer}/mcp"
        self.upstream = upstream
        self.lifetime = 3600
        self.denies = self.is_down = False
        self.registers = True
        self.public_key = None
        self.needs = {}
        """The scope that a tool needs, beyond `read`."""
        self.grants, self.revoked = [], []
        self.codes, self.access, self.refresh = {}, {}, {}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def entry(self, **settings):
        return {"name": "stub", "endpoint": self.url, **settings}

    def answer(self, path, fields, headers):
        """A status, a JSON body and headers."""
        match path:
            case "/.well-known/oauth-protected-resource/mcp":
                return 200, {"resource": self.url, "authorization_servers": [self.issuer], "scopes_supported": ["read"]}
            case "/.well-known/oauth-authorization-server":
                names = {"authorization", "token", "revocation", *["registration"] * self.registers}
                about = {"issuer": self.issuer, "response_types_supported": ["code"]}
                about["code_challenge_methods_supported"] = ["S256"]
                return 200, about | {f"{name}_endpoint": f"{self.issuer}/{name}" for name in names}
            case "/registration":
                return 201, fields | {"client_id": "dynamic", "token_endpoint_auth_method": "none"}
            case "/authorization":
                self.codes[code := secrets.token_hex(8)] = fields
                query = {"state": fields["state"], **({"error": "access_denied"} if self.denies else {"code": code})}
                return 302, {}, {"location": f"{fields['redirect_uri']}?{urlencode(query)}"}
            case "/token":
                return (503, {}) if self.is_down else self._issue(fields, headers)
            case "/revocation":
                self.revoked.append(fields["token"])
                return 200, {}
        return 404, {}

    def objection(self, message, headers):
        scopes = self.access.get(headers.get("authorization", "").removeprefix("Bearer "))
        if scopes is None:
            return 401, {}, {"www-authenticate": "Bearer"}
        if (needed := self.needs.get(message.get("params", {}).get("name"), "read")) not in scopes.split():
            return 403, {}, {"www-authenticate": f'Bearer error="insufficient_scope", scope="{needed}"'}
        return None

    def _issue(self, fields, headers):
        if fields.get("client_id") != "dynamic" and not self._is_proven(fields, headers):
            return 401, {"error": "invalid_client"}
        match grant := fields["grant_type"]:
            case "authorization_code":
                asked = self.codes.pop(fields["code"])
                proof = base64.urlsafe_b64encode(hashlib.sha256(fields["code_verifier"].encode()).digest())
                scope = asked["scope"] if asked["code_challenge"] == proof.decode().rstrip("=") else None
            case "refresh_token":
                scope = self.refresh.pop(fields["refresh_token"], None)
            case "client_credentials":
                scope = fields.get("scope", "read")
        if scope is None or fields["resource"] != self.url:
            return 400, {"error": "invalid_grant"}
        self.grants.append(grant)
        self.access[access := f"access-{secrets.token_hex(8)}"] = scope
        issued = {"access_token": access, "token_type": "Bearer", "expires_in": self.lifetime, "scope": scope}
        if grant != "client_credentials":
            issued["refresh_token"] = f"refresh-{secrets.token_hex(8)}"
            self.refresh[issued["refresh_token"]] = scope
        return 200, issued

    def _is_proven(self, fields, headers):
        if assertion := fields.get("client_assertion"):
            return jwt.decode(assertion, self.public_key, ["RS256", "ES256", "EdDSA"], audience=self.issuer)
        basic = "Basic " + base64.b64encode(b"robot:the-client-secret").decode()
        return fields.get("client_secret") == "the-client-secret" or headers.get("authorization") == basic


def _handler(authority):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, url = self.rfile.read(int(self.headers["content-length"] or 0)), urlsplit(self.path)
            headers = {name.lower(): value for name, value in self.headers.items()}
            fields = json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode() or url.query))
            if url.path != "/mcp":
                return self.send(*authority.answer(url.path, fields, headers))
            if objection := authority.objection(fields, headers):
                return self.send(*objection)
            with httpx2.HTTPTransport(verify=False) as wire:
                reply = wire.handle_request(
                    httpx2.Request(self.command, authority.upstream, headers=headers, content=body)
                )
                session = {name: value for name, value in reply.headers.items() if name == "mcp-session-id"}
                return self.send(reply.status_code, reply.read(), session)

        do_GET = do_DELETE = do_POST

        def send(self, status, body, headers=None):
            self.send_response(status)
            for name, value in {"content-type": "application/json", **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    return Handler
