"""Steps and events that need a real server, a real listener or the real loop, on one daemon."""

import pytest

from tests.support.command import eventually, free_port
from tests.support.durable import Site, agent, chain
from tests.support.servers import Servers

pytest_plugins = "tests.support.durable", "tests.support.channels"
pytestmark = pytest.mark.slow

EVENTS = "subagent.finished", "human.timeout", "config.reloaded"
HELPER = agent("Help.") | {"kind": "subagent"}
KEY = "{{secret:KEY}}"


def hearing(event):
    return chain(event.replace(".", "_"), start={"kind": "event", "on": event})


def heard(site, event, count=1):
    """The payloads of the runs that the event has started, oldest first."""

    def ended():
        runs = site.runs("list", "--workflow", event.replace(".", "_"), "--status", "completed")
        return len(runs) >= count and runs

    return [site.ending(each["id"])["output"] for each in reversed(eventually(ended))]


@pytest.fixture(scope="module", name="busy")
def busy_fixture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    with Servers(folder) as servers, Site(folder) as site:
        url, site.sdk = f"http://127.0.0.1:{free_port()}", servers.sdk()
        post = {"kind": "http", "url": f"{url}/in", "json": {"n": "é"}, "allow_private": True}
        post |= {"sign": {"secret": KEY}, "idempotency": {"value": "{{inputs.order}}"}}
        prompt = {"kind": "mcp.resource", "server": "sdk", "op": "prompt", "name": "{{inputs.name}}"}
        write = {"kind": "mcp.tool", "server": "sdk", "tool": "write", "args": {"text": "x"}}
        each = {"kind": "foreach", "over": [1], "body": {"steps": {"helper": HELPER | {"retry": {"max": 1}}}}}
        site.agentd.env["KEY"] = "a key of both"
        site.with_model(lambda _: "Helped.")
        site.configure(
            chain("posts", post),
            chain("takes", start={"kind": "webhook", "path": "/in", "status": 204, "auth": {"hmac": {"secret": KEY}}}),
            chain("prompts", prompt | {"arguments": {"topic": "tea"}}),
            chain("adds", {"kind": "tool", "name": "add", "args": {"a": 1, "b": 2}}),
            chain("writes", write | {"idempotency": {"value": "order-7"}}),
            chain("delegates", each, HELPER | {"mode": "async"}),
            chain("asks", {"kind": "human", "question": "Go on?", "timeout": "10ms"}),
            *map(hearing, EVENTS),
            mcp={"servers": [site.sdk.entry()]},
            webhooks={"listen": url},
        )
        site.process = site.daemon()
        yield site


def test_a_webhook_takes_a_signed_request_once_for_each_key_and_answers_with_its_status(busy):
    answers = [busy.ending(busy.start("posts", order=order))["output"] for order in (1, 1, 2)]
    assert [(each["status"], each["body"]) for each in answers] == [(204, "")] * 3
    assert len(busy.runs("list", "--workflow", "takes")) == 2


def test_a_servers_prompt_is_fetched(busy):
    output = busy.ending(busy.start("prompts", name="review"))["output"]
    assert output["messages"] == [{"role": "user", "content": {"type": "text", "text": "Review tea."}}]
    assert busy.ending(busy.start("prompts", name="none"))["status"] == "failed"


def test_a_tool_is_called_by_its_name_alone(busy):
    assert busy.ending(busy.start("adds"))["output"] == {"result": 3}


def test_a_server_is_given_the_applications_own_key(busy):
    busy.ending(busy.start("writes"))
    assert busy.sdk.calls[-1]["_meta"]["agent/idempotency_key"] == "order-7"


def test_each_subagents_end_is_an_event(busy):
    busy.ending(busy.start("delegates"))
    payloads = heard(busy, "subagent.finished", 2)
    assert [(each["step"][:5], each["output"]) for each in payloads] == [("s1/0/", "Helped."), ("@sub-", "Helped.")]


def test_a_request_that_expires_is_an_event(busy):
    run = busy.start("asks")
    [payload] = heard(busy, "human.timeout")
    assert (payload["run"], payload["workflow"], payload["question"]) == (run, "asks", "Go on?")


def test_a_reload_is_an_event(busy):
    busy.runs("reload")
    assert heard(busy, "config.reloaded") == [{"event": "config.reloaded", "workflow": None}]


def test_a_spent_budget_is_an_event(site):
    site.with_model(lambda _: "Done.")
    intelligence = site.settings["intelligence"] | {"budget": {"lifetime_tokens": 1}}
    site.configure(chain("w", agent("Work.")), hearing("budget.exhausted"), intelligence=intelligence)
    site.daemon()
    site.start("w")
    [payload] = heard(site, "budget.exhausted")
    assert (payload["event"], payload["title"]) == ("budget.exhausted", "the lifetime budget is spent")


def test_only_the_channel_that_a_question_is_addressed_to_is_told(site, chat, other_chat):
    channels = [chat.url, {"to": other_chat.url, "name": "legal", "on": []}]
    site.configure(chain("w", {"kind": "human", "question": "Sign?", "to": "legal"}, start="once"), notify=channels)
    assert site.job().status == "waiting"
    assert (chat.posts, other_chat.titles) == ([], ["[agentd] w needs an approval"])


def test_a_tool_step_whose_name_two_servers_have_is_refused_at_the_start(site):
    bank = site.with_bank()
    site.configure(
        chain("w", {"kind": "tool", "name": "look"}, start="once"),
        mcp={"servers": [bank.entry(), bank.entry() | {"name": "other"}]},
    )
    assert "'look' could be bank.look or other.look" in site.job().stderr


def test_a_dry_run_shows_an_event_and_what_its_handler_would_change(site):
    handler = chain("h", {"kind": "memory.set", "key": "k", "value": 1}, start={"kind": "event", "on": "emit"})
    site.configure(chain("w", {"kind": "emit", "note": "Filed."}, start="once"), handler)
    changes = site.job("--dry-run").stderr
    assert "emit an event" in changes and "set k in memory" in changes and not site.store.exists()
