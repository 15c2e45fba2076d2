"""The Overview's view, from a real daemon."""

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from agentd.listener.api.overview.charts import midnights
from agentd.testing import Raw, Reply
from tests.support.command import eventually, free_port
from tests.support.durable import chain, wait
from tests.support.listening import Listening

pytest_plugins = ["tests.support.listening"]
pytestmark = pytest.mark.slow

THINK = {"kind": "think", "prompt": "Ponder."}
CHECK = {"kind": "assert", "condition": "!has(inputs.problem)", "message": "{{inputs.problem}}"}


def overview(caller, **arguments):
    return caller.command("overview.view", **arguments)


def titles(caller):
    return [each["title"] for each in overview(caller)["concerns"]]


def run(caller, name, until="completed", **inputs):
    caller.until(until, task := caller.command("workflow.run", name=name, inputs=inputs))
    return task["id"]


def row(caller, name):
    return next(each for each in overview(caller)["workflows"] if each["name"] == name)


def health(caller):
    return [(each["kind"], each["state"]) for each in overview(caller)["health"]]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Listening(tmp_path_factory.mktemp("overview")) as site:
        site.with_principals()
        site.configure(
            chain("check", CHECK),
            chain("busy", CHECK),
            chain("ask", {"kind": "human", "question": "Which\nway?"}, concurrency={"max_runs": 10}),
            chain("waits", wait("go")),
            chain("hourly", start={"kind": "schedule", "every": "1h"}),
            chain("leap", start={"kind": "schedule", "cron": "0 3 29 2 *", "tz": "Europe/Berlin"}),
            chain("hears", start={"kind": "signal", "name": "bell"}),
        )
        site.daemon()
        yield site


@pytest.fixture
def operator(shared):
    yield (caller := shared.caller("operator"))
    for each in caller.command("run.list"):
        if not each["ended"]:
            caller.command("workflow.cancel", run=each["id"])


def test_each_workflow_says_what_starts_it_and_when_it_is_due(operator):
    rows = {each["name"]: each for each in overview(operator)["workflows"]}
    starts = [rows[name]["starts"] for name in ("check", "hourly", "leap", "hears")]
    assert starts == ["by hand", "every 1h", "cron 0 3 29 2 * Europe/Berlin", "on the signal bell"]
    assert rows["check"]["due"] is None and rows["leap"]["due"].endswith("-02-29T02:00:00.000Z")


def test_a_workflow_is_a_concern_of_its_own_until_a_run_of_it_completes(operator):
    first = run(operator, "check", "failed", problem="no paper")
    [concern] = (page := overview(operator))["concerns"]
    assert (page["tone"], page["headline"]) == ("bad", "1 thing needs a look")
    assert (concern["title"], concern["link"]["path"]) == ("The last run of check failed", first)
    assert concern["detail"].endswith("no paper")
    run(operator, "check", "failed", problem="no ink")
    assert titles(operator) == ["The last 2 runs of check failed"]
    run(operator, "check")
    [concern] = (page := overview(operator))["concerns"]
    assert (page["tone"], concern["title"]) == ("waiting", "2 runs failed in the last 24 hours")
    assert len(operator.command("run.list", **concern["link"]["query"], workflow="check")) == 2


@pytest.mark.limit("The Overview")
def test_a_strip_holds_the_latest_thirty_runs_and_five_requests_are_named(operator):
    ids = [run(operator, "busy") for _ in range(31)]
    assert [mark["id"] for mark in row(operator, "busy")["strip"]] == ids[1:]
    for _ in range(6):
        run(operator, "ask", "input_required")
    page = overview(operator)
    assert (page["open_requests"], [each["question"] for each in page["requests"]]) == (6, ["Which way?"] * 5)
    assert "6 requests wait for a decision" in titles(operator)
    assert operator.command("request.view", id=page["requests"][0]["link"]["path"])


def test_an_unfinished_run_is_in_its_strip_and_a_cancelled_one_is_no_failure(operator):
    before, task = titles(operator), operator.command("workflow.run", name="waits")
    eventually(lambda: row(operator, "waits")["strip_in_words"] == "The last 1 run: 1 waiting")
    operator.command("workflow.cancel", run=task["id"])
    eventually(lambda: row(operator, "waits")["recent"] == "1 cancelled")
    assert titles(operator) == before


def test_a_pause_is_a_concern(operator):
    operator.command("pause")
    assert "The agent is paused" in titles(operator)
    operator.command("resume")


def test_an_observer_may_look_but_not_run_and_a_user_may_not_look(shared):
    assert not any(each["can_run"] for each in overview(shared.caller("observer"))["workflows"])
    assert [shared.caller(role).post("overview.view").status_code for role in ("user", "approver")] == [403, 403]


@pytest.mark.parametrize(
    ("arguments", "hours"),
    [({}, 0), ({"zone": "Asia/Tokyo"}, 9), ({"zone": "../nowhere", "utc_offset": -3 * 3600}, -3)],
)
def test_days_are_the_clients_own(operator, arguments, hours):
    bars = overview(operator, days=3, **arguments)["charts"][0]["bars"]
    start = datetime.fromisoformat(bars[-1]["link"]["query"]["since"]) + timedelta(hours=hours)
    assert (len(bars), start) == (3, datetime.fromisoformat(bars[-1]["date"]).replace(tzinfo=UTC))
    assert 0 <= time.time() + hours * 3600 - start.timestamp() < 86400 + 60


@pytest.mark.parametrize("arguments", [{"days": 0}, {"days": 32}, {"utc_offset": 86400}, {"zone": 1}])
def test_bad_arguments_are_refused(operator, arguments):
    assert operator.post("overview.view", **arguments).status_code == 400


def test_a_day_on_which_the_clocks_change_is_as_long_as_it_was():
    zone = ZoneInfo("Europe/Berlin")
    start, end = midnights(1, zone, datetime(2026, 3, 29, 12, tzinfo=zone).timestamp())
    assert end - start == 23 * 3600


def test_spending_is_shown_against_the_budget(agent):
    agent.with_model(lambda request: Reply("Done.", usage=(1_000_000, 0)))
    budget = {"windows": [{"per": "day", "cost": 2.4}]}
    pricing = {"input": 2, "output": 2}
    agent.configure(
        chain("thinks", THINK), intelligence=agent.settings["intelligence"] | {"pricing": pricing, "budget": budget}
    )
    agent.daemon()
    operator = agent.caller()
    assert (overview(operator)["headline"], health(operator)) == ("All is well", [("endpoint", "untried")])
    run(operator, "thinks")
    chart = (page := overview(operator))["charts"][1]
    assert (chart["title"], chart["limit"]["text"], chart["top"]["value"]) == ("Cost by day", "2.40", 3)
    assert chart["summary"] == "2.00 in 14 days"
    assert [each["used"] for each in page["budget"]] == ["2.00 of 2.40"]
    assert titles(operator) == ["The day's budget is nearly spent"]
    replicas = agent.fleet.size if agent.fleet else 1  # Only the one that called the endpoint knows that it is up.
    assert [health(operator) for _ in range(replicas)].count([("endpoint", "up")]) == 1
    run(operator, "thinks")
    assert titles(operator) == ["The day's budget is spent"]


def test_an_endpoint_that_is_down_is_told_from_an_outage_of_them_all(agent):
    is_well = [True]
    model = agent.with_model(lambda request: "Done." if is_well else Raw({"error": {"message": "busy"}}, status=503))
    dead = f"http://127.0.0.1:{free_port()}/v1"
    agent.configure(chain("thinks", THINK), intelligence={"endpoints": [dead, model.url], "model": "m"})
    agent.daemon()
    run(operator := agent.caller(), "thinks")
    assert [(each["place"], each["state"]) for each in overview(operator)["health"]] == [
        (dead, "down"),
        (model.url, "up"),
    ]
    assert titles(operator) == ["An endpoint of m is down"]
    is_well.clear()
    operator.command("workflow.run", name="thinks")
    eventually(lambda: titles(operator) == ["The model is down"])


def test_a_server_and_its_subscription_are_shown_down_and_up_again(agent, servers):
    server = servers.feed("http")
    start = {"kind": "subscribe", "server": server.name, "uri": "feed://news"}
    agent.configure(chain("hears", start=start), mcp={"servers": [server.entry()]})
    agent.daemon()
    operator = agent.caller()
    assert health(operator) == [("server", "up"), ("subscription", "up")]
    server.kill()
    eventually(lambda: health(operator) == [("server", "down"), ("subscription", "down")])
    as_an_outage = [f"The MCP server {server.name} is down", f"A subscription on {server.name} is lost"]
    eventually(lambda: titles(operator) == as_an_outage)  # That begins once it has failed to connect again.
    server.start()
    eventually(lambda: not titles(operator))
