"""Deliveries as each sender makes them, signed by its own library where it has one."""

import base64
import hmac
import json
import secrets
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from threading import Barrier
from urllib.parse import urlencode

import msgspec
import pytest
import standardwebhooks
import stripe
from hypothesis import given
from hypothesis import strategies as st
from slack_sdk.signature import SignatureVerifier

from agentd.listener.limits import Unauthenticated
from agentd.listener.senders import GitHub, GitLab, Received, Slack, Standard, Stripe
from agentd.runtime.access import Denied
from tests.listener.test_webhooks import KEY, client_of, hook
from tests.support import fuzzing
from tests.support.command import PATIENCE, eventually
from tests.support.durable import chain, on_both_engines, site_for, tool

pytest_plugins = ["tests.support.durable", "tests.support.channels"]

WHSEC = "whsec_" + base64.b64encode(b"a key of the test's own").decode()
OTHER = "whsec_" + base64.b64encode(b"somebody else's key").decode()
JSON, FORM = {"content-type": "application/json"}, {"content-type": "application/x-www-form-urlencoded"}
LISTEN = {"listen": "http://127.0.0.1:0"}


def github(body, id, secret, at=None):
    signature = "sha256=" + hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
    return {"x-hub-signature-256": signature, "x-github-delivery": id, "x-github-event": "issues"}


def gitlab(body, id, secret, at=None):
    return {"x-gitlab-token": secret, "idempotency-key": id, "x-gitlab-event": "Issue Hook"}


def slack(body, id, secret, at):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(at), body=body)
    return {"x-slack-signature": signature, "x-slack-request-timestamp": str(at)}


def by_stripe(body, id, secret, at):
    return {"stripe-signature": stripe.WebhookSignature.generate_signature_header(body, secret, at)}


def standard(body, id, secret, at):
    signature = standardwebhooks.Webhook(secret).sign(id, datetime.fromtimestamp(at, UTC), body)
    return {"webhook-id": id, "webhook-timestamp": str(at), "webhook-signature": signature}


def svix(*arguments):
    return {name.replace("webhook", "svix"): value for name, value in standard(*arguments).items()}


SENDERS = {
    "github": ("github", github),
    "gitlab": ("gitlab", gitlab),
    "gitlab-signed": ("gitlab", standard),
    "slack": ("slack", slack),
    "stripe": ("stripe", by_stripe),
    "standard": ("standard", standard),
    "svix": ("standard", svix),
}
DATED = "gitlab-signed", "slack", "stripe", "standard", "svix"


def route(name, scheme, secret="WHSEC", **fields):
    return chain(name, start=hook(f"/{name}", auth={scheme: f"{{{{secret:{secret}}}}}"}, **fields))


def configure(site):
    site.agentd.env |= {"WHSEC": WHSEC, "KEY": KEY}
    site.configure(
        *(route(name, scheme) for name, (scheme, _) in SENDERS.items()),
        route("github-echo", "github", "KEY", respond="sync"),
        route("github-picky", "github", filter="headers['x-github-event'] == 'push'"),
        route("slack-echo", "slack", respond="sync"),
        chain("plain", start=hook("/plain")),
        chain("own", start=hook("/own", dedupe="{{body.order}}", rate="2/1h")),
        webhooks=LISTEN,
    )


def send(http, name, id, body=None, *, to=None, secret=WHSEC, age=0, headers=JSON):
    body = json.dumps({"id": id, "event_id": id, "text": "café"}, ensure_ascii=False) if body is None else body
    signed = SENDERS[name][1](body, id, secret, int(time.time()) - age)
    return http.post(f"/{to or name}", content=body, headers=signed | headers)


@pytest.fixture(scope="module", params=["local"])
def served(tmp_path_factory, request):
    with site_for(request, tmp_path_factory.mktemp("senders")) as site:
        configure(site)
        daemon = site.daemon()
        yield client_of(site, daemon), daemon


@pytest.fixture
def http(served):
    return served[0]


@pytest.fixture
def id():
    return secrets.token_hex(8)


@pytest.mark.slow
@on_both_engines
def test_each_senders_delivery_fires_once_across_retries_and_a_kill(site):
    configure(site)
    http = client_of(site, daemon := site.daemon())
    answers = [send(http, name, "first", age=age) for name in SENDERS for age in (60, 0)]
    daemon.kill()
    http = client_of(site, site.daemon())
    answers += [send(http, name, id) for name in SENDERS for id in ("first", "second")]
    assert all(each.is_success for each in answers)
    assert sorted(run["workflow"] for run in site.runs("list")) == sorted([*SENDERS, *SENDERS])


@pytest.mark.parametrize("name", SENDERS)
def test_the_wrong_secret_or_none_is_refused_with_a_warning(served, name, id):
    http, daemon = served
    assert (send(http, name, id, secret=OTHER).status_code, http.post(f"/{name}", json={}).status_code) == (401, 401)
    assert daemon.wait_for("access.denied", path=f"/{name}")["level"] == "warn"


@pytest.mark.parametrize("name", ["github", *DATED])
def test_a_body_that_was_altered_is_refused(http, name, id):
    headers = SENDERS[name][1]("{}", id, WHSEC, int(time.time()))
    assert http.post(f"/{name}", content="{} ", headers=headers | JSON).status_code == 401


@pytest.mark.limit("A webhook's signed timestamp")
@pytest.mark.parametrize("name", DATED)
def test_a_timestamp_may_be_five_minutes_off(http, name, id):
    assert [send(http, name, id, age=age).is_success for age in (301, -400, 200, -299)] == [False, False, True, True]


@pytest.mark.parametrize("name", ["github", *DATED])
@pytest.mark.parametrize("junk", [b"", b"\xff\xb2", b"t=,v1", b"9" * 5000])
def test_junk_in_a_signed_header_is_only_a_refusal(http, name, id, junk):
    headers = SENDERS[name][1]("{}", id, WHSEC, int(time.time()))
    for header in headers.keys() - {"x-github-delivery", "x-github-event"}:
        assert http.post(f"/{name}", content="{}", headers=headers | {header: junk}).status_code == 401


def test_one_of_several_signatures_is_enough_while_a_secret_is_rolled(http, id):
    now = int(time.time())
    old, new = (by_stripe("{}", id, secret, now)["stripe-signature"].partition(",")[2] for secret in (OTHER, WHSEC))
    for signatures, status in ((f"{old},{new},v0=00", 202), (f"{old},{new.replace('v1', 'v0')}", 401)):
        response = http.post("/stripe", content="{}", headers={"stripe-signature": f"t={now},{signatures}"})
        assert response.status_code == status
    old, new = (standard("{}", id, secret, now) for secret in (OTHER, WHSEC))
    both = {"webhook-signature": f"{old['webhook-signature']} {new['webhook-signature']}"}
    assert http.post("/standard", content="{}", headers=new | both).status_code == 202


def test_a_standard_challenge_is_answered(http, id):
    proof = http.post("/standard", headers={"webhook-challenge": id}).headers["webhook-challenge-response"]
    assert proof == standardwebhooks.Webhook(WHSEC).endpoint_verification_response(id)


def test_githubs_documented_signature_is_taken(http):
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    answer = http.post("/github-echo", content="Hello, World!", headers={"X-Hub-Signature-256": signature}).json()
    assert answer["output"]["body"] == "Hello, World!"
    assert "x-hub-signature-256" not in answer["output"]["headers"]


def test_githubs_form_gives_the_same_body_as_its_json(http, id):
    form = urlencode({"payload": json.dumps(body := {"issue": {"title": f"a & b = {id}"}})})
    assert send(http, "github", id, form, to="github-echo", secret=KEY, headers=FORM).json()["output"]["body"] == body


def test_githubs_ping_starts_no_run(http, id):
    response = send(http, "github", id, headers=JSON | {"x-github-event": "ping"})
    assert (response.status_code, response.json()) == (200, {"run": None})


@pytest.mark.parametrize("to", ["github", "github-picky"])
def test_a_signed_body_cannot_be_replayed_as_another_event(http, id, to):
    assert send(http, "github", id, to=to).is_success
    assert send(http, "github", id, to=to, headers=JSON | {"x-github-event": "push"}).status_code == 409


def test_equal_bodies_from_github_are_separate_deliveries(http):
    runs = [send(http, "github", id, "{}").json()["run"] for id in "aba"]
    assert runs[0] == runs[2] != runs[1]


def test_a_route_that_names_no_sender_still_knows_githubs_delivery_id(http, id):
    assert len({send(http, "github", id, to="plain").json()["run"] for _ in range(3)}) == 1


def test_an_older_gitlab_is_known_by_its_events_uuid_and_body(http, id):
    headers = {"x-gitlab-token": WHSEC, "x-gitlab-event-uuid": id}
    runs = [http.post("/gitlab", json={"n": n}, headers=headers).json()["run"] for n in (1, 2, 1)]
    assert runs[0] == runs[2] != runs[1]


def test_slack_gets_its_challenge_back_only_if_it_signed_it(http, id):
    body = json.dumps({"type": "url_verification", "challenge": id, "token": "old"})
    assert send(http, "slack", id, body).json() == {"challenge": id}
    assert http.post("/slack", content=body, headers=JSON).status_code == 401


@pytest.mark.parametrize("is_interaction", [False, True])
def test_slacks_forms_reach_the_run_as_maps_without_the_token(http, id, is_interaction):
    fields = {"command": "/deploy", "text": "a b&c", "trigger_id": id}
    sent = fields | {"token": "old"}
    form = urlencode({"payload": json.dumps(sent)} if is_interaction else sent)
    assert send(http, "slack", id, form, to="slack-echo", headers=FORM).json()["body"] == fields


def test_slack_is_acknowledged_with_an_empty_200(http, id):
    answers = send(http, "slack", id), http.post("/slack-echo", data={"ssl_check": "1", "token": "old"})
    assert [(each.status_code, each.content) for each in answers] == [(200, b"")] * 2


def test_an_idempotency_key_is_refused_with_another_body(http, id):
    first, other, again = (http.post("/plain", json={"n": n}, headers={"idempotency-key": id}) for n in (1, 2, 1))
    assert (other.status_code, again.json()) == (409, first.json())


def test_dedupe_names_a_delivery_and_a_repeat_does_not_count_towards_the_rate(http):
    runs = [http.post("/own", json={"order": order, "try": n}).json()["run"] for n, order in enumerate([7, 7, 8, 7])]
    assert runs[0] == runs[1] == runs[3] != runs[2]
    refused = http.post("/own", json={})
    assert (refused.status_code, "dedupe: {{body.order}} is missing" in refused.text) == (400, True)


@pytest.mark.limit("Warnings of refused webhooks")
def test_a_stranger_cannot_fill_the_log(served):
    http, daemon = served
    for _ in range(50):
        http.get("/plain")
        http.get("/wp-admin")
    http.post("/misspelt", headers={"x-github-event": "push"})
    daemon.wait_for("access.denied", path="/misspelt", level="warn")
    assert 20 <= len(daemon.events("access.denied", code=405, level="warn")) <= 40  # A new minute may have begun.
    assert not daemon.events("access.denied", path="/wp-admin", level="warn")


@pytest.mark.slow
def test_a_delivery_is_queued_while_the_disk_is_short_and_runs_once_it_is_not(site):
    configure(site)
    site.configure(store={"file": {"min_free": "1000000GB"}})
    http = client_of(site, daemon := site.daemon())
    run = send(http, "github", "first").json()["run"]
    assert site.statuses() == {run: "queued"}
    daemon.kill()
    site.configure(store={})
    site.daemon()
    site.until("completed", run)


@pytest.mark.slow
@pytest.mark.limit("Webhooks queued while disk or memory is short")
def test_what_is_queued_while_the_disk_is_short_has_a_limit(site):
    site.configure(
        chain("plain", start=hook("/plain")),
        webhooks=LISTEN,
        store={"file": {"min_free": "1000000GB", "path": "store"}},
    )
    http, padded = client_of(site, site.daemon()), b"{}".ljust(10 * 2**20)
    assert [http.post("/plain", content=padded, headers=JSON).status_code for _ in range(7)] == [202] * 6 + [429]


@pytest.mark.slow
@pytest.mark.parametrize(("store", "status"), [({"file": {"path": "store"}}, 202), ({"kind": "memory"}, 503)])
def test_a_delivery_during_a_drain_is_taken_if_the_store_can_keep_it(site, store, status):
    bank = site.with_bank()
    holds = chain("holds", tool("pay", "order", hold="door"), start=hook("/holds"))
    site.configure(holds, chain("plain", start=hook("/plain")), webhooks=LISTEN, store=store)
    http = client_of(site, daemon := site.daemon())
    http.post("/holds")
    eventually(lambda: bank.called)
    daemon.signal(signal.SIGTERM)
    daemon.wait_for("proc.drain")
    response = http.post("/plain")
    assert response.status_code == status
    bank.release("door")
    daemon.finish()
    if status == 202:
        site.daemon()
        site.until("completed", response.json()["run"])


@pytest.mark.slow
def test_a_burst_of_chunked_deliveries_waits_for_room(http):
    started = Barrier(12)

    def chunks():
        yield b"{"
        started.wait(PATIENCE)  # Each counts as 10 MiB until it has been read.
        yield b"}"

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(lambda _: http.post("/plain", content=chunks()).status_code, range(12))) == {202}


@pytest.mark.slow
def test_a_person_is_told_of_a_verified_delivery_that_was_refused(site, chat):
    configure(site)
    site.agentd.env["CHAT"] = chat.url
    site.configure(notify=[{"to": "{{secret:CHAT}}"}])
    http = client_of(site, site.daemon())
    answers = [send(http, "github", id, "{}", headers=JSON | {"x-github-event": id}) for id in ("push", "issues")]
    assert [each.status_code for each in answers] == [202, 409]
    assert chat.wait_for("refused a delivery to /github")


@pytest.mark.slow
def test_no_delivery_is_refused_during_reloads(site):
    site.configure(chain("plain", start=hook("/plain", filter="false")), webhooks=LISTEN)
    http = client_of(site, site.daemon())
    with ThreadPoolExecutor() as pool:
        reloads, statuses = pool.submit(lambda: [site.runs("reload") for _ in range(3)]), set()
        while not reloads.done():
            statuses.add(http.post("/plain").status_code)
    assert (len(reloads.result()), statuses) == (3, {200})


SENDER_CLASSES = st.sampled_from([GitHub, GitLab, Slack, Standard, Stripe])
HEADER_TEXTS = fuzzing.texts("t=", "v1=", "v1,", "v0=", "sha256=", ",").map(
    lambda text: text.encode().decode("latin-1")
)
HEADER_NAMES = (
    *("x-hub-signature-256", "x-gitlab-token", "x-slack-signature", "x-slack-request-timestamp", "stripe-signature"),
    *("webhook-id", "webhook-timestamp", "webhook-signature", "svix-signature"),
)
BODIES = fuzzing.values(("type", "challenge", "id", "event_id", "token"), ["url_verification"]).map(json.dumps)
BODIES |= fuzzing.texts("payload=", "ssl_check=1", "&", "%", "%ff", "%7B", "{", "[", '"\\ud83d"', "\ufeff")


@given(SENDER_CLASSES, st.dictionaries(st.sampled_from(HEADER_NAMES), HEADER_TEXTS))
def test_no_headers_pass_for_a_signature(kind, headers):
    sender = kind(WHSEC)
    with pytest.raises(Unauthenticated):
        sender.check_headers(headers)
        sender.verify(Received(headers, {}, b"{}"))


@given(SENDER_CLASSES, st.sampled_from([JSON, FORM, {}]), BODIES.map(str.encode) | st.binary())
def test_any_body_gives_a_payload_that_can_be_stored_or_is_refused(kind, headers, body):
    sender, request = kind(WHSEC), Received(headers, {}, body)
    with suppress(Denied):
        if not (sender.probe(request) or sender.handshake(request)):
            assert msgspec.json.encode([sender.identify(request), sender.payload(request)])
