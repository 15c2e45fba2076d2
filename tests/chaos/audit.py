"""What must hold after a trial of faults, by the tool server's ledger and by what the channel was sent."""

import re
from collections import Counter

import msgspec

from agentd.base.events import Record
from agentd.runtime.runs.summaries import flattened
from tests.chaos.subject import ASKING_NOBODY
from tests.chaos.traffic import is_wanted

_TITLE = re.compile(r"\[.*?\] (?P<what>.*?)(?: \(and (?P<more>[\d,]+) more like it\))?")


def audit_calls(target, me, traffic):
    """Nothing accepted is lost, and no unsafe call ran twice or unapproved. Returns how the runs ended, by count."""
    calls = Counter((call["name"], call["arguments"]["for"]) for call in target.bank.calls)
    paid = {what: times for (tool, what), times in calls.items() if tool == "pay"}
    assert not [what for what, times in paid.items() if times > 1], "an unsafe call ran twice"
    unapproved = {what for what in paid if not what.startswith(("orders", "tick"))} - traffic.approved
    assert not unapproved, f"{unapproved} were never approved"
    runs = {run["id"]: run for run in me.command("run.list", limit=0)}
    asked_for = {id for id, run in runs.items() if run["workflow"] in ("orders", "asks", "conversation")}
    assert sorted(traffic.accepted.values()) == sorted(asked_for), "what was accepted has no run, or has two"
    endings = Counter()
    for what, id in traffic.accepted.items():
        if runs[id]["workflow"] == "conversation":
            endings[f"turn: {_ending_of_turn(me, runs[id], what, what in paid)}"] += 1
        else:
            endings[f"order: {_ending_of_order(runs[id], what, calls)}"] += 1
    return endings


def _ending_of_turn(me, run, what, is_paid):
    word = me.command("task.get", id=run["id"])["answer"] if run["status"] == "completed" else run["status"]
    if word == "partial":  # Its own call was never sent, or its subagent did not complete.
        assert "bank__pay, which was refused" in run["error"] or "subagent_run" in run["error"], run
        word = "unknown" if "subagent_run" in run["error"] else "unpaid"
    assert is_paid == {"paid": True, "unpaid": False}.get(word, is_paid), f"the agent said {word} of {what}"
    assert word != "unpaid" or not is_wanted(what), f"{what} was approved, and an outage lost it: {run}"
    is_its_own_fault = "it answers other requests" in (run["error"] or "")
    assert word in ("paid", "unpaid", "unknown", "stalled") or is_its_own_fault, run
    return word


def _ending_of_order(run, what, calls):
    if run["workflow"] == "asks" and not is_wanted(what):
        assert "rejected" in run["error"], run
        return "rejected"
    assert calls["ensure", what], f"{what} never reached the server"
    if run["status"] == "completed":
        assert calls["pay", what], run
        return "paid"
    assert _is_in_doubt(run), run
    return "in doubt"


def _is_in_doubt(run):
    return re.search("in doubt|may have run", run["error"] or "")


def saved_requests(me):
    """The id of each request in the store.

    The person may have seen others: a request is listed before it is saved, so a crash can lose it, and even its run.
    """
    events = (
        flattened(run["id"], record)
        for run in me.command("run.list", limit=0)
        if run["workflow"] not in ASKING_NOBODY
        for record in msgspec.convert(me.command("run.get", run=run["id"])["records"], list[Record])
    )
    return {event["request"] for event in events if "request" in event}


def audit_messages(target, requests, crashes):
    """Each failure, call in doubt, request and crash was announced. Returns how many were, and how many of them again.

    A storm of failures is one message with a count, so those are held against counts, for each workflow and status.
    """
    announced = Counter()
    for title in map(_TITLE.fullmatch, target.chat.titles):
        announced[title["what"]] += 1 + int((title["more"] or "0").replace(",", ""))
    named = (set(re.findall(r"(?:approve|Request) ([0-9a-f]{12})\b", post["message"])) for post in target.chat.posts)
    announced.update(request for in_one_post in named for request in in_one_post)
    runs = target.runs("list", "--limit", 0)
    failed = [run for run in runs if run["ended"] and run["status"] not in ("completed", "cancelled")]
    due = {
        "failures": Counter(f"{run['workflow']} {_ended_as(run['status'])}" for run in failed),
        "requests": Counter(requests),
        "crashes": crashes,
    }
    doubts = Counter(f"{run['workflow']} has a call in doubt" for run in failed if _is_in_doubt(run))
    assert not doubts - announced, f"calls in doubt were not announced: {doubts - announced}"
    told = Counter({"messages": len(target.chat.posts), "messages that the channel refused": len(target.chat.refused)})
    for kind, happened in due.items():
        assert not happened - announced, f"{kind} were not announced: {happened - announced}"
        told[f"{kind} announced"] = happened.total()
        told[f"{kind} announced again"] = sum(announced[each] for each in happened) - happened.total()
    return told


def _ended_as(status):
    return "failed" if status == "failed" else f"ended as {status}"
