"""Puts the Overview together, from one query to the store and what the supervisor has in memory."""

import time
from dataclasses import replace

from agentd.base.text import count
from agentd.base.times import timestamp
from agentd.base.units import show_cost
from agentd.journal.activity import Activity, Span
from agentd.listener.api import inbox
from agentd.listener.api.overview import charts, concerns
from agentd.listener.api.overview.activity_reader import ActivityReader
from agentd.listener.api.overview.endings import Endings, recent_failures_link, runs_link
from agentd.listener.api.overview.workflows import workflow_rows
from agentd.runtime.access import Principal
from agentd.runtime.control import ops
from agentd.runtime.control.ports import Engine
from agentd.runtime.observe.dependencies import Dependency
from agentd.runtime.runs.budget import Allowance
from agentd.runtime.runs.manager import Runs

MOST_REQUESTS = 5
_HEALTH_TONES: dict[str, ops.Tone] = {"up": "good", "down": "bad", "untried": "calm"}


async def overview_page(
    engine: Engine, reader: ActivityReader, who: Principal, query: ops.ViewOverview
) -> ops.OverviewPage:
    instance, now, zone = engine.instance, time.time(), charts.zone_of(query)
    entries = instance.registry.entries
    activity = await reader.read(charts.midnights(query.days, zone, now), list(entries), now)
    allowances, redact = list(instance.budget.allowances(now)), instance.log.redactor.with_markers
    dependencies = [replace(it, name=redact(it.name), cause=redact(it.cause)) for it in engine.dependencies()]
    open_requests = inbox.open_requests(instance.runs, who)
    requests = list(map(_request_link, inbox.first_to_expire(open_requests, MOST_REQUESTS)))
    found = [
        *concerns.about_readiness(engine.unreadiness()),
        *concerns.about_dependencies(dependencies),
        *concerns.about_budget(allowances),
        *concerns.about_requests(requests, len(open_requests)),
        *concerns.about_failures(activity, entries, now),
    ]
    tone, headline = concerns.headline(found)
    return ops.OverviewPage(
        tone=tone,
        headline=headline,
        concerns=sorted(found, key=lambda each: each.tone != "bad"),
        figures=[*_run_figures(activity, instance.runs), _spent_today(activity.spans, allowances)],
        workflows=list(workflow_rows(instance, activity.workflows, who)),
        health=list(map(_health_row, dependencies)),
        open_requests=len(open_requests),
        requests=requests,
        budget=list(map(_budget_row, allowances)),
        charts=[charts.runs_chart(activity.spans, zone), charts.spending_chart(activity.spans, zone, allowances)],
    )


def _request_link(request: inbox.OpenRequest) -> ops.RequestLink:
    id, summary, _, wait = request
    question = concerns.one_line(wait.question)
    return ops.RequestLink(summary.workflow, question, timestamp(wait.until), ops.Address("inbox", id))


def _run_figures(activity: Activity, runs: Runs) -> list[ops.Figure]:
    recent, census = Endings.of(activity.recent), runs.census()
    unfinished = ", ".join(f"{number:,} {status}" for status, number in census.items() if number)
    share = f"{recent.failed / recent.total:.1%} of the last 24 hours" if recent.failed else "in the last 24 hours"
    return [
        ops.Figure("Runs", f"{recent.total:,}", "ended in the last 24 hours", "calm", runs_link(since="24h")),
        ops.Figure("Failed", f"{recent.failed:,}", share, "bad" if recent.failed else "calm", recent_failures_link()),
        ops.Figure(
            "Unfinished", f"{sum(census.values()):,}", unfinished or "nothing is under way", "calm", runs_link()
        ),
    ]


def _spent_today(days: list[Span], allowances: list[Allowance]) -> ops.Figure:
    today, link = days[-1], charts.day_link(days[-1])
    if not charts.is_priced(days, allowances):
        return ops.Figure(
            "Tokens today", f"{today.tokens:,}", "no price is known" if today.tokens else "", "calm", link
        )
    note = count(today.tokens, "token") + (", not all priced" if today.unpriced_calls else "")
    return ops.Figure("Cost today", show_cost(today.cost or 0), note, "calm", link)


def _health_row(dependency: Dependency) -> ops.HealthRow:
    return ops.HealthRow(
        kind=dependency.kind,
        name=dependency.name,
        place=dependency.place,
        state=dependency.state,
        tone=_HEALTH_TONES[dependency.state],
        cause=concerns.one_line(dependency.cause.removeprefix(f"{dependency.place}: ")),
        link=runs_link(status="waiting") if dependency.outage else None,
    )


def _budget_row(allowance: Allowance) -> ops.BudgetRow:
    used, limit, share = allowance.used, allowance.limit, allowance.used / allowance.limit
    return ops.BudgetRow(
        name=allowance.name.capitalize() + allowance.scope,
        used=f"{show_cost(used)} of {show_cost(limit)}" if allowance.is_money else f"{used:,} of {limit:,} tokens",
        share=share,
        tone="bad" if allowance.is_spent else "waiting" if share >= concerns.NEARLY_SPENT else "busy",
        renews=timestamp(allowance.renews_at) if allowance.renews_at else None,
    )
