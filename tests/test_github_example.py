"""`examples/github.yaml`, from GitHub's signed delivery to the comment, by way of a chat and a phone's browser."""

import hmac
import json
import re
from pathlib import Path

import httpx2
import pytest
import yaml
from playwright.sync_api import expect

from tests.support.browser import CHROMIUM, PHONE, chromium
from tests.support.command import DIRECT, PATIENCE, free_port
from tests.support.proxying import Target, serving

pytest_plugins = ["tests.support.channels"]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]

EXAMPLE = Path(__file__).parents[1] / "examples/github.yaml"
SECRET, TOKEN = "the-webhooks-secret", "the-token-for-the-api"
DRAFT = "Thanks, this looks like a bug.\n\nWhich version shows teh crash?"


class GitHub(Target):
    def on_repos(self, _):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.comments.append((self.path, self.headers["authorization"], body))
        self.answer(b'{"id": 1}', 201, content_type="application/json")


@pytest.fixture
def github():
    with serving(handler=GitHub) as server:
        server.comments = []
        yield server


def deliver(url, number, text, secret=SECRET):
    issue = {"number": number, "title": "It crashes", "body": text}
    payload = {"action": "opened", "issue": issue, "repository": {"name": "shop", "owner": {"login": "acme"}}}
    signature = hmac.new(secret.encode(), body := json.dumps(payload).encode(), "sha256").hexdigest()
    headers = {
        "x-github-event": "issues",
        "x-github-delivery": f"delivery-{number}",
        "x-hub-signature-256": f"sha256={signature}",
        "content-type": "application/json",
    }
    return httpx2.post(f"{url}/hooks/github", content=body, headers=headers, **DIRECT)


def link_in(post):
    return re.search(r"Decide: (\S+)", post["message"])[1]


def test_an_issue_gets_one_comment_as_a_person_corrected_it_and_a_rejected_draft_gets_none(agentd, model, chat, github):
    settings, url = yaml.safe_load(EXAMPLE.read_text()), f"http://127.0.0.1:{free_port()}"
    settings["vars"]["api"] = f"http://127.0.0.1:{github.server_port}"
    settings["workflows"][0]["steps"]["post"]["allow_private"] = True
    endpoint = model([DRAFT, "Go away."])
    flags = "--intelligence", endpoint.url, "--webhooks.listen", url, "--interface.public_url", url
    env = {"GITHUB_WEBHOOK_SECRET": SECRET, "GITHUB_TOKEN": TOKEN, "CHAT": chat.url}
    daemon = agentd.start("-c", agentd.config(settings), *flags, env=env)
    daemon.wait_for("proc.ready")

    assert deliver(url, 7, "Forged.", secret="a guess").status_code == 401
    run = deliver(url, 7, "On every start.").json()["run"]
    message = chat.wait_for("triage-issue needs an approval")
    assert "On every start." in endpoint.requests[0].messages[-1]["content"]
    assert "shop #7, It crashes" in message["message"] and "teh crash" in message["message"]
    assert github.comments == []

    with chromium() as browser:
        page = browser.new_context(viewport=PHONE, is_mobile=True, has_touch=True).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(link_in(message))
        page.get_by_text("Correct it").tap()
        page.get_by_label("comment").fill(DRAFT.replace("teh", "the"))
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        page.get_by_role("button", name="Approve", exact=True).tap()
        expect(page.get_by_role("heading", level=1)).to_have_text("Approved", timeout=PATIENCE * 1000)
        daemon.wait_for("run.end", status="completed")
        assert deliver(url, 7, "On every start.").json() == {"run": run}

        deliver(url, 8, None).raise_for_status()
        daemon.wait_for("notify.sent", 2)
        page.goto(link_in(chat.posts[1]))
        page.get_by_role("button", name="Reject", exact=True).tap()
        daemon.wait_for("run.end", 2, status="completed")

    comment = {"body": DRAFT.replace("teh", "the")}
    assert github.comments == [("/repos/acme/shop/issues/7/comments", f"Bearer {TOKEN}", comment)]
    assert (daemon.stop().code, len(chat.posts)) == (0, 2)
