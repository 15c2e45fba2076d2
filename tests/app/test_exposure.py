import json

import pytest

from agentd.base.errors import ConfigError
from tests.support.durable import chain
from tests.support.settings import URL, loaded, scratch_folder, write  # noqa: F401

TLS = {"cert": "any.pem", "key": "any.pem"}
OPEN, LOCAL = "https://0.0.0.0:8443", "http://127.0.0.1:8420"


def hooked(listen, *starts, **more):
    workflows = [chain(f"w{at}", start={"kind": "webhook", "path": "/x"} | start) for at, start in enumerate(starts)]
    return {"webhooks": {"listen": listen, **more}, "workflows": workflows}


def principal(**rule):
    return {"a2a": {"listen": LOCAL, "principals": [{"role": "user", "match": {"bearer": "{{secret:T}}"}} | rule]}}


def load(settings):
    write("any.pem", "")
    return loaded("-c", write("a.json", json.dumps(settings)), "--intelligence", URL, T="a-long-token")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"a2a": {"listen": "http://0.0.0.0:8420"}}, "plain http:// off loopback"),
        ({"a2a": {"listen": "127.0.0.1:8420"}}, "is not https://HOST:PORT"),
        ({"a2a": {"listen": OPEN, "bearer": "{{secret:T}}"}}, "needs a2a.tls.cert"),
        ({"a2a": {"listen": OPEN, "tls": TLS}}, "is open to anyone"),
        ({"a2a": {"listen": LOCAL, "tls": TLS}}, "would do nothing"),
        ({"a2a": {"listen": LOCAL, "bearer": "a-literal-token"}}, "literal secret"),
        ({"a2a": {"bearer": "{{secret:T}}"}}, "without a2a.listen"),
        ({"a2a": {"listen": LOCAL}, "lifecycle": {"run_until": "idle"}}, "would close at once"),
        ({"a2a": {"listen": LOCAL}, "workflows": [chain("conversation")]}, "Choose another"),
        ({"interface": {"enabled": True}}, "needs a2a.listen"),
        (principal(match={}), "needs san, bearer or uid"),
        (principal(match={"san": "*"}), "needs a2a.tls.client_ca"),
        (principal(match={"uid": 1}), "only on a unix://"),
        (principal(role="observer", grants=["x"]), "would do nothing for an observer"),
        (principal(name="operator"), "the operator's conversations"),
        (hooked(None, {}), "needs webhooks.listen"),
        (hooked(LOCAL), "no workflow has a webhook"),
        (hooked(LOCAL, {}, {"path": "/x/"}), "already answers at /x"),
        (hooked(OPEN, {}, tls=TLS), "needs auth"),
        (hooked(OPEN, {"auth": {"bearer": "{{secret:T}}"}}), "needs webhooks.tls.cert"),
        (hooked(LOCAL, {"auth": {"hmac": {"secret": "literal"}}}), "must be {{secret:NAME}}"),
        (hooked(LOCAL, {"auth": {"slack": "{{secret:T}}", "stripe": "{{secret:T}}"}}), "exactly one of github,"),
        (hooked(LOCAL, {"auth": {"standard": "{{secret:T}}"}}), "whsec_ and then base64"),
        (hooked(LOCAL, {"auth": {"github": "{{secret:T}}"}, "rate": "1/1s"}), "would lose deliveries"),
        (hooked(LOCAL, {"dedupe": "body.id"}), "only one would ever fire"),
        (hooked(LOCAL, {"dedupe": "{{bdy.id}}"}), "cannot read 'bdy'"),
        (principal(role="approver", grants=["x"]), "would do nothing for an approver"),
        ({"workflows": [chain("w", {"kind": "a2a.delegate", "peer": "x", "objective": "y"})]}, "no peer is named 'x'"),
    ],
)
def test_an_unsafe_or_idle_setting_is_refused(settings, problem):
    with pytest.raises(ConfigError) as refusal:
        load(settings)
    assert problem in str(refusal.value)


def test_webhooks_may_use_the_listeners_certificate():
    a2a = {"listen": OPEN, "tls": TLS, "bearer": "{{secret:T}}"}
    settings = load(hooked("https://0.0.0.0:8444", {"auth": {"bearer": "{{secret:T}}"}}) | {"a2a": a2a}).settings
    assert (settings.is_daemon, settings.webhook_certificate.cert.name) == (True, "any.pem")
