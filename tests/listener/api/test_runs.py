"""The views of runs, over the wire of a real daemon."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.command import eventually
from tests.support.morning import CHATTY_TURNS, LEDGER, LONG_ERROR, POLICY, Morning

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Morning(tmp_path_factory.mktemp("morning")) as made:
        yield made.start_up()


@pytest.fixture
def ask(site):
    yield site.operator.command
    site.clear()


@pytest.fixture
def entries(site, ask):
    return ask("run.transcript", run=site.ended("clerk"))["entries"]


def call(entries, tool):
    return next(each for each in entries if each.get("tool") == tool)


def whole(ask, run, excerpt):
    text, offset = "", 0
    while offset is not None:
        page = ask("run.text", run=run, offset=offset, **excerpt["whole"])
        text, offset = text + page["text"], page["next"]
    assert len(text) == page["length"]
    return text


def subagent_of(ask, run, state):
    return eventually(lambda: [each for each in ask("subagent.list") if (each["run"], each["state"]) == (run, state)])[
        0
    ]


def test_a_transcript_has_the_instructions_each_turn_and_each_call_in_order(entries):
    assert [each.get("what") or each.get("tool") or each["kind"] for each in entries] == [
        *("tools", "instructions", "task"),
        *("turn", "plan", "bank.look", "bank.shred", "sleep"),
        *("turn", "subagent_run"),
        *("turn", "note"),
    ]
    assert entries[1]["text"]["text"].endswith(POLICY) and entries[2]["text"]["text"].startswith("audit the books")


def test_a_turn_has_its_tokens_and_cost(entries):
    turn = entries[3]
    assert (turn["input_tokens"], turn["cached_tokens"], turn["output_tokens"], turn["cost"]) == (2000, 500, 100, 0.025)


@pytest.mark.parametrize(
    ("tool", "state", "arguments", "result"),
    [
        ("sleep", "completed", "1ms", "Slept for 1ms."),
        ("bank.shred", "refused", "evidence", "You have no tool named 'bank__shred'."),
        ("subagent_run", "completed", "conclude the sums", "answered: The sums agree."),
    ],
)
def test_control_tools_and_refused_calls_have_their_arguments_and_results(entries, tool, state, arguments, result):
    found = call(entries, tool)
    assert found["state"] == state and arguments in found["arguments"]["text"] and result in found["result"]["text"]


@pytest.mark.limit("A text in a run's view")
def test_long_texts_are_read_whole_as_the_model_was_told_them_and_as_the_tool_gave_them(site, ask, entries):
    run, look = site.ended("clerk"), call(entries, "bank.look")
    told = next(each.results[1] for each in site.model.requests if "bytes left out" in str(each.results))
    assert LEDGER in whole(ask, run, look["arguments"]) and LEDGER in whole(ask, run, look["returned"])
    assert whole(ask, run, look["result"]) == told


def test_only_what_came_from_outside_is_marked_untrusted(site, ask, entries):
    marked = {each.get("tool"): each["untrusted"] for each in entries if each.get("untrusted")}
    assert marked == dict.fromkeys(["bank.look", "subagent_run"], "the result of bank.look")
    below = ask("run.transcript", run=site.ended("clerk"), key=call(entries, "subagent_run")["subagent"])["entries"]
    assert [each["what"] for each in below if each.get("untrusted")] == ["task"]


def test_a_transcript_has_the_latest_plan(site, ask):
    assert ask("run.transcript", run=site.ended("clerk"))["plan"] == "- [x] Read the ledger\n- [ ] Check the sums"


def test_a_turn_of_a_conversation_has_the_earlier_turns_on_demand(site, ask):
    for text in ("The code is 7.", "What is the code?"):
        run = site.finish(ask("message.send", text=text, conversation="codes")["id"])
    told = {each["what"]: each for each in ask("run.transcript", run=run)["entries"] if each["kind"] == "told"}
    assert told["task"]["text"]["text"].startswith("What is the code?")
    assert "Model: Heard: The code is 7." in whole(ask, run, told["history"]["text"])


def test_the_pages_of_a_long_transcript_join_up(site, ask):
    run = site.ended("chatty")
    pages = [ask("run.transcript", run=run, offset=offset, limit=50) for offset in (0, 50, 100)]
    turns = [each["number"] for page in pages for each in page["entries"] if each["kind"] == "turn"]
    assert (
        turns == list(range(1, CHATTY_TURNS + 1)) and sum(len(page["entries"]) for page in pages) == pages[0]["total"]
    )


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("run.text", {"seq": 2**52, "part": "got"}),
        ("run.text", {"seq": 0, "part": "got"}),
        ("run.text", {"seq": 0, "part": "line.x"}),
        ("run.text", {"seq": 0, "part": "line.9"}),
        ("run.transcript", {"key": "s0"}),
        ("run.step", {"key": "s1/1"}),
    ],
)
def test_a_place_that_a_run_does_not_have_is_not_found(site, op, arguments):
    assert site.operator.post(op, run=site.ended("clerk"), **arguments).status_code == 404


def test_a_running_agent_has_live_totals(site, ask):
    run = site.run("stalls")
    eventually(
        lambda: [each["steps"] for each in ask("run.page", status="running")["runs"] if each["id"] == run] == [2]
    )
    assert site.view(run)["input_tokens"] == site.runs("list", "--status", "running")[0]["input_tokens"] == 100


def test_a_step_in_a_body_counts_each_outcome_and_each_pass_opens(site, ask):
    run = site.ended("batch")
    steps = {each["id"]: each for each in site.view(run)["graph"][1]["bodies"][0]["steps"]}
    assert (steps["small"]["state"], steps["small"]["outcomes"]) == ("completed", {"completed": 2, "pruned": 3})
    assert (steps["check"]["state"], steps["check"]["outcomes"]) == ("failed", {"completed": 3, "failed": 2})
    failed = ask("run.step", run=run, key=steps["check"]["key"], state="failed")["passes"]
    assert [ask("run.step", run=run, key=each["key"])["error"] for each in failed] == ["2 is even", "4 is even"]


def test_a_run_that_an_async_subagent_failed_names_it(site):
    view = site.view(site.ended("background"))
    assert view["cause"] == {"step": "s1", "subagent": view["agents"][0]["key"], "run": None}
    assert view["graph"][1]["state"] == view["status"] and "on fire" in view["graph"][1]["error"]


def test_a_failed_step_leads_to_its_child_and_that_shows_its_request_and_the_answer(site, ask):
    child = site.view(parent := site.ended("parent"))["cause"]["run"]
    view = site.view(child)
    assert view["parent"] == parent
    [request] = ask("run.step", run=child, key=view["cause"]["step"])["calls"]
    assert request["tool"].startswith("POST http") and '{"order":77}' in request["arguments"]["text"]
    assert '"code":401' in request["result"]["text"]


def test_a_long_error_keeps_its_end_in_the_list_and_is_whole_on_the_page(site, ask):
    assert site.view(site.ended("pays"))["error"] == f"step s3: {LONG_ERROR}"
    assert ask("run.page", workflow="pays", status="failed")["runs"][0]["error"].endswith("the disk was full")


def test_a_warm_subagent_that_answers_with_finish_has_its_answer_and_is_idle(site, ask):
    messages = subagent_of(ask, site.run("delegates"), "idle")["messages"]
    assert messages == [
        {"direction": "to", "text": "conclude the sums"},
        {"direction": "from", "text": "The sums agree."},
    ]


def test_a_subagent_is_listed_however_many_runs_have_ended_since(site, ask):
    run = site.ended("clerk")
    site.finish([site.run("heartbeat") for _ in range(210)][-1])
    assert subagent_of(ask, run, "completed")["instruction"] == "conclude the sums"


def test_only_the_listed_runs_are_retried_and_no_call_is_repeated_unasked(site, ask):
    run, other = site.finish(site.run("pays")), site.finish(site.run("pays"))
    assert [each["outcome"] for each in ask("run.retry", runs=[run], from_step="s1")["runs"]] == ["unconfirmed"]
    assert [each["outcome"] for each in ask("run.retry", runs=[run, run])["runs"]] == ["retried"]
    assert (site.times_retried(run), site.times_retried(other)) == (1, 0)


def test_a_run_that_has_failed_again_since_its_plan_was_shown_is_not_retried_by_that_plan(site, ask):
    run = site.finish(site.run("pays"))
    wanted = {"runs": [run], "from_step": "s1", "repeat_calls": True}
    [shown] = ask("run.retry", **wanted, dry_run=True)["runs"]
    assert ask("run.retry", **wanted, plans={run: shown["plan"]})["runs"][0]["outcome"] == "retried"
    site.finish(run)
    [stale] = ask("run.retry", **wanted, plans={run: shown["plan"]})["runs"]
    assert (stale["outcome"], site.times_retried(run)) == ("refused", 1) and "has changed" in stale["reason"]


def test_a_range_of_time_holds_the_runs_that_ended_in_it(site, ask):
    ended = datetime.fromisoformat(site.view(run := site.ended("reports"))["ended"])
    before, after = ((ended + timedelta(milliseconds=by)).astimezone(UTC).isoformat() for by in (-2, 2))
    found = [ask("run.page", workflow="reports", **each)["runs"] for each in ({"until": before}, {"since": after})]
    assert found == [[], []] and ask("run.page", workflow="reports", since=before, until=after)["runs"][0]["id"] == run


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"since": "2027-13-01"}, "since: '2027-13-01' is not a time"),
        ({"until": "soon"}, "until: 'soon' is not a duration"),
        ({"since": "1h", "until": "2h"}, "ends before it begins"),
        ({"cursor": "x"}, "not a cursor"),
    ],
)
def test_a_bad_filter_is_refused(site, arguments, words):
    response = site.operator.post("run.page", **arguments)
    assert response.status_code == 400 and words in response.text


@pytest.mark.limit("Agents and subagents in a list")
def test_the_lists_of_agents_and_subagents_are_bounded_and_any_pass_leads_to_its_own(site, ask):
    run = site.ended("crowd")
    listed = ask("subagent.list")
    assert len(site.view(run)["agents"]) == len(listed) == 200 and listed[0]["key"] == "s1/200/help"
    assert ask("run.transcript", run=run, key=ask("run.step", run=run, key="s1/200/help")["agent"])["turns"] == 1
