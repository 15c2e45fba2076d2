import gzip
import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from agentd.base.effects import SecretRef, SendHttp
from agentd.base.redaction import Redactor
from agentd.runtime.effects import http
from agentd.runtime.effects.authorize import authorize
from agentd.telemetry.log import Log
from agentd.tools.call_policy import CallPolicy
from agentd.tools.settings import ToolPolicy
from tests.support.chains import chain, operate

pytestmark = pytest.mark.anyio

SECRET = "open sesame/42"


class Echo(BaseHTTPRequestHandler):
    """Answers with the request. The query may set `status`, `location`, `charset`, `text` or `size`."""

    def answer(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0)).decode()
        request = {"method": self.command, "path": self.path, "headers": dict(self.headers), "body": body}
        self.server.requests.append(request)
        wish = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        content = wish.get("text", json.dumps(request)).encode("latin-1")
        self.send_response(int(wish.get("status", 200)))
        self.send_header("content-type", f"text/plain; charset={wish.get('charset', 'utf-8')}")
        if "location" in wish:
            self.send_header("location", wish["location"] or self.path)
        if "size" in wish:
            self.send_header("content-encoding", "gzip")
            content = gzip.compress(bytes(int(wish["size"])), 1)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(content)

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.requests = []
        server.at = lambda host="127.0.0.1", **wish: f"http://{host}:{server.server_port}/?{urlencode(wish)}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def names(monkeypatch):
    """A resolver that knows only loopback, and a rule by which some of loopback is public."""
    known = {"public.test": ["127.0.0.1"], "inner.test": ["127.0.0.9"], "mixed.test": ["127.0.0.1", "127.0.0.9"]}
    known["flaky.test"], asked, resolve = ["127.0.0.2", "127.0.0.1"], [], socket.getaddrinfo

    def getaddrinfo(host, port, *rest, **options):
        asked.append(host)
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        return [entry for address in known[host] for entry in resolve(address, port, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(http, "is_public", lambda address: address != "127.0.0.9")
    monkeypatch.setenv("no_proxy", "*")
    return asked


def authorized(effect):
    untainted = SimpleNamespace(taint="", has_model_text=False)
    return authorize(effect, CallPolicy({}, ToolPolicy(), (), Redactor()), None, 0, untainted)


async def send(url, method="GET", allow_private=True, **fields):
    effect = SendHttp(method, (url,), "key", allow_private=allow_private, **fields)
    return await http.HttpSender({"ref": SECRET}, None).send(
        authorized(effect), Log([].append, Redactor([("KEY", SECRET)]))
    )


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1", "224.0.0.1"),
        *("::1", "::", "fe80::1%lo", "fc00::1", "fec0::1", "ff0e::1"),
        *("::ffff:10.0.0.1", "::127.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:a00:1::"),
    ],
)
def test_an_address_that_is_not_public_is_known_however_it_is_wrapped(address):
    assert not http.is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "2600::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"])
def test_a_public_address_is_known_however_it_is_wrapped(address):
    assert http.is_public(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_loopback_is_refused_unless_allowed(site, host):
    output = await send(site.at(host), allow_private=False)
    assert output.error == "refused"
    assert "allow_private" in output.text
    assert site.requests == []


@pytest.mark.parametrize(("host", "why"), [("inner", "private"), ("mixed", "private"), ("absent", "cannot resolve")])
async def test_a_name_is_judged_by_all_that_it_resolves_to_and_on_each_redirect(site, names, host, why):
    target = site.at(f"{host}.test")
    assert why in (await send(target, allow_private=False)).text
    assert why in (await send(site.at("public.test", status=302, location=target), allow_private=False)).text
    assert len(site.requests) == 1


@pytest.mark.parametrize("host", ["public.test", "flaky.test"])
async def test_the_addresses_that_were_checked_are_dialled_in_turn_with_no_second_lookup(site, names, host):
    assert (await send(site.at(host), allow_private=False)).error is None
    assert site.requests[0]["headers"]["Host"] == f"{host}:{site.server_port}"
    assert names == [host]


@pytest.mark.parametrize(
    ("status", "method", "then"),
    [(302, "POST", "GET"), (303, "PUT", "GET"), (301, "PUT", "PUT"), (302, "DELETE", "DELETE"), (307, "POST", "POST")],
)
async def test_a_redirect_changes_the_method_only_where_it_must(site, status, method, then):
    await send(site.at(status=status, location="/next"), method, body="data", headers={"x-key": (SecretRef("ref"),)})
    last = site.requests[1]
    assert (last["method"], last["body"], last["headers"]["x-key"]) == (then, "" if then == "GET" else "data", SECRET)


async def test_a_step_s_own_headers_do_not_follow_a_redirect_to_another_origin(site):
    await send(site.at(status=307, location=site.at("localhost")), "POST", headers={"x-key": (SecretRef("ref"),)})
    assert "x-key" not in site.requests[1]["headers"]
    assert site.requests[1]["headers"]["idempotency-key"] == "key"


@pytest.mark.parametrize(
    ("wish", "why"),
    [
        ({"status": 302, "location": ""}, "more than 5 times"),
        ({"status": 302, "location": "ftp://127.0.0.1/"}, "http:// or https://"),
        ({"status": 302, "location": "http://[bad"}, ""),
        ({"size": http.MAX_BODY + 1}, "16 MiB"),
        ({"charset": "hex"}, "not a text encoding"),
    ],
)
@pytest.mark.limit("The answer to `http`, or a peer's")
async def test_a_bad_answer_is_an_error_of_that_request_alone(site, wish, why):
    output = await send(site.at(**wish))
    assert output.error and why in output.text


@pytest.mark.parametrize(("charset", "sent", "text"), [("latin-1", "é", "é"), ("utf-7", "a+2AA-", "a")])
async def test_a_body_is_read_in_its_own_charset_and_can_always_be_saved(site, charset, sent, text):
    assert (await send(site.at(charset=charset, text=sent))).text.encode().startswith(text.encode())


@pytest.mark.parametrize(
    "headers",
    [{"x": ("a\r\nb: c",)}, {"x": ("[redacted:KEY]",)}, {"x": (SecretRef("gone"),)}, {"a b": ("c",)}, {"é": ("c",)}],
)
async def test_a_bad_header_is_never_sent(site, headers):
    assert (await send(site.at(), headers=headers)).error
    assert site.requests == []


async def test_the_body_decides_the_length(site):
    await send(site.at(), "POST", body="long", headers={"content-length": ("1",)})
    assert site.requests[0]["body"] == "long"


async def test_a_proxy_that_cannot_be_used_fails_only_the_request(site, names, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{site.server_port}")
    output = await send(site.at("public.test"))
    assert (output.error, site.requests) == ("refused", [])
    assert "check the proxy and certificate settings" in output.text


async def test_a_certificate_file_that_is_gone_fails_only_the_request(site, tmp_path):
    sender = http.HttpSender({}, str(tmp_path / "gone.pem"))
    effect = SendHttp("GET", (site.at().replace("http:", "https:"),), "key", allow_private=True)
    output = await sender.send(authorized(effect), Log([].append))
    assert (output.error, "check the proxy and certificate settings" in output.text) == ("refused", True)


def test_steps_send_what_they_say_and_their_secrets_are_never_kept(agentd, site):
    def step(url="{{config.base}}/", **fields):
        return {"kind": "http", "url": url, "allow_private": True, **fields}

    workflow = chain(
        "w",
        "once",
        step("{{config.base}}/{{config.odd}}/{{config.up}}?flag&a=b%20c", query={"q": "{{config.odd}}"}),
        step(json={"n": [1]}, headers={"authorization": "Bearer {{secret:KEY}}"}, query={"k": "{{secret:KEY}}"}),
        *(step(method=method) for method in ("put", "PATCH", "DELETE", "HEAD", "OPTIONS")),
        step(query={"status": 404}, expect="result.status == 404 && json.method == 'GET'"),
        step(query={"status": 500}, on_error="continue"),
        step(expect=201, on_error="continue"),
        output=["{{steps.s2.output.json.body}}", "{{steps.s9.error}}", "{{steps.s10.error}}"],
    )
    values = {"base": f"http://127.0.0.1:{site.server_port}", "odd": "a/b c&é", "up": ".."}
    config = agentd.config({"workflows": [workflow], "vars": values, "store": {"file": {"path": "store"}}})
    done = agentd.run("-c", config, "--run-id", "r", "--log-content", "--log-level", "debug", env={"KEY": SECRET})
    body, unexpected, unmet = json.loads(done.stdout)
    first, second, *rest = site.requests
    assert first["path"] == "/a%2Fb%20c%26%C3%A9/%2E%2E?flag&a=b%20c&q=a%2Fb%20c%26%C3%A9"
    assert (second["method"], body, second["headers"]["content-type"]) == ("POST", '{"n":[1]}', "application/json")
    assert (second["headers"]["authorization"], second["path"]) == (f"Bearer {SECRET}", "/?k=open%20sesame%2F42")
    assert [each["method"] for each in rest[:5]] == ["PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]
    assert "HTTP 500" in unexpected and "HTTP 200" in unmet
    kept = json.dumps(operate(agentd, config, "show", "r"))
    assert "[redacted:KEY]" in kept
    assert "sesame" not in kept + done.stderr
