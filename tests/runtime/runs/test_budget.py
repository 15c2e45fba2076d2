from contextlib import closing

import pytest

from agentd.base.messages import Usage
from agentd.base.outcomes import Deferred
from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.runs.budget import Budget
from agentd.runtime.settings import intelligence
from agentd.testing import Call, Hang
from tests.support.durable import agent, chain
from tests.support.shim import shim

pytest_plugins = "tests.support.durable"

HOUR, DAY = 3600, 86400
MIDNIGHT = 21_000 * DAY
CLOCK = """
import os, time
ahead, real = float(os.environ["NOW"]) - time.time(), time.time
time.time = lambda: real() + ahead
"""


def set_budget(site, **budget):
    """A scripted reply costs 110 tokens."""
    site.configure(intelligence=site.settings["intelligence"] | {"budget": budget})


@pytest.fixture
def at(monkeypatch, tmp_path):
    """The options that start a supervisor so many seconds after a midnight."""
    shim(monkeypatch, tmp_path, CLOCK)
    return lambda seconds: {"env": {"NOW": str(MIDNIGHT + seconds)}}


@pytest.mark.anyio
async def test_a_call_waits_for_the_last_of_the_windows_that_are_spent():
    limits = intelligence.BudgetSettings(windows=[{"per": "hour", "tokens": 100}, {"per": "day", "tokens": 250}])
    with closing(SqliteStore()) as store:
        budget = Budget(await Journal.open(store, fresh=False), limits)
    for seconds, tokens, until in [(10, 99, None), (20, 1, HOUR), (HOUR, 99, None), (2 * HOUR, 100, DAY)]:
        budget.charge("w", Usage(tokens), now := MIDNIGHT + seconds)
        assert budget.refusal(now, "w") == (until and Deferred(MIDNIGHT + until))
    assert budget.refusal(MIDNIGHT + DAY - 1, "w") == Deferred(MIDNIGHT + DAY)
    assert budget.refusal(MIDNIGHT + DAY, "w") is None


@pytest.mark.slow
def test_a_lifetime_counts_what_came_before_it_and_survives_a_kill(site):
    model = site.with_model([Call("missing"), Hang(), Call("missing"), "afresh"])
    site.configure(chain("w", agent("go")))
    daemon, run = site.daemon(), site.start("w")
    model.wait_for(2)
    daemon.kill()
    set_budget(site, lifetime_tokens=220)
    daemon = site.daemon()
    ending = site.ending(run)
    assert ending["status"] == "exhausted_tokens"
    assert "the lifetime budget of 220 tokens is spent" in ending["error"]
    assert (site.ending(site.start("w"))["status"], len(model.requests)) == ("exhausted_tokens", 3)
    daemon.stop()
    site.daemon("--fresh")
    assert site.ending(site.start("w"))["output"] == "afresh"


@pytest.mark.slow
def test_a_run_waits_for_the_next_window_across_kills_at_no_cost_to_its_own_limits(site, at):
    model = site.with_model([Call("missing"), "done"])
    site.configure(chain("w", agent("go"), limits={"steps": 2, "deadline": "5m"}))
    set_budget(site, windows=[{"per": "hour", "tokens": 100}])
    daemon, run = site.daemon(**at(0)), site.start("w")
    assert 3_000_000 < daemon.wait_for("budget.wait", level="warn")["duration_ms"] <= 3_600_000
    daemon.wait_for("worker.exit")
    daemon.kill()
    daemon, other = site.daemon(**at(HOUR / 2)), site.start("w")
    site.until("waiting", run, other)
    site.runs("cancel", other)
    daemon.kill()
    assert len(model.requests) == 1
    site.daemon(**at(HOUR))
    assert site.ending(run)["output"] == "done"
    assert [each["role"] for each in model.requests[1].messages] == ["system", "user", "assistant", "tool"]


@pytest.mark.slow
def test_jobs_on_one_store_share_a_window_that_fails_them_until_it_passes(site, at):
    site.with_model(["first", "second"])
    site.configure(chain("w", agent("go"), start="once"))
    set_budget(site, windows=[{"per": "day", "tokens": 100}], on_exhausted="fail")
    first, refused, second = (site.job(**at(seconds)) for seconds in (0, HOUR, DAY))
    assert (first.stdout, refused.status, refused.code, second.stdout) == ("first\n", "exhausted_tokens", 7, "second\n")
    assert "this day's budget of 100 tokens is spent" in refused.wait_for("proc.exit")["error"]


def test_a_budget_that_a_restart_would_forget_is_warned_of(site):
    site.with_model(["done"])
    site.configure(chain("w", agent("go"), start="once"), store={"kind": "memory"})
    set_budget(site, lifetime_tokens=1000)
    assert "starts afresh each time" in site.job().wait_for("config.warning")["problem"]


def test_the_last_event_counts_each_reply_once_however_its_run_was_started(site):
    site.with_model(lambda _: "Done.")
    starts = [{"kind": "workflow", "name": "helper", "mode": mode} for mode in ("sync", "async")]
    after = {"kind": "event", "on": "workflow.finished", "filter": "payload.workflow == 'first'"}
    site.configure(
        chain("first", *starts, start="once"),
        chain("helper", agent("Help.")),
        chain("then", agent("Tidy."), start=after),
    )
    job = site.job()
    spent = [each["input_tokens"] for each in job.events("model.result")]
    assert (len(spent), job.events("proc.exit")[0]["input_tokens"]) == (3, sum(spent))
