"""Taking up a run that has ended, through the command, on the fake clock."""

from functools import partial

import pytest

from agentd.base.outcomes import Failure, ToolOutput
from agentd.journal.reports import RunFilter
from agentd.listener.api.runs.history import RunHistory
from agentd.listener.api.runs.steps import Steps
from agentd.listener.api.runs.transcript import entries_of
from agentd.runtime.access import Denied, Principal
from agentd.runtime.control import ops
from agentd.runtime.control.commands import Commands
from agentd.runtime.definitions.registry import WorkflowRegistry
from tests.support.flows import HANG, Flow, body, chain, graph, run, sleep, tool, value, wait
from tests.support.retrying import AGENT, BROKEN, DOWN, FIRST, SECOND, calling, calls, difference, numbers
from tests.support.world import checked_settings, now

THINK = {"kind": "think", "prompt": "Well?"}


def send(flow, **arguments):
    command = ops.RetryRuns(**arguments)
    commands = Commands(flow.supervisor.instance, lambda change: change(), None)
    return command.read_result(now(commands.execute(command.op, command.arguments(), Principal("operator"))))


def retry(flow, **arguments):
    [result] = send(flow, run=flow.id, **arguments).runs
    flow.go()
    return result


def edit(flow, *workflows, **settings):
    today = checked_settings(workflows=list(workflows), **settings)
    now(flow.supervisor.instance.reconfigure(WorkflowRegistry(today, ""), today))


def found(flow, **filters):
    flow.supervisor.save()
    return [each.id for each in now(flow.supervisor.journal.page(RunFilter(**filters), None)).runs]


def test_it_goes_on_from_the_step_that_failed_under_the_same_key_even_after_a_crash():
    flow = run(FIRST, SECOND, replies=["a", BROKEN, "b"])
    assert send(flow, run=flow.id).runs[0].steps == ["s2"]
    assert flow.crash(down=86400).go().output == "b"
    assert numbers(flow) == [1, 2, 2] and flow.work[1] == flow.work[2] and difference(flow) is None


@pytest.mark.parametrize(
    ("status", "replies"),
    [
        ("intelligence_unavailable", [DOWN]),
        ("mcp_unavailable", [calling("box__read"), Failure("mcp_unavailable", "down"), "read"]),
        ("killed", [Failure("killed", "out of memory")]),
        ("deadline", [Failure("deadline", "too late")]),
        ("stalled", ["", "", ""]),
        ("loop_detected", [calling("box__read"), "same"] * 6),
        ("partial", [calling("finish", '{"status": "partial", "output": "Half."}')]),
        ("refused", [calling("finish", '{"status": "refused", "output": "No."}')]),
        ("failed", ["<tool_call>box__read"] * 2 + [calling("box__read"), "read"]),
    ],
)
def test_an_agent_goes_on_from_any_bad_ending_and_does_not_pay_again(status, replies):
    flow = run(AGENT, replies=[calling(), "paid", *replies, "Done."])
    assert flow.ended.status == status
    retry(flow)
    assert flow.output == "Done." and [call.tool for call in calls(flow)].count("send") == 1
    assert difference(flow) is None


def test_every_call_of_the_reply_that_ended_an_agent_gets_its_result():
    flow = run(AGENT, replies=[calling("finish", '{"status": "partial"}'), "Done."])
    retry(flow)
    result, note = flow.work[-1].messages
    assert result.call_id == "1" and "the agent finished as partial" in note.text


def test_an_unverified_agent_gets_its_chances_again():
    verify = {"server": "box", "tool": "read", "retries": 0}
    flow = run(AGENT | {"verify": verify}, replies=["Done.", BROKEN, "Really.", "ok"])
    assert flow.ended.status == "unverified"
    retry(flow)
    assert flow.output == "Really."


def test_an_agent_whose_approval_expired_asks_again():
    flow = run(AGENT, replies=[calling(), "Gave up.", calling(), "paid", "Done."], agent={"approve": "all"})
    assert flow.after(7 * 86400).ended.status == "partial"
    retry(flow)
    assert flow.crash().decide().go().output == "Done." and difference(flow) is None


@pytest.mark.parametrize(("limit", "low"), [("steps", 2), ("tokens", 30)])
def test_a_limit_holds_until_it_is_raised(limit, low):
    flow = Flow(chain(THINK, THINK, THINK, limits={limit: low}), replies="abc")
    retry(flow)
    assert flow.ended.status == f"exhausted_{limit}"
    edit(flow, chain(THINK, THINK, THINK, limits={limit: 100}))
    retry(flow)
    assert flow.output == "c" and flow.ended.usage.total_tokens == 45 and difference(flow) is None


def test_the_deadline_is_counted_afresh():
    flow = Flow(chain(THINK, THINK, THINK, limits={"deadline": 2}), replies="abc", takes=1)
    assert flow.ended.status == "deadline"
    retry(flow.after(3600))
    assert flow.output == "c"


@pytest.mark.parametrize("is_in_memory", [True, False])
def test_a_cancelled_run_waits_again(is_in_memory):
    flow = run(FIRST, wait(), replies=["a"])
    flow = flow if is_in_memory else flow.crash()
    now(flow.supervisor.runs.cancel(flow.id, "by hand"))
    retry(flow)
    assert flow.signal("go on").go().output == "go on" and numbers(flow) == [1]


def test_a_rejected_question_is_asked_again():
    flow = run({"kind": "human", "question": "Go?"}).decide("rejected").go()
    retry(flow)
    assert flow.decide().go().output is True


def test_a_failure_that_only_led_to_a_bad_finish_is_tried_again():
    bad = {"kind": "finish", "depends_on": "pay", "when": "steps.pay.status != 'completed'", "status": "partial"}
    pay = tool(depends_on="start", on_error="continue")
    flow = Flow(graph(pay=pay, bad=bad, good={"kind": "finish", "depends_on": "pay"}), replies=[BROKEN, "paid"])
    assert flow.ended.status == "partial"
    retry(flow)
    assert flow.output == "paid"


def test_a_run_that_skipped_its_only_finish_is_mended_by_an_edit():
    def with_finish(when):
        return graph(pay=tool(depends_on="start"), end={"kind": "finish", "depends_on": "pay", "when": when})

    flow = Flow(with_finish("false"), replies=["paid"])
    assert flow.ended.status == "stalled"
    edit(flow, with_finish("true"))
    retry(flow)
    assert flow.output == "paid"


def test_a_subagent_step_that_found_no_room_looks_again():
    helper = {"kind": "subagent", "instruction": "Help."}
    both = {"kind": "parallel", "branches": {"a": body(helper), "b": body(helper)}}
    flow = run(both, replies=["Done."] * 3, limits={"subagents": {"breadth": 1}})
    assert "limits.subagents.breadth" in flow.error
    edit(flow, chain(both))
    retry(flow)
    assert flow.output == {"a": "Done.", "b": "Done."}


def test_a_failure_that_a_later_step_acted_on_stands():
    flow = run(FIRST | {"on_error": "continue"}, SECOND, tool(args={"n": 3}), replies=[BROKEN, "b", BROKEN, "c"])
    retry(flow)
    assert flow.output == "c" and numbers(flow) == [1, 2, 3, 3]


def test_it_follows_todays_definition_and_names_the_edits_that_it_passes_by():
    flow = run(FIRST, SECOND, replies=["a", BROKEN, "b"])
    edit(flow, chain(tool(args={"n": 10}), tool(args={"n": 20}), value("new {{steps.s2.output}}")))
    assert retry(flow).outdated == ["s1"]
    assert flow.output == "new b" and numbers(flow) == [1, 2, 20] and difference(flow) is None


@pytest.mark.parametrize(("then", "today"), [({}, {"retry": {"max": 1}}), ({"retry": {"max": 0}}, {})])
def test_an_agent_keeps_its_turns_when_retry_is_added_or_taken_away(then, today):
    flow = run(AGENT | then, replies=[calling(), "paid", DOWN, "Done."])
    edit(flow, chain(AGENT | today))
    retry(flow)
    assert flow.output == "Done." and "paid" in flow.work[-1].messages[0].text


def test_a_step_gets_all_of_its_retries_again():
    flow = run(tool(retry={"max": 1, "backoff": 1}), replies=[BROKEN] * 3 + ["ok"]).after(9)
    retry(flow)
    assert flow.after(9).output == "ok" and flow.work == [flow.work[0]] * 4


def test_a_change_whose_result_failed_its_step_is_not_made_again():
    flow = run(tool(output_schema={"type": "integer"}), replies=["paid"])
    edit(flow, chain(tool(output_schema={"type": "string"})))
    retry(flow)
    assert flow.output == "paid"


@pytest.mark.parametrize(("status", "requests"), [(503, 2), (200, 1)])
def test_a_request_is_sent_again_only_if_it_was_turned_down(status, requests):
    post = {"kind": "http", "url": "https://host.example/", "json": {}, "expect": 201}
    flow = run(post, replies=[ToolOutput("", {"status": status, "headers": {}})] * 2)
    retry(flow)
    assert len(flow.work) == requests


def test_a_step_that_lacked_an_input_is_mended_by_an_edit():
    flow = run(FIRST, value("{{inputs.size}}"), replies=["a"])
    edit(flow, chain(FIRST, value("{{inputs.size | 10}}")))
    retry(flow)
    assert flow.output == 10


def test_a_run_goes_on_with_the_runs_and_subagents_that_it_waited_for():
    helper = {"kind": "subagent", "instruction": "Pay.", "mode": "async"}
    child = chain(helper, {"kind": "join", "handles": "{{steps.s1.output}}"}, name="child")
    flow = Flow(chain({"kind": "workflow", "name": "child"}), child, replies=[calling(), "paid", DOWN, "Done."])
    assert len(retry(flow).runs) == 1
    assert flow.output == ["Done."] and len(calls(flow)) == 1 and len(found(flow, status="completed")) == 2


def test_a_warm_subagent_keeps_its_context():
    warm = {"kind": "subagent", "instruction": "Help.", "mode": "warm"}
    more = {"kind": "subagent", "to": "{{steps.s1.output.id}}", "instruction": "More."}
    flow = run(warm, tool(), more, replies=["One.", BROKEN, "ok", HANG])
    retry(flow)
    [key] = (loaded := now(flow.supervisor.runs.loaded(flow.id))).work
    assert [each.text for each in loaded.node(key).parent.transcript[1:]] == ["Help.", "One.", "More."]


@pytest.mark.parametrize("step", [tool(), AGENT | {"on_replay": "fail"}])
def test_a_call_in_doubt_is_repeated_only_by_agreement_and_under_its_key(step):
    is_agent = step["kind"] == "agent"
    flow = run(step, replies=[calling()] * is_agent + [HANG, "sent", "sent"]).crash().go()
    held = retry(flow)
    assert held.outcome == "unconfirmed" and [each.in_doubt for each in held.repeats] == [True]
    assert flow.ended and len(calls(flow)) == 1
    retry(flow, repeat_calls=True)
    assert flow.output == "sent" and calls(flow) == [calls(flow)[0]] * 2


def test_a_safe_call_that_was_cut_off_needs_no_agreement():
    both = {"kind": "parallel", "branches": {"a": body(tool("put")), "b": body(sleep(1), tool())}}
    flow = run(both, replies=[HANG, BROKEN, "put", "sent"]).after(1)
    assert retry(flow).outcome == "retried" and flow.output == {"a": "put", "b": "sent"}


def test_from_does_a_step_and_its_dependents_again_under_new_keys_once_that_is_agreed():
    note = value("{{steps.s2.output}}", mode="append", writes="log")
    flow = run(
        FIRST, SECOND, note, tool("read", args={"n": 3}), value("{{vars.log}}"), replies=["a", "b", BROKEN, "B", "c"]
    )
    held = retry(flow, from_step="s2")
    assert (held.outcome, held.steps) == ("unconfirmed", ["s2", "s3", "s4"])
    assert [(each.key, each.call) for each in held.repeats] == [("s2/call", 'call box.send {"n":2}')]
    retry(flow, from_step="s2", repeat_calls=True)
    assert flow.output == ["B"] and numbers(flow) == [1, 2, 3, 2, 3] and difference(flow) is None
    assert flow.work[1].idempotency_key != flow.work[3].idempotency_key


def test_from_starts_a_subagent_anew_even_in_a_run_that_completed():
    helper = {"kind": "subagent", "instruction": "Help.", "mode": "async"}
    flow = run(helper, {"kind": "join", "handles": "{{steps.s1.output}}"}, replies=["One.", "Two."])
    retry(flow, from_step="s1")
    assert flow.output == ["Two."]


def test_a_dry_run_changes_nothing():
    flow = run(tool(), replies=[BROKEN])
    before = flow.records
    assert send(flow, run=flow.id, dry_run=True).runs[0].outcome == "planned"
    assert flow.supervisor.journal.is_saved and flow.records == before


@pytest.mark.parametrize(
    ("replies", "arguments", "error"),
    [
        ([HANG], {}, "it is running, and has not ended"),
        (["ok"], {}, "it completed"),
        ([BROKEN], {"from_step": "s11"}, "no step named 's11'"),
        ([BROKEN], {"from_step": "b1"}, "b1 lies inside the step s1"),
        ([BROKEN], {"since": "1h"}, "either a run, or filters"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(replies, arguments, error):
    flow = run({"kind": "foreach", "over": [1], "body": body(tool())}, replies=replies)
    with pytest.raises(Denied, match=error):
        retry(flow, **arguments)


def test_a_run_whose_workflow_is_gone_is_refused():
    flow = run(tool(), replies=[BROKEN])
    edit(flow, chain(tool(), name="other"))
    with pytest.raises(Denied, match="no longer have the workflow main"):
        retry(flow)


def test_filters_retry_the_oldest_first_and_pass_over_what_was_cancelled_or_dealt_with():
    workflows = chain({"kind": "workflow", "name": "child"}), chain(tool(), name="child"), chain(wait(), name="waits")
    lenient = chain({"kind": "workflow", "name": "child", "on_error": "continue"}, name="lenient")
    flow = Flow(*workflows, lenient, replies=[BROKEN] * 3 + ["a", "b"])
    second, _, cancelled = (flow.after(1).supervisor.start(name, {}) for name in ("main", "lenient", "waits"))
    now(flow.go().supervisor.runs.cancel(cancelled, "by hand"))
    results = send(flow, status="unsuccessful").runs
    assert [each.id for each in results if each.outcome == "retried"] == [flow.id, second]
    assert sorted(each.workflow for each in results if each.outcome == "skipped") == ["child", "waits"]
    assert flow.go().output == "a"


@pytest.mark.limit("Runs that one `runs retry` selects")
def test_one_command_selects_a_limited_number_and_says_if_more_match():
    flow = run({"kind": "fail"})
    flow.supervisor.start("main", {})
    result = send(flow.go(), workflow="main", limit=1, dry_run=True)
    assert len(result.runs) == 1 and result.more
    with pytest.raises(Denied, match="<= 1000"):
        send(flow, workflow="main", limit=1001)


def test_its_summary_search_entry_usage_and_retention_follow_it():
    flow = run(THINK, tool(), wait(), THINK, replies=["a", BROKEN, "ok", "splendid"])
    journal = flow.supervisor.journal
    assert found(flow, search="broken") == [flow.id]
    retry(flow)
    assert found(flow, search="broken") == [] and found(flow, status="waiting") == [flow.id]
    now(journal.prune(flow.after(86400).supervisor.clock, 10))
    assert flow.signal(1).go().output == "splendid" and found(flow, search="splendid") == [flow.id]
    summary = now(journal.summary(flow.id))
    assert (summary.error, summary.steps, summary.usage.total_tokens) == ("", 2, 30)
    now(journal.prune(flow.supervisor.clock - 1, 10))
    assert flow.records


def test_the_graph_shows_each_step_as_it_now_stands():
    def states():
        summary = now(flow.supervisor.journal.summary(flow.id))
        history = RunHistory(summary, flow.records, lambda: flow.supervisor.clock)
        graph = Steps(history, history.workflow, partial(entries_of, history)).graph()
        return {each.id: (each.state, each.passes, each.error) for each in graph}

    flow = run(FIRST, SECOND, replies=["a", BROKEN, HANG])
    edit(flow, chain(FIRST, SECOND, value(1)))
    retry(flow)
    assert [states()[name] for name in ("s1", "s2", "s3")] == [
        ("completed", 1, None),
        ("running", 0, None),
        ("pending", 0, None),
    ]


MANUAL, SIGNAL = {"kind": "manual"}, {"kind": "signal", "name": "go"}


def keyed_by(key, start=MANUAL):
    workflow = chain(tool(), sleep("10s"), concurrency={"key": key})
    workflow["steps"]["start"] = start
    return workflow


@pytest.mark.parametrize(
    ("then", "start", "replies"),
    [(None, MANUAL, [BROKEN, BROKEN]), ("inputs.typo", MANUAL, []), ("inputs.typo", SIGNAL, [])],
    ids=["there was no key", "the key was wrong", "the key was wrong, and another start stood in"],
)
def test_retried_runs_take_turns_by_todays_key(then, start, replies):
    flow = Flow(keyed_by(then, start), inputs={"ticket": 7}, replies=[*replies, "sent", "sent"])
    flow.supervisor.start("main", {"ticket": 7})
    flow.go()
    edit(flow, keyed_by("inputs.ticket", start))
    assert [each.outcome for each in send(flow, workflow="main").runs] == ["retried", "retried"]
    assert flow.go().supervisor.runs.census() == {"queued": 1, "running": 0, "waiting": 1}
    assert len(found(flow.after(20), status="completed")) == 2


def test_a_run_that_todays_key_does_not_fit_is_not_retried():
    flow = Flow(keyed_by(None), replies=[BROKEN])
    edit(flow, keyed_by("inputs.ticket"))
    with pytest.raises(Denied, match=r"cannot be retried: concurrency\.key"):
        retry(flow)


def test_a_run_that_failed_on_its_key_replays():
    flow = Flow(keyed_by("inputs.typo"))
    assert "concurrency.key" in flow.error and difference(flow) is None
