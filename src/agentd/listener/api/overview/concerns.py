"""What the Overview puts first: each thing that is wrong, or that waits for a person."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import takewhile

from agentd.base.outages import in_words
from agentd.base.text import abridge, count
from agentd.base.times import timestamp
from agentd.journal.activity import Activity, WorkflowActivity
from agentd.listener.api.overview.endings import RECENT, Endings, is_failure, recent_failures_link, runs_link
from agentd.runtime.control import ops
from agentd.runtime.definitions.registry import Entry
from agentd.runtime.observe.dependencies import Dependency
from agentd.runtime.runs.budget import Allowance
from agentd.workflow.steps.starts import Manual

NEARLY_SPENT = 0.8
_LONGEST_DETAIL = 300
_MOST_NAMED = 5
_WHEN_SPENT = {"wait": "Model calls wait", "fail": "Model calls fail", "degrade": "A cheaper model answers"}


def headline(concerns: list[ops.Concern]) -> tuple[ops.Tone, str]:
    if not concerns:
        return "good", "All is well"
    tone: ops.Tone = "bad" if any(each.tone == "bad" for each in concerns) else "waiting"
    return tone, f"{count(len(concerns), 'thing')} {'needs' if len(concerns) == 1 else 'need'} a look"


def about_readiness(unreadiness: str | None) -> Iterator[ops.Concern]:
    if unreadiness == "paused":
        detail = "Triggers and queued runs wait for /resume."
        yield ops.Concern("waiting", "The agent is paused", detail, link=runs_link(status="queued"))
    elif unreadiness:
        yield ops.Concern("bad", "The agent is not ready", unreadiness)


def about_dependencies(dependencies: list[Dependency]) -> Iterator[ops.Concern]:
    """An outage is one concern, however many endpoints it covers."""
    down = [each for each in dependencies if each.state == "down"]
    for name, each in {each.outage: each for each in down if each.outage}.items():
        since = timestamp(each.since) if each.since else None
        title = f"T{in_words(name)[1:]} is down"
        yield ops.Concern("bad", title, one_line(each.cause), since, runs_link(status="waiting"))
    for each in (each for each in down if not each.outage):
        if each.kind == "subscription":
            yield ops.Concern("bad", f"A subscription on {each.place} is lost", one_line(f"{each.name}: {each.cause}"))
        elif each.kind == "channel":
            yield ops.Concern("bad", f"The channel {each.name} takes no messages", one_line(each.cause))
        elif each.kind == "server":
            yield ops.Concern("waiting", f"The MCP server {each.name} is down", one_line(each.cause))
        else:
            yield ops.Concern("waiting", f"An endpoint of {each.name} is down", f"{each.place} failed its last call.")


def about_budget(allowances: list[Allowance]) -> Iterator[ops.Concern]:
    for each in allowances:
        title = f"The {each.name}{each.scope} is"
        if each.is_spent:
            detail = f"{each.shown}. {_WHEN_SPENT[each.on_exhausted]}" + (" until it renews." if each.per else ".")
            yield ops.Concern("bad", f"{title} spent", detail, link=runs_link(status="waiting"))
        elif each.used >= each.limit * NEARLY_SPENT:
            yield ops.Concern("waiting", f"{title} nearly spent", f"{each.shown}.")


def about_requests(requests: list[ops.RequestLink], total: int) -> Iterator[ops.Concern]:
    if total:
        title = f"{count(total, 'request')} {'waits' if total == 1 else 'wait'} for a decision"
        link = requests[0].link if total == 1 else ops.Address("inbox")
        yield ops.Concern("waiting", title, f"{requests[0].workflow}: {requests[0].question}", link=link)


def about_failures(activity: Activity, entries: Mapping[str, Entry], now: float) -> Iterator[ops.Concern]:
    """Each workflow whose latest run failed, and then the recent failures of all the others."""
    failed = Counter({name: Endings.of(each.recent).failed for name, each in activity.workflows.items()})
    others, elsewhere = Endings.of(activity.recent).failed, ""
    for name, of_workflow in activity.workflows.items():
        if name in entries and (concern := _failing(entries[name], of_workflow, now)):
            others, elsewhere = others - failed.pop(name), "other "
            yield concern
    if others:
        detail = ", ".join(f"{number:,} of {name}" for name, number in failed.most_common(_MOST_NAMED) if number)
        title = f"{count(others, f'{elsewhere}run')} failed in the last 24 hours"
        yield ops.Concern("waiting", title, detail, link=recent_failures_link())


def _failing(entry: Entry, activity: WorkflowActivity, now: float) -> ops.Concern | None:
    """A workflow that only people start is let off after a day, since nobody may mean to run it again."""
    meant_to_end = (run for run in activity.latest if run.status != "cancelled")
    streak = list(takewhile(lambda run: is_failure(run.status), meant_to_end))
    is_by_hand = all(isinstance(step, Manual) for _, step in entry.workflow.starts())
    if not streak or (is_by_hand and streak[0].updated_at < now - RECENT):
        return None
    name, last = entry.workflow.name, streak[0]
    which = "run" if len(streak) == 1 else f"{len(streak)} runs"
    link = ops.Address("runs", last.id) if len(streak) == 1 else runs_link(workflow=name, status="unsuccessful")
    detail = one_line(last.error or last.status.replace("_", " "))
    return ops.Concern("bad", f"The last {which} of {name} failed", detail, timestamp(streak[-1].updated_at), link)


def one_line(text: str) -> str:
    return " ".join(abridge(text, _LONGEST_DETAIL).split())
