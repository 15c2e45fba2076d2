import base64

import httpx2
import pytest

from tests.support.command import PATIENCE
from tests.support.durable import chain, on_both_engines, site_for, tool
from tests.support.temporal import ENGINES

pytest_plugins = ["tests.support.durable"]

KEY = "It's a Secret to Everybody"
SIGNED = {"hmac": {"secret": "{{secret:KEY}}"}}


def hook(path, **fields):
    return {"kind": "webhook", "path": path, **fields}


def client_of(site, daemon):
    url = daemon.wait_for("webhooks.listen")["url"]
    return site.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=PATIENCE))


@pytest.fixture(scope="module", params=ENGINES)
def hooks(tmp_path_factory, request):
    with site_for(request, tmp_path_factory.mktemp("hooks")) as site:
        site.agentd.env["KEY"] = KEY
        needs_n = {"schema": {"type": "object", "properties": {"n": {"type": "integer"}}}}
        site.configure(
            chain("echo", start=hook("/echo", respond="sync", methods=["POST", "GET"])),
            chain("signed", start=hook("/signed", auth=SIGNED, respond="sync")),
            chain("bearer", start=hook("/bearer", auth={"bearer": "{{secret:KEY}}"})),
            chain("rated", start=hook("/rated", rate="3/1h")),
            chain(
                "picky", start=hook("/picky", filter="body.n != 0", inputs={"n": "{{payload.body.n}}"}), inputs=needs_n
            ),
            chain("fails", {"kind": "fail", "message": "no"}, start=hook("/fails", respond="sync")),
            webhooks={"listen": "http://127.0.0.1:0"},
        )
        yield client_of(site, site.daemon())


@pytest.mark.parametrize(
    ("content", "kind", "body"),
    [
        (b'\xef\xbb\xbf{"a": "{{secret:KEY}}"}', "application/json; charset=utf-8", {"a": "{{secret:KEY}}"}),
        (b'{"a": 1}', "application/x-www-form-urlencoded", {"a": 1}),
        (b"a=1&b=%C3%A9+x", "application/x-www-form-urlencoded", {"a": "1", "b": "é x"}),
        (b"caf\xe9", "text/plain", "caf\ufffd"),
    ],
)
def test_the_payload_is_the_parsed_body_with_the_query_and_no_credential(hooks, content, kind, body):
    headers = {"content-type": kind, "cookie": "a=b", "authorization": "Basic x", "X-Thing": "y"}
    payload = hooks.post("/echo/?q=1", content=content, headers=headers).json()["output"]
    assert (payload["body"], payload["query"], payload["headers"]["x-thing"]) == (body, {"q": "1"}, "y")
    assert not payload["headers"].keys() & {"cookie", "authorization"}


def test_a_signature_must_match_the_very_bytes(hooks):
    documented = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"  # GitHub's own test vector.

    def post(signature, body="Hello, World!"):
        return hooks.post("/signed", content=body, headers={"X-Hub-Signature-256": signature} if signature else {})

    assert "x-hub-signature-256" not in post(f"sha256={documented}").json()["output"]["headers"]
    assert post(base64.b64encode(bytes.fromhex(documented))).status_code == 200
    refused = post(None), post("sha256=" + "0" * 64), post(b"\xff"), post(f"sha256={documented}", "Hello, World!\n")
    assert [each.status_code for each in refused] == [401] * 4


@pytest.mark.limit("A request's body")
def test_each_answer_says_what_became_of_the_request(hooks):
    answers = [
        (hooks.post("/nothing"), 404),
        (hooks.get("/bearer"), 405),
        (hooks.post("/bearer", headers={"authorization": "Bearer wrong"}), 401),
        (hooks.post("/bearer", headers={"authorization": f"Bearer {KEY}", "host": "tunnel.example"}), 202),
        (hooks.post("/echo", headers={"origin": "https://evil.example"}), 403),
        (hooks.get("/echo", headers={"sec-fetch-site": "cross-site"}), 403),
        (hooks.post("/echo", headers={"host": "evil.example"}), 403),
        (hooks.post("/echo", content="[" * 200 + "]" * 200, headers={"content-type": "application/json"}), 400),
        (hooks.post("/echo", content=b"x" * (10 * 2**20 + 1)), 413),
        (hooks.post("/picky", json={"n": 0}), 200),
        (hooks.post("/picky", json={"n": 1}), 202),
        (hooks.post("/picky", json={"n": "one"}), 422),
        (hooks.post("/fails"), 502),
    ]
    assert [response.status_code for response, _ in answers] == [status for _, status in answers]
    assert [hooks.post("/rated").status_code for _ in range(5)] == [202] * 3 + [429] * 2


@pytest.mark.slow
@on_both_engines
def test_an_acknowledged_webhook_runs_once_across_a_kill_and_a_repeat(site):
    bank = site.with_bank()
    site.configure(chain("pays", tool("pay", "order"), start=hook("/pay")), webhooks={"listen": "http://127.0.0.1:0"})
    daemon = site.daemon()
    site.runs("pause")
    run = client_of(site, daemon).post("/pay", headers={"idempotency-key": "7"}).json()["run"]
    daemon.kill()
    assert client_of(site, site.daemon()).post("/pay", headers={"idempotency-key": "7"}).json() == {"run": run}
    site.runs("resume")
    site.until("completed", run)
    assert (site.statuses(), bank.called) == ({run: "completed"}, ["pay"])
