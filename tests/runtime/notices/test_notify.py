"""Notifications from real supervisors, to a real SMTP server and to chat mocks."""

import json
import shlex
import signal

import pytest

from agentd.testing import Call
from tests.support.command import eventually, free_port, job
from tests.support.durable import agent, chain, tool, wait
from tests.support.faketime import FakeTime
from tests.support.settings import problem, scratch_folder, write  # noqa: F401

pytest_plugins = "tests.support.durable", "tests.support.channels"
slow = pytest.mark.slow

FAIL = {"kind": "fail", "message": "the disk is full"}
ASK = {"kind": "human", "question": "Ship it?"}


def say(text, **fields):
    return {"kind": "notify", "text": text, **fields}


def on(event):
    return {"kind": "event", "on": event}


def test_a_job_mails_its_failure_before_it_exits_with_a_command_that_works(site, mailbox):
    site.configure(chain("backup", FAIL, start="once"), notify=mailbox.url, agent={"name": "clerk"})
    assert site.job("--store.file.path", "another store").code == 1
    (mail,) = mailbox.mails
    assert (mail["subject"], mailbox.recipients) == ("[clerk] backup failed", ["ada@example.com"])
    why, _, show, *_ = mail.get_content().splitlines()
    assert why == "step s1: the disk is full"
    shown = site.agentd.run(*shlex.split(show.removeprefix("See why: agentd ")))
    assert (shown.code, "the disk is full" in shown.stdout) == (0, True)


@slow
@pytest.mark.parametrize(
    ("flags", "code", "title"),
    [
        ((), 4, "ended as intelligence_unavailable"),
        (("--mcp-command", "gone=no-such-program"), 6, "ended as mcp_unavailable"),
    ],
)
def test_a_job_that_cannot_start_says_so_once(agentd, chat, flags, code, title):
    dead = f"http://127.0.0.1:{free_port()}"
    run = agentd.run("--instruction", "Work.", "--intelligence", dead, "--notify", chat.url, *flags)
    assert (run.code, len(chat.posts), title in chat.titles[0]) == (code, 1, True), run
    assert "agentd runs" not in chat.posts[0]["message"]  # A memory store has nothing to show.


@slow
def test_a_daemon_that_keeps_failing_to_start_says_so_once_an_hour(site, chat):
    site.with_bank()
    site.configure(chain("w", tool("no-such-tool", "rent")), notify=chat.url)
    assert [site.job().code for _ in range(2)] == [2, 2]
    (clock := FakeTime(site.agentd.folder)).set_offset(3600)
    site.job(env=clock.environment)
    title = "[agentd] the daemon ended as invalid_config"
    assert chat.titles == [title, f"{title} (and 1 more like it)"]


@slow
def test_an_output_is_sent_only_if_it_is_asked_for(agentd, model, chat, other_chat):
    config = agentd.config({"notify": [chat.url, {"to": other_chat.url, "on": "run.completed"}]})
    assert agentd.run(*job(model(["All is well, @here."])), "-c", config).code == 0
    assert (chat.posts, [post["message"] for post in other_chat.posts]) == ([], ["All is well, [@]here."])


@slow
def test_a_request_comes_with_its_link(site, chat):
    url = f"http://127.0.0.1:{free_port()}"
    site.configure(chain("w", ASK), notify=chat.url, a2a={"listen": url}, interface={"public_url": url})
    site.daemon()
    request = site.request(site.start("w"))
    message = chat.wait_for("w needs an")["message"]
    assert message.startswith("Ship it?")
    link = message.rpartition("Decide: ")[2]
    assert link.startswith(f"{url}/decide/") and request["id"] in link
    assert link.encode() not in site.stored_bytes()


@slow
def test_a_message_outlasts_a_dead_channel_and_a_kill_and_the_crash_is_told(site, chat):
    chat.status = 503
    site.configure(chain("w", FAIL), notify=chat.url)
    daemon = site.daemon()
    site.start("w")
    daemon.wait_for("notify.retry")
    daemon.kill()
    chat.status = 200
    daemon = site.daemon()
    daemon.wait_for("notify.sent", 2)
    daemon.stop()
    site.daemon().stop()
    assert chat.titles == ["[agentd] w failed", "[agentd] started again after a crash"]


@slow
def test_a_channel_that_hangs_holds_up_neither_another_nor_the_exit(site, chat, other_chat):
    chat.answering.clear()
    site.configure(chain("w", say("one"), say("two")), notify=[f"{chat.url}?rto=100", other_chat.url])
    daemon = site.daemon()
    site.start("w")
    eventually(lambda: [post["message"] for post in other_chat.posts] == ["one", "two"])
    assert daemon.stop().code == 0
    assert [(each["channel"], each["messages"]) for each in daemon.events("notify.unsent")] == [("notify[0] (JSON)", 2)]


@slow
def test_a_storm_is_counted_and_a_stop_sends_the_count(site, chat):
    starts = {"kind": "workflow", "name": "w", "mode": "async"}
    site.configure(chain("w", FAIL), chain("storm", *[starts] * 30), notify=chat.url)
    daemon = site.daemon()
    site.start("w")
    daemon.wait_for("notify.sent")
    site.start("storm")
    daemon.wait_for("run.end", 31, workflow="w")
    daemon.stop()
    assert chat.titles == ["[agentd] w failed", "[agentd] w failed (and 29 more like it)"]


@slow
def test_a_job_whose_message_is_not_taken_is_no_success_and_the_next_sends_it(site, chat):
    chat.status = 500
    site.configure(chain("w", say("{{run.id}}"), start="once"), notify=chat.url)
    first = site.job("--run-id", "monday")
    assert (first.code, first.events("proc.exit")[0]["error"]) == (3, "1 message could not be sent")
    chat.status = 200
    assert site.job("--run-id", "tuesday").code == 0
    assert [post["message"] for post in chat.posts] == ["monday", "tuesday"]


@slow
def test_a_reload_mends_a_url_and_refuses_a_bad_one(site, chat, other_chat):
    chat.status = 404
    site.configure(chain("w", FAIL), notify=chat.url)
    daemon = site.daemon()
    site.start("w")
    daemon.wait_for("notify.retry")
    site.configure(notify="tgram://hunter2hunter2")
    assert "notify[0].to" in daemon.signal(signal.SIGHUP).wait_for("config.reload.invalid")["error"]
    site.configure(notify=other_chat.url)
    daemon.signal(signal.SIGHUP)
    other_chat.wait_for("w failed")
    assert "hunter2" not in daemon.stderr


@slow
@pytest.mark.parametrize("flags", [(), ("--validate-config",)])
def test_a_bad_url_is_a_config_error_that_hides_the_secret(site, flags):
    site.configure(chain("w", start="once"), notify="{{secret:CHAT}}")
    run = site.job(*flags, env={"CHAT": "tgram://hunter2"})
    assert (run.code, "notify[0].to: is not a whole tgram://" in run.stderr) == (2, True), run
    assert "hunter2" not in run.stderr


@slow
def test_a_step_keeps_the_operators_links_and_no_one_elses_and_no_secret(site, chat):
    text = "{{config.home}} https://a.example/{{steps.s1.output.a}}{{steps.s1.output.b}} {{steps.s2.output}}"
    site.configure(
        chain(
            "w",
            {"kind": "transform", "value": {"a": "x evil.", "b": "com\nBcc: eve"}},
            {"kind": "transform", "value": "CEL: 'key.' + 'of-the@castle'"},
            say(text, title="About {{steps.s1.output.b}}"),
            start="once",
        ),
        notify=f"{chat.url}?+x-key={{{{secret:KEY}}}}",
        vars={"home": "https://home.example"},
    )
    assert (run := site.job(env={"KEY": "key.of-the@castle"})).code == 0, run
    assert (chat.titles, chat.posts[0]["message"]) == (
        ["[agentd] About com Bcc: eve"],
        "https://home.example https://a.example/x evil[.]com\nBcc: eve [redacted:KEY]",
    )


@slow
@pytest.mark.limit("A notification")
def test_a_long_text_is_cut(site, chat):
    site.configure(chain("w", say("x" * 2**20), start="once"), notify=chat.url)
    assert site.job().code == 0
    assert [len(post["message"]) for post in chat.posts] == [16_000]


@slow
@pytest.mark.parametrize(("name", "titles"), [("pay", ["[agentd] w has a call in doubt"]), ("look", [])])
def test_a_call_in_doubt_is_told_unless_it_is_safe_to_repeat(site, chat, name, titles):
    bank = site.with_bank()
    site.configure(chain("w", tool(name, "rent", hold="gate")), notify=[{"to": chat.url, "on": "call.in_doubt"}])
    daemon = site.daemon()
    run = site.start("w")
    eventually(lambda: bank.calls)
    daemon.kill()
    bank.release("gate")
    daemon = site.daemon()
    site.ending(run)
    daemon.stop()
    assert chat.titles == titles


@slow
def test_a_server_that_stays_down_is_told_and_so_is_its_return(site, chat):
    bank, clock = site.with_bank(), FakeTime(site.agentd.folder)
    bank.kill()
    site.configure(chain("w", tool("look", "rent")), notify=chat.url)
    daemon = site.daemon(env=clock.environment)
    daemon.wait_for("outage.start")
    run = site.start("w")
    eventually(lambda: site.runs("list", "--status", "waiting"))
    daemon.stop()
    assert chat.posts == []
    clock.set_offset(200)  # With no supervisor up, this passes for time gone by.
    daemon = site.daemon(env=clock.environment)
    assert "runs list --status waiting" in chat.wait_for("the MCP server bank is down")["message"]
    daemon.wait_for("notify.sent", on="outage")
    clock.set_offset(400)  # Past the quiet that follows a message.
    bank.start()
    assert chat.wait_for("the outage of the MCP server bank is over")["type"] == "success"
    assert site.ending(run)["status"] == "completed"


@slow
def test_an_instance_with_no_channel_never_loads_apprise(site):
    site.configure(chain("w", FAIL, start="once"))
    imported = site.job(env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert ("notices.channels" in imported, "apprise" in imported) == (True, False)


@slow
def test_a_budget_is_told_once_when_near_and_once_when_spent(site, chat):
    site.with_model(lambda _: "Done.")
    site.configure(chain("w", agent("Work.")), notify=[{"to": chat.url, "on": "budget"}])
    daemon = site.daemon()
    site.ending(site.start("w"))
    each = sum(daemon.wait_for("run.end")[f"{way}_tokens"] for way in ("input", "output"))
    daemon.stop()
    site.configure(intelligence=site.settings["intelligence"] | {"budget": {"lifetime_tokens": int(each * 10.5)}})
    daemon = site.daemon()
    for _ in range(12):
        site.ending(site.start("w"))
    daemon.stop()
    assert chat.titles == ["[agentd] the lifetime budget is nearly spent", "[agentd] the lifetime budget is spent"]


@slow
def test_a_budget_in_money_is_told_with_its_workflow(site, chat):
    site.with_model(lambda _: "Done.")
    site.configure(chain("w", *[agent("Work.")] * 3, start="once"), notify=[{"to": chat.url, "on": "budget"}])
    budget = {"windows": {"per": "month", "cost": 1.2, "workflow": "w"}, "on_exhausted": "fail"}
    pricing = {"input": 10_000, "output": 0}
    site.configure(intelligence=site.settings["intelligence"] | {"budget": budget, "pricing": pricing})
    assert site.job().status == "exhausted_cost"
    assert chat.titles == [f"[agentd] the month's budget for w is {state}" for state in ("nearly spent", "spent")]


@slow
def test_a_budget_that_is_lowered_below_what_is_spent_is_told(site, chat):
    site.with_model(lambda _: "Done.")
    site.configure(chain("w", agent("Work."), start="once"), notify=[{"to": chat.url, "on": "budget"}])
    assert site.job().code == 0
    site.configure(intelligence=site.settings["intelligence"] | {"budget": {"lifetime_tokens": 1}})
    assert (site.job().code, chat.titles) == (7, ["[agentd] the lifetime budget is spent"])


@slow
def test_a_drain_that_runs_out_of_time_is_no_crash(site, chat):
    bank = site.with_bank()
    site.configure(chain("w", tool("look", "rent", hold="gate")), notify=chat.url, lifecycle={"drain_timeout": "50ms"})
    daemon = site.daemon()
    site.start("w")
    eventually(lambda: bank.calls)
    assert daemon.stop().events("drain.cut")
    bank.release("gate")
    site.daemon().stop()
    assert chat.posts == []


@slow
def test_a_job_that_waits_for_an_approval_sends_only_the_request(site, chat):
    site.with_bank()
    site.with_model([Call("bank__pay", {"for": "rent"})])
    site.configure(agent={"instruction": "Pay.", "approve": "all"}, notify=chat.url)
    assert site.job().status == "waiting"
    (post,) = chat.posts
    assert f"Approve: agentd runs approve {site.runs('pending')[0]['id']} -c {site.config}" in post["message"]


@slow
def test_an_event_start_needs_no_channel_and_its_runs_set_off_no_more(site):
    child = {"kind": "workflow", "name": "child", "mode": "async"}
    handlers = [chain(name, child, ASK, start=on("request.open")) for name in ("one", "two")]
    site.configure(chain("w", ASK), chain("child", ASK), *handlers)
    daemon = site.daemon()
    request = site.request(site.start("w"))
    daemon.wait_for("request.open", 5)
    runs = site.runs("list")
    assert sorted(run["workflow"] for run in runs) == ["child", "child", "one", "two", "w"]
    started = site.runs("show", next(run["id"] for run in runs if run["workflow"] == "one"))[1]
    assert started["payload"] == {
        "event": "request.open",
        "title": "w needs an approval",
        "detail": "Ship it?",
        "over": False,
        "workflow": "w",
        "run": request["run"],
        "request": request["id"],
    }


@slow
def test_event_starts_fire_for_a_crash_and_for_a_failure(site):
    handlers = chain("crashed", start=on("crash")), chain("failed", start=on("run.failed"))
    site.configure(chain("w", FAIL), chain("idle", wait("never")), *handlers)
    daemon = site.daemon()
    site.start("w")
    daemon.wait_for("run.end", workflow="failed")
    daemon.kill()
    site.daemon().wait_for("run.end", workflow="crashed")


@slow
@pytest.mark.parametrize(("steps", "pings"), [((), ["/ping"]), ((FAIL,), [])])
def test_a_job_pings_only_if_it_has_completed(site, chat, steps, pings):
    site.configure(chain("w", *steps, start="once"), observability={"heartbeat_url": f"http://{chat.address}/ping"})
    site.job()
    assert chat.pings == pings


@slow
def test_a_daemon_pings_once_it_is_ready_and_logs_a_ping_that_fails(site, chat):
    chat.status = 404
    site.configure(chain("w"), observability={"heartbeat_url": f"http://{chat.address}/ping"})
    assert site.daemon().wait_for("heartbeat.error")["error"] == "HTTP 404"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"workflows": chain("w", say("hi"))}, "would reach nobody"),
        ({"workflows": chain("w", say("hi")), "notify": {"to": "json://h", "on": "crash"}}, "would reach nobody"),
        ({"notify": {"to": "json://h", "workflows": "ww"}}, "Did you mean 'w'"),
        ({"notify": {"to": "json://h", "on": "run.faild"}}, "run.failed"),
        ({"notify": {"to": "json://h", "on": []}}, "would take nothing"),
        ({"notify": "mailtos://ada:hunter2hunter2@mail.example"}, "literal secret"),
    ],
)
def test_settings_that_could_not_work_are_refused(settings, said):
    found = problem("-c", write("a.json", json.dumps({"workflows": chain("w")} | settings)))
    assert (said in found, "hunter2" in found) == (True, False), found
