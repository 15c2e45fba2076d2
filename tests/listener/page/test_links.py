"""A link decides its own request, once, and nothing else."""

import json

import pytest

from agentd.listener.api.forms import MOST_INPUTS
from tests.support.command import eventually
from tests.support.durable import chain, tool
from tests.support.listening import TOKENS

pytestmark = pytest.mark.slow
pytest_plugins = "tests.support.channels"


def comment(issue, body="Hello."):
    return "comment", {"issue": issue, "body": body}


def assert_dead(clerk, link):
    answers = [clerk.http.get(link), clerk.submit(link), clerk.submit(link, "reject")]
    assert [(each.status_code, "no longer works" in each.text) for each in answers] == [(404, True)] * 3


def test_only_a_post_of_a_button_decides(clerk):
    request = clerk.ask("confirms")
    link, http = request["link"], clerk.http
    answers = [http.get(f"{link}?verdict=approve"), http.head(link), http.put(link, data={"verdict": "approve"})]
    answers += [
        http.post(f"{link}?verdict=approve"),
        clerk.submit(link, "yes"),
        http.post(link, content=b"verdict=\xff"),
    ]
    assert [each.status_code for each in answers] == [200, 200, 405, 422, 422, 400]
    assert clerk.is_open(request)
    assert "Approved" in clerk.submit(link).text
    assert clerk.output(request) is True
    [decided] = [each["outcome"] for each in clerk.runs("show", request["run"]) if "outcome" in each]
    assert decided["by"] == "link"


def test_a_forged_link_or_another_requests_decides_nothing(clerk):
    mine, other = clerk.ask("confirms"), clerk.ask("confirms")
    base, _, token = mine["link"].rpartition("/")
    prefix, id, signature = token.split("-")
    flipped = "a" if signature[-1] != "a" else "b"
    for forged in [
        f"{prefix}-{other['id']}-{signature}",
        f"{prefix}-{id}-{signature[:-1]}{flipped}",
        f"{prefix}-{id}-{signature[:-1]}",
        f"{prefix}-{id}-",
        f"{prefix}-{id}-%C3%A9",
        f"-{id}-{signature}",
        id,
        "",
    ]:
        assert_dead(clerk, f"{base}/{forged}")
    assert clerk.is_open(mine) and clerk.is_open(other)
    assert clerk.submit(mine["link"], id=other["id"]).status_code == 200
    assert clerk.is_open(other)


def test_a_used_link_does_not_decide_the_runs_next_request(clerk):
    request = clerk.propose(comment(1, "one"), comment(1, "two"))
    clerk.runs("approve", request["id"])
    following = clerk.request(request["run"])
    assert_dead(clerk, request["link"])
    assert (clerk.is_open(following), clerk.posted(1)) == (True, ["one"])


def test_a_used_link_or_id_does_not_decide_the_same_question_after_a_retry(clerk):
    request = clerk.ask("confirms")
    clerk.submit(request["link"], "reject")
    clerk.until("failed", request["run"])
    clerk.runs("retry", request["run"])
    again = clerk.request(request["run"])
    assert_dead(clerk, request["link"])
    assert again["id"] != request["id"]
    assert clerk.submit(clerk.runs("link", again["id"])["url"]).status_code == 200


def test_a_link_dies_when_its_run_is_cancelled(clerk):
    cancelled = clerk.ask("confirms")
    clerk.runs("cancel", cancelled["run"])
    assert_dead(clerk, cancelled["link"])


def test_the_page_is_kept_from_caches_frames_and_other_sites(clerk):
    link = clerk.ask("confirms")["link"]
    for answer in (clerk.http.get(link), clerk.submit(link), clerk.http.get(link)):
        assert (answer.headers["cache-control"], answer.headers["referrer-policy"]) == ("no-store", "no-referrer")
        assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]
        assert link.rpartition("-")[2] not in answer.text


def test_either_listener_serves_it_with_or_without_the_public_path(clerk):
    path = clerk.ask("confirms")["link"].removeprefix(clerk.proxy.url)
    for base in (clerk.url, clerk.hooks, f"{clerk.hooks}/clerk"):
        assert "Ship?" in clerk.http.get(base + path, headers={"host": "clerk.example"}).text


def test_no_lesser_role_model_journal_or_log_gets_a_link(clerk):
    request = clerk.ask("confirms")
    token = request["link"].rpartition("/")[2]
    for role in TOKENS:
        answer = clerk.caller(role).post("request.link", id=request["id"])
        assert answer.status_code == (200 if role == "operator" else 403)
    assert token not in json.dumps(clerk.caller("observer").command("request.list"))

    (clerk.folder / "chat").write_text(f"Please look: {request['link']}")
    heard = clerk.ending(clerk.start("works", calls='[["chat", {}]]'))["output"]
    assert "[redacted:link]" in heard
    assert_dead(clerk, heard.split()[-1])
    assert clerk.http.get(f"{clerk.hooks}/wrong/{token}").status_code == 404
    clerk.process.wait_for("access.denied", path=f"/wrong/***-{token.partition('-')[2]}")
    assert token not in clerk.process.stderr and token.encode() not in clerk.stored_bytes()


def test_a_bad_edit_leaves_the_request_open_with_what_was_typed(clerk):
    request = clerk.propose(comment(2))
    for fields, why in [({"call1-0": "0"}, "less than the minimum"), ({"call1-1": TOKENS["user"]}, "secret")]:
        answer = clerk.submit(request["link"], **{"call1-1": "Much typing."} | fields)
        assert (answer.status_code, why in answer.text) == (422, True)
        assert all(f"\n{typed}</textarea>" in answer.text for typed in fields.values())
    assert "less than the minimum" in clerk.denial("approve", request["id"], "--set", "issue=0")
    assert (clerk.is_open(request), clerk.posted(2)) == (True, [])


def test_the_command_shows_a_turn_and_corrects_and_approves_it(clerk):
    request = clerk.propose(comment(3, "One\nteh end"), comment(3, "Two"))
    assert "Call 2 of 2: Allow desk.comment?" in clerk.text("pending")
    assert "give --all too" in clerk.denial("approve", request["id"], "--set", "2:body=x")
    assert "is not NAME=TEXT" in clerk.denial("approve", request["id"], "--set", "body")
    said = clerk.text("approve", request["id"], "--all", "--set", "body=One\nthe end", "--set", "2:body=a=b")
    assert "- teh end\n      + the end\nApproved call 2 too" in said
    assert "A person corrected this call" in clerk.output(request)
    assert clerk.posted(3) == ["One\nthe end", "a=b"]
    assert "+ the end" in clerk.text("show", request["run"])


@pytest.mark.parametrize(
    ("workflow", "fields", "output"),
    [
        ("asks", {"answer-0": "1.10"}, "1.10"),
        ("orders", {"answer-0": "3", "answer-1": "m"}, {"gift": False, "count": 3, "size": "m"}),
        ("drafts", {"answer-0": "a\r\nb"}, "a\nb"),
    ],
)
def test_a_question_is_answered_on_the_page(clerk, workflow, fields, output):
    request = clerk.ask(workflow, draft="A draft.")
    if request["kind"] == "open":
        assert clerk.submit(request["link"]).status_code == 422
    assert clerk.submit(request["link"], **fields).status_code == 200
    assert clerk.output(request) == output


def test_a_servers_question_is_answered_on_the_page(clerk):
    request = clerk.ask("refunds")
    assert "Pay it all back?" in clerk.http.get(request["link"]).text
    clerk.submit(request["link"])
    assert "refunded" in json.dumps(clerk.output(request))


def test_a_call_in_doubt_is_repeated_from_the_page_as_it_was(idle_clerk):
    clerk, bank = idle_clerk, idle_clerk.with_bank()
    clerk.configure(chain("pays", tool("pay", "rent", hold="door", on_replay="ask")))
    daemon = clerk.daemon()
    run = clerk.start("pays")
    eventually(lambda: bank.calls)
    daemon.kill()
    clerk.daemon()
    link = clerk.runs("link", clerk.request(run)["id"])["url"]
    page = clerk.http.get(link).text
    assert ("Run it again?" in page, "Correct it" in page) == (True, False)
    assert clerk.submit(link, **{"call1-0": "sweets"}).status_code == 200
    assert clerk.ending(run)["output"]["for"] == "rent"


@pytest.mark.limit("Fields corrected on the page")
def test_a_draft_with_too_many_fields_is_shown_whole_and_can_be_approved(clerk):
    draft = {f"key{number}": "x" for number in range(MOST_INPUTS + 1)}
    request = clerk.ask("drafts", draft=draft)
    page = clerk.http.get(request["link"]).text
    assert ("key200" in page, "Correct it" in page) == (True, False)
    assert clerk.http.post(request["link"], content="a=b&" * 10_000).status_code == 400
    clerk.submit(request["link"])
    assert clerk.output(request) == draft


def test_a_messages_link_survives_a_crash_and_opens_no_other_door(idle_clerk, chat):
    clerk = idle_clerk
    clerk.configure(notify=[{"to": chat.url}], interface={"public_url": "https://clerk.example"})
    daemon = clerk.daemon()
    request = clerk.propose(comment(4), comment(4))
    assert request["link"] in chat.wait_for("needs an approval")["message"]
    daemon.kill()
    clerk.daemon()
    stranger = clerk.http.post(f"{clerk.proxy.url}/command", json={"op": "request.list"})
    assert stranger.status_code == 401
    link = request["link"].replace("https://clerk.example", clerk.proxy.url)
    assert clerk.submit(link, call1="on", call2="on").status_code == 200
    eventually(lambda: clerk.posted(4) == ["Hello."] * 2)
    messages = {post["message"] for post in chat.posts if "needs an approval" in post["title"]}
    assert all(request["id"] in message for message in messages)


def test_with_no_supervisor_a_correction_is_checked_against_the_schema_as_it_was(idle_clerk):
    clerk = idle_clerk
    daemon = clerk.daemon()
    request = clerk.propose(comment(5))
    daemon.stop()
    assert "less than the minimum" in clerk.denial("approve", request["id"], "--set", "issue=0")
    assert "no supervisor" in clerk.denial("link", request["id"])
    clerk.runs("approve", request["id"], "--set", "issue=6")
    clerk.daemon()
    eventually(lambda: clerk.posted(6) == ["Hello."])


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"interface": {"public_url": "http://clerk.example"}}, "plain http:// off loopback"),
        ({"interface": {"public_url": "clerk.example"}}, "is not https://HOST"),
        ({"interface": {"public_url": "https://clerk.example/?a=b"}}, "is not https://HOST"),
        ({"a2a": {}, "webhooks": {}}, "needs webhooks.listen or a2a.listen"),
        ({"a2a": {}, "workflows": [chain("job", start="once")]}, "needs a daemon"),
        ({"workflows": [chain("open", start={"kind": "webhook", "path": "/in"})]}, "needs auth"),
        ({"workflows": [chain("hidden", start={"kind": "webhook", "path": "/decide/x"})]}, "has /decide/ in it"),
    ],
)
def test_a_public_url_that_is_unsafe_or_could_not_work_is_refused(idle_clerk, settings, problem):
    idle_clerk.configure(**{"interface": {"public_url": "https://clerk.example"}} | settings)
    assert problem in idle_clerk.job().stderr
