"""Budgets in money, with the real core, runs and journal on a fake clock."""

import heapq
import random
from calendar import timegm
from collections import Counter
from itertools import count, repeat

import pytest

from agentd.base.events import Resolved
from agentd.base.messages import Assistant, ToolCall, Usage
from agentd.base.outcomes import Deferred, Failure, Reply
from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.runs.budget import Budget
from agentd.runtime.runs.summaries import run_info
from agentd.runtime.settings.intelligence import BudgetSettings
from agentd.workflow.replay import first_difference
from tests.support.flows import HANG, Flow, chain
from tests.support.world import EPOCH, Supervisor, checked_settings, now

HOUR, DAY = 3600, 86400
THINK = {"kind": "think", "prompt": "Think."}
AGENT = {"kind": "agent", "instruction": "Work."}


def costing(cost, *calls):
    return Reply(Assistant("ok", calls), Usage(10, 1, cost=cost))


def budgeted(*windows, **budget):
    return {"budget": {"windows": list(windows), **budget}, "models": {"cheap": "small"}}


def new_budget(*windows, journal=None):
    return Budget(journal or now(Journal.open(SqliteStore())), BudgetSettings(windows=list(windows)))


def utc(*date):
    return timegm((*date, 0, 0, 0, 0, 0)[:6])


@pytest.mark.parametrize(
    ("per", "spent_at", "renews_at"),
    [
        ("day", (2027, 3, 10, 23, 59), (2027, 3, 11)),
        ("week", (2027, 3, 8), (2027, 3, 15)),
        ("week", (2027, 3, 14, 23, 59), (2027, 3, 15)),
        ("month", (2028, 2, 29, 12), (2028, 3, 1)),
        ("month", (2027, 12, 1), (2028, 1, 1)),
    ],
)
def test_a_window_follows_the_calendar(per, spent_at, renews_at):
    budget = new_budget({"per": per, "cost": 1})
    for _ in range(10):
        assert budget.refusal(utc(*spent_at), "w") is None
        budget.charge("w", Usage(cost=0.1), utc(*spent_at))
    assert budget.refusal(utc(*renews_at) - 1, "w") == Deferred(utc(*renews_at))
    assert budget.refusal(utc(*renews_at), "w") is None


def test_a_workflows_window_counts_and_holds_back_that_workflow_alone():
    budget = new_budget({"per": "day", "cost": 1, "workflow": "digest"})
    budget.charge("other", Usage(cost=5), EPOCH)
    assert budget.refusal(EPOCH, "digest") is None
    budget.charge("digest", Usage(cost=1), EPOCH)
    assert [bool(budget.refusal(EPOCH, each)) for each in ("digest", "other")] == [True, False]


def test_the_tokens_that_an_earlier_release_counted_still_count():
    journal = now(Journal.open(SqliteStore()))
    journal.put("budget", {"lifetime": 90, "windows": {"day": [int(EPOCH // DAY), 90]}})
    now(journal.commit())
    now((budget := new_budget({"per": "day", "tokens": 100}, journal=journal)).load())
    assert budget.refusal(EPOCH, "w") is None
    budget.charge("w", Usage(10), EPOCH)
    assert budget.refusal(EPOCH, "w")


def test_a_window_can_fail_a_call():
    intelligence = budgeted({"per": "week", "cost": 1, "workflow": "main"}, on_exhausted="fail")
    ended = Flow(chain(THINK, THINK), replies=[costing(1)], intelligence=intelligence).ended
    assert ended.status == "exhausted_cost"
    assert "this week's budget of 1.00 for main is spent" in ended.error


def test_calls_degrade_until_a_further_window_stops_them_and_go_back_the_next_day():
    windows = {"per": "day", "cost": 2, "on_exhausted": "degrade"}, {"per": "day", "cost": 4}
    flow = Flow(chain(*[THINK] * 5), replies=repeat(costing(1)), intelligence=budgeted(*windows, degrade_to="cheap"))
    assert [each.model for each in flow.work] == ["", "", "cheap", "cheap"]
    flow.crash().go().after(DAY)
    assert (flow.work[-1].model, flow.ended.status, flow.ended.steps) == ("", "completed", 5)
    workflow, records = flow.settings.workflows[0], flow.records
    assert first_difference(flow.id, records, workflow, records[0].event.config) is None


@pytest.mark.parametrize(
    ("changed", "calls"),
    [
        (budgeted({"per": "day", "cost": 2}), 2),
        (budgeted(), 2),
        (budgeted({"per": "day", "cost": 1}, on_exhausted="degrade", degrade_to="cheap"), 2),
        (budgeted({"per": "day", "cost": 0.5}), 1),
    ],
    ids=["raised", "removed", "degraded", "lowered"],
)
def test_a_reload_wakes_the_runs_that_its_budget_lets_go_on(changed, calls):
    flow = Flow(chain(THINK, THINK), replies=repeat(costing(1)), intelligence=budgeted({"per": "day", "cost": 1}))
    instance, length = flow.supervisor.instance, len(flow.records)
    assert run_info(instance.runs.live[flow.id], instance.runs).waits_in_words() == "needs more budget"
    settings = checked_settings(workflows=[chain(THINK, THINK)], intelligence=changed)
    now(instance.reconfigure(instance.registry, settings))
    assert (len(flow.go().work), len(flow.records) > length) == (calls, calls == 2)


def test_a_call_that_crashes_keep_losing_is_not_made_for_ever():
    replies = [costing(1), *[HANG] * 20]
    flow = Flow(chain(THINK, THINK), replies=replies, intelligence=budgeted({"per": "day", "cost": 4}))
    for _ in range(20):
        flow.crash().go()
    assert len(flow.work) == 4


@pytest.mark.parametrize(
    ("step", "reply"),
    [(THINK | {"timeout": "1m"}, HANG), (THINK, Failure("deadline", "it passed"))],
    ids=["cancelled", "past its deadline"],
)
def test_a_call_that_is_cut_off_counts_as_the_dearest(step, reply):
    flow = Flow(chain(THINK, step), replies=[costing(1), reply], intelligence=budgeted({"per": "month", "cost": 4}))
    (allowance,) = flow.after(61).supervisor.instance.budget.allowances(EPOCH)
    assert (bool(flow.ended), allowance.used) == (True, 2)


@pytest.mark.parametrize(
    ("others", "calls"),
    [([], 4), ([{"per": "month", "cost": 6}], 6), ([{"per": "day", "cost": 9, "workflow": "other"}], 4)],
    ids=["alone", "under another window", "beside another workflow's"],
)
def test_the_cheaper_model_stops_at_twice_the_window_unless_another_stops_it(others, calls):
    intelligence = budgeted({"per": "day", "cost": 2, "on_exhausted": "degrade"}, *others, degrade_to="cheap")
    flow = Flow(chain(*[THINK] * 9), chain(THINK, name="other"), replies=repeat(costing(1)), intelligence=intelligence)
    assert (len(flow.work), flow.ended) == (calls, None)


@pytest.mark.parametrize("fate", [{"on_exhausted": "degrade", "degrade_to": "cheap"}, {}], ids=["degrade", "wait"])
def test_a_free_model_keeps_its_calls_when_the_money_is_spent(fate):
    intelligence = budgeted({"per": "day", "cost": 1}, **fate)
    intelligence["models"]["own"] = {"endpoints": "http://127.0.0.1:1/v1", "pricing": {"input": 0, "output": 0}}
    flow = Flow(chain(THINK, THINK | {"model": "own"}), replies=[costing(1), costing(0)], intelligence=intelligence)
    assert [each.model for each in flow.work] == ["", "own"]


class Month:
    """Thirty days of more work than the budget allows. The provider bills each call as it is sent, answered or not."""

    DEAREST = 0.25

    def __init__(self, seed, windows):
        self._random = random.Random(seed)
        workflows = [chain(AGENT, name=name, concurrency={"max_runs": 3}) for name in ("a", "b")]
        settings = checked_settings(workflows=workflows, intelligence=budgeted(*windows))
        self._supervisor = Supervisor(settings, SqliteStore(), EPOCH)
        self._flights, self._numbers = [], count()
        self.bill = []
        """For each call: when it was sent, its workflow, its cost, and when it ended."""
        self.crashes = 0

    def live(self):
        arrival = EPOCH
        while self._supervisor.clock < EPOCH + 30 * DAY:
            supervisor = self._supervisor
            landing = self._flights[0][0] if self._flights else None
            supervisor.clock = max(supervisor.clock, min(filter(None, [arrival, landing, supervisor.alarm])))
            if arrival <= supervisor.clock:
                arrival += self._random.uniform(0, 12 * HOUR)
                for _ in range(self._random.randint(1, 3)):
                    supervisor.start(self._random.choice("ab"), {})
                supervisor.save()
            elif landing and landing <= supervisor.clock:
                _, _, run_id, key, reply = heapq.heappop(self._flights)
                supervisor.post(run_id, Resolved(key, reply))
            if self._random.random() < 0.08:  # Whatever was posted just now is lost with the rest.
                self._crash()
            for run, key, _ in self._supervisor.settle():
                self._send(run, key)

    def _crash(self):
        old, self._flights, self.crashes = self._supervisor, [], self.crashes + 1
        self._supervisor = Supervisor(old._settings, old._store, old.clock + self._random.choice([1, 60, HOUR]))

    def _send(self, run, key):
        at, number = self._supervisor.clock, next(self._numbers)
        cost, ends_at = self._random.uniform(0.15, self.DEAREST), at + self._random.uniform(1, 120)
        calls = [ToolCall(f"c{number}", "memory_get", f'{{"key": "k{number}"}}')] * (self._random.random() < 0.6)
        heapq.heappush(self._flights, (ends_at, number, run.id, key, costing(cost, *calls)))
        self.bill.append((at, run.defined.workflow["name"], cost, ends_at))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_over_thirty_days_with_crashes_a_window_is_overshot_only_by_the_calls_in_flight(seed):
    windows = [{"per": "day", "cost": 3}, {"per": "day", "cost": 1, "workflow": "a"}, {"per": "week", "cost": 16}]
    (month := Month(seed, windows)).live()
    assert month.crashes > 20
    for window in windows:
        length, head_start = (DAY, 0) if window["per"] == "day" else (7 * DAY, 3 * DAY)
        spent, reached = Counter(), 0
        calls = [each for each in month.bill if window.get("workflow") in (None, each[1])]
        for at, _, cost, _ in calls:
            number = (at + head_start) // length
            in_flight = sum(it[2] for it in calls if it[0] <= at < it[3])
            spent[number] += cost
            assert spent[number] < window["cost"] + in_flight, (window, number)
            reached += spent[number] > window["cost"] * 0.9
        assert reached >= 3
