import json
import socket
from urllib.parse import urlsplit

import pytest

from agentd.testing import Raw, Reply
from tests.support.command import PATIENCE
from tests.support.durable import chain
from tests.support.listening import TOKENS, until_end

pytestmark = pytest.mark.slow

pytest_plugins = ["tests.support.listening"]


def chunk(text):
    return "data: " + json.dumps({"choices": [{"delta": {"content": text}}]}) + "\n\n"


def drafts_in(events):
    text = ""
    for event in (each for each in events if each["type"] == "delta"):
        assert event["at"] <= len(text)
        yield (text := text[: event["at"]] + event["text"])


def test_a_reply_arrives_in_pieces_a_cut_one_is_taken_back_and_a_secret_never_shows(agent):
    token = TOKENS["operator"]
    cut = Raw(
        chunk(f"It is {token[:9]}") + chunk(f"{token[9:]} and"),
        headers={"content-type": "text/event-stream"},
        pace=0.1,
        drop=True,
    )
    agent.with_model([cut, Reply("Good day to you", pace=0.1)])
    agent.with_principals()
    agent.daemon()
    user = agent.caller("user")
    with user.feed() as feed:
        drafts = list(drafts_in(until_end(feed, user.say("hello", wait=False)["id"])))
    assert drafts[-1] == "Good day to you"
    assert {"It is [redacted:OPERATOR] ", ""} <= set(drafts)
    assert not any(token[:5] in draft for draft in drafts)


def test_a_user_who_has_the_model_repeat_guesses_at_a_secret_learns_nothing_from_the_pieces(agent):
    guesses, silence = [TOKENS["operator"][:10], "wrong-word"], ": waiting\n\n" * 1000
    headers = {"content-type": "text/event-stream"}
    agent.with_model([Raw(chunk(f"Guess {guess}") + silence, headers=headers, pace=0.1) for guess in guesses])
    agent.with_principals()
    agent.daemon()
    user, shown = agent.caller("user"), []
    for _ in guesses:
        with user.feed() as feed:
            shown.append(next(drafts_in(until_end(feed, user.say("repeat it", wait=False)["id"]))))
    assert shown == ["Guess ", "Guess "]


def test_a_reader_resumes_where_it_was_and_is_told_of_a_gap(agent):
    agent.configure(chain("job"))
    daemon, me = agent.daemon(), agent.caller()
    with me.feed() as feed:
        start, run = next(feed)["seq"], me.command("workflow.run", name="job")["id"]
        seen = list(until_end(feed, run))
    assert [event["seq"] for event in seen] == list(range(start + 1, start + 1 + len(seen)))
    assert [event["event"]["type"] for event in seen if "event" in event] == [
        e["type"] for e in agent.runs("show", run)[1:]
    ]
    with me.feed(after=seen[1]["seq"]) as feed:
        assert list(until_end(feed, run)) == seen[2:]
    daemon.kill()
    agent.daemon()
    with me.feed(after=seen[-1]["seq"]) as feed:
        assert next(feed)["type"] == "reset"
    assert me.http.get("/feed?after=soon").status_code == 400


@pytest.mark.limit("The feed")
def test_a_stalled_reader_holds_nothing_up_and_is_reset(agent):
    many = {
        "kind": "foreach",
        "over": list(range(3000)),
        "body": {"steps": {"a": {"kind": "template", "text": "x" * 2000}}},
    }
    agent.configure(chain("noisy", many))
    agent.daemon()
    stalled = agent.enter_context(socket.socket())
    stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    stalled.settimeout(PATIENCE)
    stalled.connect(("127.0.0.1", urlsplit(agent.url).port))
    stalled.sendall(b"GET /feed HTTP/1.1\r\nhost: localhost\r\n\r\n")
    agent.until("completed", *(agent.start("noisy") for _ in range(4)))
    with stalled.makefile("rb") as lines:
        resets = (line for line in lines if b'"reset"' in line)
        assert next(resets) != next(resets)


def test_a_reader_that_does_not_follow_gets_what_it_missed_and_then_the_end(agent):
    agent.configure(chain("job"))
    agent.daemon()
    caller = agent.caller()

    def poll(**params):
        with caller.feed(follow="false", **params) as feed:
            return list(feed)

    [first] = poll()
    caller.until("completed", caller.command("workflow.run", name="job"))
    missed = poll(after=first["seq"])
    assert (first["type"], missed[-1]["summary"]["status"], poll(after=missed[-1]["seq"])) == ("reset", "completed", [])
    assert [[event["type"] for event in poll(after=after)] for after in (1, 2**62)] == [["reset"], ["reset"]]
    assert caller.http.get("/feed?follow=no").status_code == 400
